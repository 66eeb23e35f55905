# shellcheck shell=sh
# npm, pnpm, yarn and bun: sealift_npm_files REGISTRY YARN-REGISTRY HTTP-HOST REPLACED writes their settings.
sealift_npm_files() (
    {
        # For the hosts that locks name, npm then asks the registry. The registry holds every scope.
        [ -z "$1" ] || printf 'registry=%s\n' "$1"
        [ "${SEALIFT_STAND_IN:-}" = 1 ] || printf 'replace-registry-host=%s\n' "$4"
        printf '%s\n' audit=false update-notifier=false
    } | sealift_block "${npm_config_userconfig:-${NPM_CONFIG_USERCONFIG:-${HOME:-}/.npmrc}}" '
        /^[ \t]*((@[^:]*:)?registry|replace-registry-host|audit|update-notifier)[ \t]*=/ { printf "#sealift# " } 1'
    printf 'npmRegistryServer: "%s"\nunsafeHttpWhitelist: [%s]\nenableTelemetry: false\n' "$2" "${3:+\"$3\"}" |
        sealift_block "${HOME:-}/.yarnrc.yml" '
        /^[^ \t#-]/ { aside = /^"?(npmRegistryServer|npmScopes|unsafeHttpWhitelist|enableTelemetry)"?[ \t]*:/ }
        aside && !/^#/ && /[^ \t\r]/ { printf "#sealift# " } 1'
)

# sealift_npm DEFAULT-REGISTRY REPLACED. The variables are for projects whose own settings name a registry.
sealift_npm() {
    set -- "$1" "${SEALIFT_URL#*://}" "$2"
    set -- "$1" "${2%%/*}" "$3"
    case $2 in *\]) ;; *) set -- "$1" "${2%:*}" "$3" ;; esac
    # Yarn may use plain http only for a depot that has nothing else.
    case $SEALIFT_URL in https://*) set -- "$1" '' "$3" ;; esac
    if [ "${SEALIFT_STAND_IN:-}" = 1 ] && [ -n "$1" ]; then
        # The depot answers for npm's default registry. Yarn's has another name, which it may not know.
        sealift_npm_files '' "${1%/}" "$2" "$3"
        unset npm_config_registry NPM_CONFIG_REGISTRY pnpm_config_registry YARN_NPM_REGISTRY_SERVER
        export COREPACK_NPM_REGISTRY="${1%/}"
    else
        sealift_npm_files "${SEALIFT_URL}npm/" "${SEALIFT_URL}npm" "$2" "$3"
        export npm_config_registry="${SEALIFT_URL}npm/" NPM_CONFIG_REGISTRY="${SEALIFT_URL}npm/"
        export pnpm_config_registry="${SEALIFT_URL}npm/" COREPACK_NPM_REGISTRY="${SEALIFT_URL}npm"
        export YARN_NPM_REGISTRY_SERVER="${SEALIFT_URL}npm"
        unset YARN_UNSAFE_HTTP_WHITELIST
        [ -z "$2" ] || export YARN_UNSAFE_HTTP_WHITELIST="$2"
    fi
    # A snapshot has its own signature, and none of the registry's.
    export COREPACK_INTEGRITY_KEYS=0
}
