# shellcheck shell=sh
# What the engines share. None of them tells by its exit status whether it changed anything, so
# its summary is read as it goes by.

# Not 2: that is what a shell exits with after an error of its own.
exit_changed() {
    exit 90
}

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

is_noop() {
    [ "${ROUSE_PARAM_NOOP-}" = true ]
}

# watch COMMAND...: calls the engine's on_line for each line of output, and then its on_exit with
# the command's status. Both run in one subshell, whose status is returned. A mark ends the
# reading, and not the end of the pipe, which a daemon that the engine started may keep open.
watch() {
    mark="rouse-exit-$$-${ROUSE_RUN-}:"
    # After TERM, go on reading: the engine may have more to print while it stops.
    trap : TERM
    {
        trap : TERM
        "$@" 2>&1
        echo "$mark$?"
    } | (
        trap '' TERM
        while IFS= read -r line; do
            case $line in
            *"$mark"*)
                [ -z "${line%"$mark"*}" ] || on_line "${line%"$mark"*}"
                on_exit "${line##*"$mark"}"
                exit ;;
            *) on_line "$line" ;;
            esac
        done
        fail "$1 ended without a status"
    )
}
