# shellcheck shell=sh
# npm, pnpm, yarn and bun: sealift_npmrc FILE REPLACED writes the settings that they share.
sealift_npmrc() (
    export keys='(@[^:]*:)?registry|replace-registry-host|audit|update-notifier'
    settings=$(printf '%s\n' audit=false update-notifier=false)
    if sealift_keeps "$1" registry; then
        keys='audit|update-notifier'
    else
        ! sealift_keeps "$1" @ || keys='audit|update-notifier'
        # The registry holds every scope. For the hosts that locks name, npm asks it too.
        settings=$(printf 'registry=%snpm/\nreplace-registry-host=%s\n%s' "$SEALIFT_URL" "$2" "$settings")
    fi
    if [ "${SEALIFT_STAND_IN:-}" = 1 ] && [ -n "${sealift_system:-}" ]; then
        keys="$keys|cafile" settings=$(printf '%s\ncafile=%s' "$settings" "${SEALIFT_CA_FILE:-}")
    fi
    # shellcheck disable=SC2016
    printf '%s\n' "$settings" | sealift_block "$1" '$0 ~ "^[ \t]*(" ENVIRON["keys"] ")[ \t]*=" { printf "#sealift# " } 1'
)

# sealift_npm_files YARN-REGISTRY HTTP-HOST REPLACED [FURTHER-HTTP-HOSTS]
sealift_npm_files() (
    if [ -z "${sealift_system:-}" ]; then
        sealift_npmrc "${npm_config_userconfig:-${NPM_CONFIG_USERCONFIG:-${HOME:-}/.npmrc}}" "$3"
        yarnrc=${HOME:-}/.yarnrc.yml
    else
        # npm's global file is under its node's prefix, or in /etc where a distribution has moved it.
        node=$(command -v node) && node=$(readlink -f "$node" 2>/dev/null) || node=
        for prefix in '' /usr /usr/local "${node%/*/*}"; do
            if [ -z "$prefix" ] || [ -w "$prefix" ]; then sealift_npmrc "$prefix/etc/npmrc" "$3"; fi
        done
        # Yarn reads this in every folder above a project.
        yarnrc=/.yarnrc.yml
        ! sealift_keeps "$yarnrc" npmRegistryServer npmScopes || exit 0
    fi
    printf 'npmRegistryServer: "%s"\nunsafeHttpWhitelist: [%s]\nenableTelemetry: false\n' "$1" "${4:-}${2:+\"$2\"}" |
        sealift_block "$yarnrc" '
        /^[^ \t#-]/ { aside = /^"?(npmRegistryServer|npmScopes|unsafeHttpWhitelist|enableTelemetry)"?[ \t]*:/ }
        aside && !/^#/ && /[^ \t\r]/ { printf "#sealift# " } 1'
)

# sealift_npm DEFAULT-REGISTRY REPLACED HTTP-HOSTS. The variables are for projects whose own settings name a registry.
sealift_npm() {
    set -- "$1" "${SEALIFT_URL#*://}" "$2" "${SEALIFT_STAND_IN:+$3}"
    set -- "$1" "${2%%/*}" "$3" "$4"
    case $2 in *\]) ;; *) set -- "$1" "${2%:*}" "$3" "$4" ;; esac
    # Yarn may use plain http only for a depot that has nothing else, and for the hosts that it stands in for.
    case $SEALIFT_URL in https://*) set -- "$1" '' "$3" "$4" ;; esac
    if [ "${SEALIFT_STAND_IN:-}" = 1 ] && [ -n "$1" ]; then
        # The depot answers for npm's default registry. Yarn's has another name, which it may not know.
        sealift_npm_files "${1%/}" "$2" never "$4"
        unset npm_config_registry NPM_CONFIG_REGISTRY pnpm_config_registry YARN_NPM_REGISTRY_SERVER
        export COREPACK_NPM_REGISTRY="${1%/}"
    else
        sealift_npm_files "${SEALIFT_URL}npm" "$2" "$3" "$4"
        export npm_config_registry="${SEALIFT_URL}npm/" NPM_CONFIG_REGISTRY="${SEALIFT_URL}npm/"
        export pnpm_config_registry="${SEALIFT_URL}npm/" COREPACK_NPM_REGISTRY="${SEALIFT_URL}npm"
        export YARN_NPM_REGISTRY_SERVER="${SEALIFT_URL}npm"
        unset YARN_UNSAFE_HTTP_WHITELIST
        [ -z "$2" ] || [ -n "$4" ] || export YARN_UNSAFE_HTTP_WHITELIST="$2"
    fi
    # A snapshot has its own signature, and none of the registry's.
    export COREPACK_INTEGRITY_KEYS=0
}
