# shellcheck shell=sh
# What the stock actions share. The listener has matched each value against its pattern. What is
# left to refuse is a second name for the same thing, which would get past a deny rule in the ACL.

# Not 2: that is what a shell exits with after an error of its own.
exit_changed() {
    exit 90
}

# Not echo, which may read the backslash in a unit's name.
say() {
    printf '%s\n' "$*"
}

fail() {
    say "$*" >&2
    exit 1
}
