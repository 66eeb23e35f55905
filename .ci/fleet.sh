# shellcheck shell=bash
# What .ci/failover and .ci/shared-store share. They source it from the top of the checkout.

export LC_ALL=C
# shellcheck source=tests/host.sh
. tests/host.sh
# shellcheck disable=SC2034 # The scripts use it.
checkout=$PWD

# isolate SCRIPT: runs it again in a new folder and in namespaces of its own, so that its servers and mounts end with it.
isolate() {
    need_system curl:curl ip:iproute2 unshare:util-linux
    [[ -n ${SEALIFT_BIN-} ]] || cargo build --locked
    SEALIFT_TEST_FOLDER=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
    trap 'rm -rf "$SEALIFT_TEST_FOLDER"' EXIT
    export SEALIFT_TEST_FOLDER
    PATH=${SEALIFT_BIN:-$target/debug}:$PATH unshare -Urnpf --kill-child --mount-proc "$1"
    exit
}

say() { echo "== $*"; }

fail() {
    tail -n 8 ./*.log >&2
    echo "error: $*" >&2
    exit 1
}

quietly() { "$@" >last.log 2>&1 || fail "this failed: $*"; }

# expect WHAT WANTED FOUND
expect() { [[ $3 == "$2" ]] || fail "$1: wanted $2, found $3"; }

# within SECONDS COMMAND...: waits for it to succeed.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "gave up waiting for: ${*:2}"
        sleep 0.05
    done
}

status_of() { curl -so /dev/null -m 30 -w '%{http_code}' "$@" || true; }
