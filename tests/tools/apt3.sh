# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# The /usr of a small Debian 13, whose apt 3 checks signatures with sqv. It comes from this host's own Debian archive.
need_system apt-get:apt usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
if [ ! -d "$tools/apt3" ]; then
    work=$(mktemp -d "$tools/apt3.XXXXXX")
    mkdir -p "$work/lists/partial" "$work/archives/partial" "$work/root"
    : >"$work/status"
    # shellcheck disable=SC2016 # apt fills it in.
    archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') ||
        { echo "The apt tests get apt 3 from Debian: add Debian's archive to this host's sources." >&2; exit 1; }
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive trixie main" >"$work/sources.list"
    # The host's hooks are for its own lists and cache.
    printf '#clear %s;\n' APT::Update DPkg >"$work/apt.conf"
    set -- -qq -c "$work/apt.conf" -o Dir::State::lists="$work/lists" -o Dir::Cache="$work" -o Dir::State::status="$work/status" \
        -o Dir::State::extended_states="$work/states" -o Debug::NoLocking=true -o APT::Sandbox::User=root \
        -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    apt-get "$@" update
    apt-get "$@" install --download-only --no-install-recommends '?essential' apt sqv
    for deb in "$work"/archives/*.deb; do dpkg-deb --extract "$deb" "$work/root"; done
    mv "$work/root/usr" "$tools/apt3"
    rm -rf "$work"
fi
