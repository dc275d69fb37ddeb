# shellcheck shell=sh disable=SC2154
# Names and states of services, under systemd and SysV. The states are those of the caller's $name.

has_systemd() {
    [ -d /run/systemd/system ]
}

is_service() {
    case $1 in
    *.socket | *.target | *.timer | *.path | *.mount | *.automount | *.swap | *.slice | *.scope | \
        *.device)
        return 1 ;;
    esac
}

full_unit_name() {
    if is_service "$1"; then say "$1.service"; else say "$1"; fi
}

# unit_property PROPERTY UNIT
unit_property() {
    shown=$(systemctl show --property="$1" -- "$2") || fail "could not ask systemd about $2"
    say "${shown#*=}"
}

# "a@\x62" and "a@b" are two units with one instance, so only what systemd-escape writes is taken.
# It escapes no letter, digit, ":", "_" or "/", and a dot only at the start.
check_unit_spelling() {
    case $1 in
    */*) fail "\"$1\" is a path; give the service's name" ;;
    *.service) fail "write \"${1%.service}\", without .service" ;;
    *\\x00* | *\\x2f* | *[!@]\\x2e* | *\\x3[0-9a]* | *\\x[46][1-9a-f]* | *\\x[57][0-9a]* | *\\x5f*)
        fail "\"$1\" has a needless escape; write it as systemd-escape does" ;;
    esac
}

check_not_alias() {
    if has_systemd; then
        real=$(unit_property Id "$(full_unit_name "$1")") || exit 1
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

check_service_name() {
    check_unit_spelling "$1"
    is_service "$1" || fail "\"$1\" is not a service"
    case $1 in
    halt | poweroff | reboot | killall | killprocs | sendsigs | single | rc | rcS | kexec | \
        umountfs | umountroot | emergency | rescue | debug-shell | system-update-cleanup | \
        systemd-halt | systemd-poweroff | systemd-*reboot | systemd-kexec | systemd-exit | \
        systemd-suspend* | systemd-hibernate* | systemd-hybrid-sleep)
        fail "\"$1\" would stop or open up the whole machine, so it is refused" ;;
    esac
    check_not_alias "$1"
}

# A daemon must not inherit the job's variables.
init_script() {
    env -i PATH="$PATH" SHELL=/bin/sh LANG=C.UTF-8 "/etc/init.d/$name" "$1"
}

systemd_state() {
    unit=$(full_unit_name "$name")
    active=$(unit_property ActiveState "$unit") || exit 1
    loaded=$(unit_property LoadState "$unit") || exit 1
    case $active/$loaded in
    active/* | reloading/*) echo running ;;
    inactive/not-found | failed/not-found) echo absent ;;
    inactive/* | failed/*) echo stopped ;;
    deactivating/*) echo stopping ;;
    *) echo starting ;;
    esac
}

# A script without "status" answers with its usage, and with a code that looks like "stopped".
sysv_state() {
    if [ ! -f "/etc/init.d/$name" ] || [ ! -x "/etc/init.d/$name" ]; then
        echo absent
        return
    fi
    said=$(init_script status 2>&1)
    case $?/$said in
    0/[Uu]sage:* | [!0]*[Uu]sage:*) echo unknown ;;
    0/*) echo running ;;
    [123]/*) echo stopped ;;
    *) echo unknown ;;
    esac
}

current_state() {
    if has_systemd; then systemd_state; else sysv_state; fi
}
