# shellcheck shell=sh
# This project's own crates, for every platform, which the tests mirror from cargo's cache.
cargo fetch --locked
