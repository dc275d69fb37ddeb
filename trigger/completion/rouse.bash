# Completion for rouse and puppetrun. The tool itself knows its commands, flags, groups and jobs.

_rouse() {
    local typed=${COMP_LINE:0:COMP_POINT} words answers
    # Split anew, as bash also breaks words at "@" and ":".
    read -ra words <<<"$typed"
    [[ $typed == *[[:space:]] ]] && words+=("")
    local program=${words[0]} current=${words[-1]}
    words=("${words[@]:1}")
    if [[ ${program##*/} == puppetrun ]]; then
        program=${program%puppetrun}rouse
        words=(kick "${words[@]}")
    fi
    mapfile -t answers < <("${program/#\~/$HOME}" __complete "${words[@]}" 2>/dev/null </dev/null)
    case ${answers[0]-} in
    :files)
        compopt -o default 2>/dev/null
        COMPREPLY=()
        ;;
    :commands)
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
        ;;
    *)
        # Bash replaces only its own idea of the current word, which it passes as $2.
        COMPREPLY=("${answers[@]#"${current%"$2"}"}")
        ;;
    esac
}

complete -F _rouse rouse puppetrun
