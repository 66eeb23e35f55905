# shellcheck shell=bash disable=SC2154 # benches/run sets the variables.
# Installs bandersnatch, debmirror and the clients for the rows `library-*`, and has apt-get fetch Debian's index.

need_system debmirror:debmirror git:git gpg:gpg python3:python3 usr/share/doc/python3-venv:python3-venv \
    usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
# shellcheck disable=SC1090
for script in uv conda; do (. "tests/tools/$script.sh"); done
# A row has another HOME, where rustup would find no toolchain.
PATH=$(rustc --print sysroot)/bin:$PATH

if [[ ! -e $tools/bandersnatch/ready ]]; then
    python3 -m venv --clear "$tools/bandersnatch"
    "$tools/bandersnatch/bin/pip" install --quiet bandersnatch==6.8.0 >&2
    touch "$tools/bandersnatch/ready"
fi

if [[ ! -e $tools/debian-12/ready ]]; then
    mkdir -p "$tools"/debian-12/{dists/bookworm/main/binary-amd64,samples}
    (
        cd "$tools/debian-12" || exit
        # shellcheck disable=SC2016 # apt expands it.
        list=$(apt-get indextargets --format '$(FILENAME)' 'Codename: bookworm' 'Component: main' 'Architecture: amd64' 'Identifier: Packages')
        [[ -e $list ]] || { echo "error: this needs Debian 12 among apt's sources, and then \`apt-get update\`" && exit 1; }
        /usr/lib/apt/apt-helper cat-file "$list" >dists/bookworm/main/binary-amd64/Packages
        cp "${list%_main_*}_InRelease" dists/bookworm/InRelease
        cd samples && apt-get -qq download {gcc-12-base,hello,libc6,libgcc-s1,tree}/bookworm
        touch ../ready
    ) >&2
fi
