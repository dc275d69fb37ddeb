# shellcheck shell=sh
# What the stock actions share. The listener has matched each value against its pattern. What is
# left to refuse is a second name for the same thing, which would get past a deny rule in the ACL.

# Not 2: that is what a shell exits with after an error of its own.
exit_changed() {
    exit 90
}

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

has_systemd() {
    [ -d /run/systemd/system ]
}

# unit_property PROPERTY SERVICE
unit_property() {
    shown=$(systemctl show --property="$1" -- "$2.service") || fail "could not ask systemd about $2"
    printf '%s\n' "${shown#*=}"
}

check_service_name() {
    case $1 in
    */*) fail "\"$1\" is a path; give the service's name" ;;
    *.service) fail "write \"${1%.service}\", without .service" ;;
    *.socket | *.target | *.timer | *.path | *.mount | *.automount | *.swap | *.slice | *.scope | \
        *.device)
        fail "\"$1\" is not a service" ;;
    halt | poweroff | reboot | killall | killprocs | sendsigs | single | rc | rcS | kexec | \
        umountfs | umountroot | emergency | rescue | debug-shell | system-update-cleanup | \
        systemd-halt | systemd-poweroff | systemd-*reboot | systemd-kexec | systemd-exit | \
        systemd-suspend* | systemd-hibernate* | systemd-hybrid-sleep)
        fail "\"$1\" would stop or open up the whole machine, so it is refused" ;;
    esac
    if has_systemd; then
        real=$(unit_property Id "$1") || exit 1
        real=${real%.service}
    elif [ -h "/etc/init.d/$1" ]; then
        real=$(readlink -f "/etc/init.d/$1")
        case $real in
        /etc/init.d/* | /etc/rc.d/init.d/*) real=${real##*/} ;;
        *) real=$1 ;;
        esac
    else
        real=$1
    fi
    [ "$real" = "$1" ] || fail "\"$1\" is an alias; write \"$real\""
}

uses_apt() {
    [ -f /etc/debian_version ]
}

# Both managers also take patterns, versions, architectures and what a package merely provides.
check_package_name() {
    if uses_apt; then
        known=$(apt-cache -o APT::Cmd::Pattern-Only=true show -- "$1" 2>/dev/null |
            sed -n 's/^Package: //p')
    else
        known=$(
            rpm --query --queryformat '%{NAME}\n' -- "$1"
            dnf --quiet --assumeyes repoquery --queryformat '%{name}\n' "$1"
        )
    fi
    printf '%s\n' "$known" | grep -qxF -- "$1" || fail "no package is named exactly \"$1\""
}
