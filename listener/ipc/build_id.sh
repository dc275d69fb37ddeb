#!/bin/sh
# build_id.sh VERSION FILE...: prints the header that defines FRONT_BUILD.
set -eu
version=$1
shift
sum=$(cat "$@" | sha256sum)
printf '#define FRONT_BUILD "%s+%.16s"\n' "$version" "$sum"
