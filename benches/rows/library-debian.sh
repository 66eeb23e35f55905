# shellcheck shell=bash disable=SC2154,SC2016 # benches/libraries.sh sets the variables, and a client's shell expands some.
# shellcheck source=benches/libraries.sh
. "$checkout/benches/libraries.sh"
mkdir up
cp -r "$tools/debian-12/dists" up
start_nginx 9000 'root up;'
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $upstream bookworm main" >debian.list
manifest() { printf 'channel = "%s"\n[apt]\nsources = "debian.list"\n[apt.library]\nnames = %s\n' "$1" "$2" >"$1.toml"; }

manifest whole '["*"]'
for round in $(rounds); do
    rm -f whole.lock
    timed lock sealift lock whole.toml --keys keys --store "store-$round"
done

# The whole is 95 GB. So files are installed from a part of it, and apt plans against all the lock's paragraphs.
manifest part '["hello", "tree"]'
quietly sealift lock part.toml --keys keys --store builder
is_part_of part.lock whole.lock
for file in "$tools"/debian-12/samples/*.deb; do
    install -D "$file" "up/$(grep -B20 "$(sha256sum <"$file" | cut -c-64)" up/dists/*/*/*/Packages | sed -n 's/^Filename: //p' | tail -n 1)"
done
quietly "${build[@]}" part.toml --locked --out out
new_depot
quietly "${import[@]}" out
start_depot 8080
install_each part 'apt-get update; apt-get -y --download-only install "$name"
    for file in root/var/cache/apt/archives/*.deb; do dpkg-deb -x "$file" root; done; "root/usr/bin/$name" --version' <<<$'hello\ntree'

new_root part
mkdir flat
jq -r 'select(.library and .files) | "\(.facts.control | rtrimstr("\n"))\nFilename: \(.files[0].name)\nSize: 1\n"' whole.lock >flat/Packages
echo "deb [trusted=yes] file:$PWD/flat ./" >root/etc/apt/sources.list
quietly apt-get update
carried whole.lock | draw 100 | while read -r name version; do quietly apt-get --simulate install "$name=$version"; done
row "Lock Debian 12 main: $(carried whole.lock | wc -l) packages, and $(grep -c '^{"left-out"' whole.lock || :) left out" "$(figure lock)" '' \
    'apt finds a way to install each of 100 that were drawn'
