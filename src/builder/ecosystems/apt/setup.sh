# shellcheck shell=sh
# apt: sealift_apt HOOK [OS FOLDER KEY LIBRARY]... makes this channel its only source: the first FOLDER whose OS is this
# image's, or is empty. LIBRARY has the fields of a second suite there, if any. The other sources stay on disk, unread.
sealift_apt() (
    command -v apt-config >/dev/null || exit 0
    etc='' parts='' preferences='' lists=''
    eval "$(apt-config shell etc Dir::Etc/d parts Dir::Etc::Parts/d preferences Dir::Etc::PreferencesParts/d \
        lists Dir::State::Lists/d)"
    if [ ! -w "$etc" ]; then
        sealift_fail "cannot write in $etc, so apt is not set up; to set it up, run: curl -fsS ${SEALIFT_URL}setup.sh | sudo sh"
        exit 0
    fi
    # apt checks signatures as an unprivileged user.
    umask 022
    if command -v bash >/dev/null; then
        printf '%s\n' "$1" | sealift_write "${etc}sealift-hook"
        printf 'AptCli::Hooks::Install:: "bash %s %s %s";\n' "'${etc}sealift-hook'" "'$SEALIFT_URL'" "${2+carried}" |
            sealift_write "${parts}99sealift-hook"
    fi
    shift
    [ "$#" -gt 0 ] || exit 0

    ID='' VERSION_ID='' VERSION_CODENAME='' carried=''
    # shellcheck disable=SC1090,SC1091
    [ ! -r "$etc../os-release" ] || . "$etc../os-release"
    while [ "$#" -ge 4 ]; do
        case $1 in '' | "$ID:$VERSION_ID" | "$ID:$VERSION_CODENAME") break ;; esac
        carried="$carried $1"
        shift 4
    done
    if [ "$#" -lt 4 ]; then
        sealift_fail "this image is $ID:${VERSION_ID:-$VERSION_CODENAME}, and this mirror has apt packages only for$carried"
        exit 0
    fi
    printf '%s\n' "$3" | sealift_write "${etc}keyrings/sealift.asc"
    where=$(printf '%s\n' "URIs: $SEALIFT_URL$2" "Signed-By: ${etc}keyrings/sealift.asc")
    {
        printf '%s\n' 'Types: deb' 'Suites: sealift' 'Components: main' "$where"
        [ -z "$4" ] || printf '\n%s\n%s\n' "$4" "$where"
    } | sealift_write "${etc}sealift.sources.d/sealift.sources"
    # An image that is newer than the snapshot can only be given matching packages by a downgrade.
    printf '%s\n' 'Package: *' 'Pin: release o=sealift' 'Pin-Priority: 1001' | sealift_write "${preferences}sealift"
    printf '%s\n' '// Written by sealift. Remove this file to go back to the other sources.' \
        'Dir::Etc::SourceList "/dev/null";' 'Dir::Etc::SourceParts "sealift.sources.d";' \
        'APT::Get::allow-downgrades "true";' | sealift_write "${parts}99sealift"

    # In an image that has kept its lists, a task may install without an update.
    set -- "$lists"*_Packages*
    if [ -n "${sealift_system:-}" ] && [ -e "$1" ]; then
        apt-get -qq -o Acquire::Retries=0 -o APT::Update::Error-Mode=any update ||
            sealift_warn 'apt could not fetch the lists of this mirror, so it will need apt-get update'
    fi
)
