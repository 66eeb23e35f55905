# shellcheck shell=sh
# Cargo's own git code speaks only the smart protocol.
export CARGO_NET_GIT_FETCH_WITH_CLI=true
# git: sealift_git [PATH START REST]... sends URLs that begin with START to git/PATH. If there is a REST, the
# channel's address and REST follow START. Of equal rules git takes the first, so these go on top.
sealift_git() {
    while [ "$#" -ge 3 ]; do
        printf '[url "%sgit/%s"]\n\tinsteadOf = "%s"\n' "$SEALIFT_URL" "$1" "$2${3:+${SEALIFT_URL#*://}$3}"
        shift 3
    done | sealift_block "${GIT_CONFIG_GLOBAL:-${HOME:-}/.gitconfig}" 1 top
}
