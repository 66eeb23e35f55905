# shellcheck shell=sh
# Sourced by the test, demo and benchmark scripts, from the top of the checkout.

PATH=$PATH:/usr/sbin:/sbin
target=${CARGO_TARGET_DIR:-$PWD/target}
case $target in /*) ;; *) target=$PWD/$target ;; esac
# Clients and real packages that are not the system's go here.
tools=$target/tools
mkdir -p "$tools/bin"

# need_system [COMMAND-OR-FILE:PACKAGE]...: installs the Debian packages whose command or file is absent.
need_system() {
    absent=
    for pair; do
        command -v "${pair%%:*}" >/dev/null || [ -e "/${pair%%:*}" ] || absent="$absent ${pair#*:}"
    done
    [ -n "$absent" ] || return 0
    echo "Installing system packages with apt-get:$absent" >&2
    as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    # shellcheck disable=SC2086 # Both are lists of words.
    if ! { $as_root apt-get -qq update && $as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $absent; } >&2; then
        echo "Could not install them. As root, run: apt-get install$absent" >&2
        return 1
    fi
}
