# shellcheck shell=sh
# Names and states of packages, with apt and dnf. NAME is the package of the node's own
# architecture, and NAME:ARCHITECTURE is another's.
export LC_ALL=C.UTF-8
# Set by a caller that must not have dnf fetch anything.
cache_only=

# choose_package NAME: sets $manager, $package and $foreign, which is empty or an architecture.
choose_package() {
    package=${1%%:*}
    case $1 in
    *:*) foreign=${1#*:} ;;
    *) foreign= ;;
    esac
    if [ -f /etc/debian_version ]; then
        manager=apt
        native=$(dpkg --print-architecture) || exit 1
    elif command -v dnf >/dev/null; then
        manager=dnf
        native=$(uname -m)
    else
        fail "this node has neither apt nor dnf"
    fi
    [ -z "$foreign" ] || is_foreign "$foreign" ||
        fail "$foreign is not a second architecture of this node; its own package is \"$package\""
}

# With rpm, only x86-64 has a second architecture, and a native one may differ from uname's.
is_foreign() {
    case $manager/$native/$1 in
    dnf/x86_64/i?86) ;;
    dnf/* | */all | */any | */native | */"$native") return 1 ;;
    esac
}

# The next two filter lines that start with an architecture. This one keeps the chosen package's.
only_chosen() {
    while read -r architecture rest; do
        if is_foreign "$architecture"; then kind=$architecture; else kind=; fi
        [ "$kind" != "$foreign" ] || say "$architecture $rest"
    done
}

name_the_foreign() {
    while read -r architecture rest; do
        ! is_foreign "$architecture" || say "$package:$architecture"
    done | sort -u | paste -s -d ' '
}

# Both managers also take patterns, versions and what a package merely provides.
only_exact_name() {
    awk -v name="$package" '$1 == name { sub(/^[^ ]* /, ""); print }'
}

# Each copy on the node, as "ARCHITECTURE STATE VERSION".
copies() {
    if [ "$manager" = apt ]; then
        dpkg-query --show --showformat '${Package} ${Architecture} ${db:Status-Status} ${Version}\n' \
            -- "$package" 2>/dev/null | grep -v -e ' not-installed ' -e ' config-files '
    else
        rpm --query --queryformat '%{NAME} %{ARCH} installed %{EVR}\n' -- "$package" | sort -V
    fi | only_exact_name
}

# "installed VERSION", another state and the version, or nothing.
package_state() {
    copies | only_chosen | cut -d ' ' -f 2-
}

other_copies() {
    [ -n "$foreign" ] || copies | name_the_foreign
}

apt_cache() {
    apt-cache -o APT::Cmd::Pattern-Only=true "$@" 2>/dev/null
}

# What the sources have, as "ARCHITECTURE VERSION".
offers() {
    if [ "$manager" = apt ]; then
        apt_cache show -- "$package${foreign:+:$foreign}" | awk '
            /^Package: / { name = $2 } /^Architecture: / { kind = $2 } /^Version: / { version = $2 }
            /^$/ { print name, kind, version }'
    else
        dnf --quiet --assumeyes ${cache_only:+--cacheonly} repoquery --latest-limit=1 \
            --queryformat '%{name} %{arch} %{evr}\n' "$package"
    fi | only_exact_name
}

check_package_known() {
    known=$(copies && offers)
    [ -z "$known" ] || [ -z "$(say "$known" | only_chosen)" ] || return 0
    [ -z "$known" ] || [ -n "$foreign" ] ||
        fail "$package is only for another architecture; write $(say "$known" | name_the_foreign)"
    fail "no package is named exactly \"$package${foreign:+:$foreign}\""
}
