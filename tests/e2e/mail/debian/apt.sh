#!/bin/sh
# Stands in for `apt install` without a network: it installs files, and other packages must be there already.
set -eu
[ "$1" = install ]
shift
for package; do
    case $package in
    ./*) dpkg --install --no-triggers "$package" ;;
    *) dpkg --status "$package" >/dev/null ;;
    esac
done
