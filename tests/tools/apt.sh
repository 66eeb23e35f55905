# shellcheck shell=sh
need_system apt-get:apt mmdebstrap:mmdebstrap
# jq and a base system, from this host's own sources. Their versions are whichever those hold, since an archive drops old ones.
# shellcheck disable=SC2154 # tests/host.sh sets `tools`.
if [ ! -d "$tools/debs" ]; then
    work=$(mktemp -d "$tools/debs.XXXXXX")
    mkdir -p "$work/lists/partial" "$work/archives/partial" "$work/debs"
    : >"$work/status"
    set -- -qq -o Dir::State::lists="$work/lists" -o Dir::Cache="$work" -o Dir::State::status="$work/status" \
        -o Dir::State::extended_states="$work/states" -o Debug::NoLocking=true -o APT::Sandbox::User=root
    # The host's hooks are for its own lists and cache.
    printf '#clear %s;\n' APT::Update DPkg >"$work/apt.conf"
    apt-get -c "$work/apt.conf" "$@" update
    apt-get -c "$work/apt.conf" "$@" install --download-only --no-install-recommends '?essential' '?priority(required)' apt jq
    mv "$work"/archives/*.deb "$work/debs"
    mv "$work/debs" "$tools/debs"
    rm -rf "$work"
fi
