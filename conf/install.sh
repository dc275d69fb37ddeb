#!/bin/sh
# The last step of "meson install". The files under conf/ are written for /usr, so it points them
# at the real directories. It also installs configuration only where there is none.
set -eu
umask 022
source=$1 sbindir=$2 datadir=$3 confdir=$4 logdir=$5 unitdir=$6 helperdir=$7
root=${DESTDIR:-}

move() {
    printf 's#\\(^\\|[ =]\\)%s/#\\1%s/#\n' "$1" "$(printf '%s' "$2" | sed 's/[\\&#]/\\&/g')"
}

relocate() {
    sed -i -e "$(move /usr/sbin "$sbindir")" -e "$(move /usr/share/rouse "$datadir")" \
        -e "$(move /var/log/rouse "$logdir")" "$@"
}

relocate "$root$unitdir/roused.service" "$root$datadir"/service/* "$root$datadir"/engines/*.conf
ln -sfr "$root$helperdir/tail-file" "$root$helperdir/probe-port" "$root$datadir/actions/"

mkdir -p "$root$confdir/actions.d" "$root$confdir/facts.d" "$root$logdir"
for name in roused.conf acl.conf; do
    target=$root$confdir/$name
    if [ -e "$target" ] || [ -L "$target" ]; then
        echo "Keeping $target"
    else
        echo "Installing $target"
        install -m 644 "$source/$name" "$target"
        relocate "$target"
    fi
done
