# shellcheck shell=sh
# What the compiler and most tests need.
need_system cc:build-essential curl:curl git:git ip:iproute2 jq:jq nft:nftables openssl:openssl shellcheck:shellcheck \
    ssh-keygen:openssh-client strace:strace unshare:util-linux zstd:zstd etc/ssl/certs/ca-certificates.crt:ca-certificates
