# shellcheck shell=sh
# Python. Each function takes [FOLDER LABEL KEYS]...: for each original index, where its pages are
# here, a name for it, and its keys in uv's settings.

sealift_pip() (
    file=${XDG_CONFIG_HOME:-${HOME:-}/.config}/pip/pip.conf
    [ ! -f "${PIP_CONFIG_FILE:-}" ] || file=$PIP_CONFIG_FILE
    [ -z "${sealift_system:-}" ] || file=/etc/pip.conf
    further=
    while [ "$#" -ge 3 ]; do
        case $1 in pypi/indexes/*) further="$further $SEALIFT_URL$1" ;; esac
        shift 3
    done
    # The user's keys that are set aside: in every section, and in [global].
    export everywhere='index-url|extra-index-url|no-index' in_global=trusted-host
    if sealift_keeps "$file" index-url index_url no-index no_index; then
        everywhere=cert in_global=cert settings=
    else
        settings=$(printf '\nindex-url = %spypi/simple/' "$SEALIFT_URL")
        if sealift_keeps "$file" extra-index-url extra_index_url; then
            everywhere=index-url
        else
            settings=$(printf '%s\nextra-index-url =%s' "$settings" "$further")
        fi
        # pip uses plain http only with a trusted host. Over https, it would not check that host's certificate.
        host=${SEALIFT_URL#http://}
        [ "$host" = "$SEALIFT_URL" ] || settings=$(printf '%s\ntrusted-host = %s' "$settings" "${host%%/*}")
    fi
    if [ -n "${sealift_system:-}" ] && [ -n "${SEALIFT_STAND_IN:-}" ]; then
        everywhere="$everywhere|cert" settings=$(printf '%s\ncert = %s' "$settings" "${SEALIFT_CA_FILE:-}")
    fi
    # A file may have one [global], so the user's keys are moved up under ours.
    # shellcheck disable=SC2016
    printf '[global]%s\n' "$settings" | sealift_block "$file" '
        { key = tolower($0); gsub(/_/, "-", key) }
        /^\[/ { other = $0 !~ /^\[global\]/; aside = 0; if (!other) next }
        /^[^ \t#;[]/ { aside = key ~ "^(" ENVIRON["everywhere"] (other ? "" : "|" ENVIRON["in_global"]) ")[ \t]*[=:]" }
        aside && /^[ \t]*[^ \t\r#;]/ { $0 = "#sealift# " $0 }
        other { later = later $0 "\n"; next }
        { print }
        END { printf "%s", later }' top
)

# sealift_uv_standing_in MODE: uv finds a carried index at its own address, which then stays in uv.lock.
sealift_uv_standing_in() (
    file=/etc/uv/uv.toml
    # shellcheck disable=SC2016
    {
        echo 'native-tls = true'
        if [ "$1" = direct ] && ! sealift_keeps "$file" 'index ' index= index-url '[[index' no-index; then
            printf 'index = [{ url = "%spypi/simple/", default = true }]\n' "$SEALIFT_URL"
        fi
    } | sealift_block "$file" '/^[ \t]*(native-tls|system-certs)[ \t]*=/ { printf "#sealift# " } 1' top
)

# A proxy, unlike another index, leaves the addresses in uv.lock as they are.
sealift_uv() (
    file=${UV_CONFIG_FILE:-${XDG_CONFIG_HOME:-${HOME:-}/.config}/uv/uv.toml}
    mode=$1
    shift
    if [ -n "${sealift_system:-}" ]; then
        file=/etc/uv/uv.toml
        # One that is installed later may lack proxy indexes, and would then refuse the whole file.
        command -v uv >/dev/null || mode=direct
    fi
    indexes='' proxies=''
    while [ "$#" -ge 3 ]; do
        indexes="$indexes    { name = \"$2\", $3 },
"
        proxies="$proxies    { name = \"sealift-$2\", proxy-for = \"$2\", url = \"$SEALIFT_URL$1\", artifact-base-url = \"$SEALIFT_URL${1%/*/}/packages/\" },
"
        shift 3
    done
    if [ -z "${SEALIFT_STAND_IN:-}" ] && command -v uv >/dev/null &&
        echo 'proxy-index = []' | uv --config-file /dev/stdin cache dir 2>&1 | grep -q proxy-index; then
        sealift_warn "this uv has no proxy indexes, so it can install by name, but from a uv.lock only under stand-in"
        mode=direct
    fi
    # shellcheck disable=SC2016
    {
        if [ -n "${SEALIFT_STAND_IN:-}" ]; then
            :
        elif [ "$mode" = direct ]; then
            printf 'index = [{ url = "%spypi/simple/", default = true }]\n' "$SEALIFT_URL"
        else
            printf 'index = [\n%s]\nproxy-index = [\n%s]\n' "$indexes" "$proxies"
            sed '/^# >>> sealift/,/^# <<< sealift/d' "$file" 2>/dev/null | grep -q '^ *preview' ||
                echo 'preview-features = ["proxy-index"]'
        fi
    } | sealift_block "$file" '
        { bare = $0; sub(/#.*/, "", bare); gsub(/"[^"]*"|\047[^\047]*\047|[ \t\r]/, "", bare) }
        !depth && bare ~ /^\[/ { table = bare }
        { aside = depth || table ~ /^\[\[(index|proxy-index|pip\.index)\]\]$/ }
        (table == "" || table == "[pip]") && bare ~ /^(index|proxy-index|no-index|index-url|extra-index-url)=/ { aside = 1 }
        aside { depth += gsub(/\[/, "", bare) - gsub(/\]/, "", bare); if ($0 !~ /^[ \t\r]*(#|$)/) $0 = "#sealift# " $0 }
        { print }' top
)

sealift_pypi() {
    unset PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_NO_INDEX PIP_TRUSTED_HOST PIPENV_PYPI_MIRROR PDM_PYPI_URL \
        PDM_PYPI_VERIFY_SSL UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_DEFAULT_INDEX
    if [ -z "${SEALIFT_STAND_IN:-}" ]; then
        case $SEALIFT_URL in
        http://*)
            PIP_TRUSTED_HOST=${SEALIFT_URL#*://}
            export PIP_TRUSTED_HOST="${PIP_TRUSTED_HOST%%/*}" PDM_PYPI_VERIFY_SSL=false
            ;;
        esac
        export PIP_INDEX_URL="${SEALIFT_URL}pypi/simple/"
        export PIPENV_PYPI_MIRROR="$PIP_INDEX_URL" PDM_PYPI_URL="$PIP_INDEX_URL"
    fi
    if [ -n "${sealift_system:-}" ] && [ -n "${SEALIFT_STAND_IN:-}" ]; then
        sealift_uv_standing_in "$1"
    else
        sealift_uv "$@"
    fi
    shift
    sealift_pip "$@"
}
