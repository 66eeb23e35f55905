# shellcheck shell=sh
need_system cc:build-essential curl:curl git:git ip:iproute2 jq:jq nft:nftables openssl:openssl shellcheck:shellcheck \
    ssh-keygen:openssh-client strace:strace unshare:util-linux zstd:zstd etc/ssl/certs/ca-certificates.crt:ca-certificates
# One test mirrors this project's own crates, for every platform, from cargo's cache.
cargo fetch --locked

# uv is a client, a solver, and the installer of other tools.
need_system python3:python3 usr/share/doc/python3-venv:python3-venv
# shellcheck disable=SC2154 # tests/host.sh sets `tools`.
if [ ! -e "$tools/bin/uv" ]; then
    python3 -m venv --clear "$tools/uv-venv"
    "$tools/uv-venv/bin/pip" install --quiet uv==0.13.15
    ln -sf ../uv-venv/bin/uv "$tools/bin/uv"
fi
