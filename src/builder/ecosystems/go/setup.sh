# shellcheck shell=sh
# Go: private modules come from the mirror too, and neither a checksum database nor a newer toolchain is in reach.
export GOPROXY="${SEALIFT_URL}go" GONOPROXY=none GOSUMDB=off GOTOOLCHAIN=local
if [ "${GOENV:-}" != off ]; then
    printf 'GOPROXY=%s\nGONOPROXY=none\nGOSUMDB=off\nGOTOOLCHAIN=local\n' "$GOPROXY" |
        sealift_block "${GOENV:-${XDG_CONFIG_HOME:-${HOME:-}/.config}/go/env}"
fi
