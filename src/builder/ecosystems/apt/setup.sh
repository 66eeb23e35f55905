# shellcheck shell=sh
# apt: sealift_apt KEY makes this channel its only source. The other sources stay on disk, unread.
sealift_apt() (
    command -v apt-config >/dev/null || exit 0
    etc='' parts='' preferences=''
    eval "$(apt-config shell etc Dir::Etc/d parts Dir::Etc::Parts/d preferences Dir::Etc::PreferencesParts/d)"
    if [ ! -w "$etc" ]; then
        sealift_warn "cannot write in $etc, so apt is not set up; to set it up, run: curl -fsS ${SEALIFT_URL}setup.sh | sudo sh"
        exit 0
    fi
    # apt checks signatures as an unprivileged user.
    umask 022
    printf '%s\n' "$1" | sealift_write "${etc}keyrings/sealift.asc"
    printf '%s\n' 'Types: deb' "URIs: ${SEALIFT_URL}apt" 'Suites: sealift' 'Components: main' \
        "Signed-By: ${etc}keyrings/sealift.asc" | sealift_write "${etc}sealift.sources.d/sealift.sources"
    # An image that is newer than the snapshot can only be given matching packages by a downgrade.
    printf '%s\n' 'Package: *' 'Pin: release o=sealift' 'Pin-Priority: 1001' | sealift_write "${preferences}sealift"
    printf '%s\n' '// Written by sealift. Remove this file to go back to the other sources.' \
        'Dir::Etc::SourceList "/dev/null";' 'Dir::Etc::SourceParts "sealift.sources.d";' \
        'APT::Get::allow-downgrades "true";' | sealift_write "${parts}99sealift"
)
