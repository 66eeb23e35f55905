# shellcheck shell=bash disable=SC2154,SC2016 # benches/libraries.sh sets the variables, and a client's shell expands some.
# Each registry has ten versions of each crate, and its index in git. One round, for its size.
# shellcheck source=benches/libraries.sh
. "$checkout/benches/libraries.sh"
mkdir up
start_nginx 9000 'root up;'
git daemon --export-all --listen=127.0.0.1 --base-path=up &

# publish NAME SETTING...
publish() {
    generate cargo-git "up/$1" "$upstream/$1" versions=10 "${@:2}"
    git init -q --bare -b main "up/$1.git"
    # The files are so alike that git would spend most of the time on chains of deltas between them.
    git -C "up/$1.git" config pack.window 0
    git -C "up/$1.git" fast-import --quiet --depth=0 <"up/$1/commit"
    rm "up/$1/commit"
    manifest "$1" "$1" '["*"]'
}
# manifest CHANNEL REGISTRY NAMES
manifest() {
    printf 'channel = "%s"\n[cargo]\nupstream = "git://127.0.0.1/%s.git"\n[cargo.library]\nnames = %s\nversions = "all"\n' "$@" >"$1.toml"
}
with_cargo() {
    mkdir -p app/src
    touch app/src/lib.rs
    install_each "$1" 'printf "[package]\nname = \"app\"\nedition = \"2021\"\n[dependencies]\n$name = \"=$version\"\n" >app/Cargo.toml
        rm -f app/Cargo.lock; cargo fetch --manifest-path app/Cargo.toml'
}
new_depot
start_depot 8080

for size in 500000 5000000; do
    publish "listed-$size" packages=$((size / 10)) with-files=100
    timed "lock-$size" sealift lock "listed-$size.toml" --store builder
    [[ $(grep -c '^{"library"' "listed-$size.lock") == "$size" ]]
done
# Only the first crates have files, and a library of those is a part of the large one.
manifest part "listed-$size" "$(basename -a "up/listed-$size"/crates/* | jq -Rnc '[inputs]')"
quietly "${build[@]}" part.toml --out out-part
is_part_of part.lock "listed-$size.lock"
quietly "${import[@]}" out-part
carried part.lock | draw 20 | with_cargo part
rm -rf builder up/* listed-*
row 'Lock 5,000,000 files' "$(figure "lock-$size")" "500,000 $(figure lock-500000)" "$(ratio "lock-$size" lock-500000)× the time"

for size in 100000 1000000; do
    rm -rf builder out
    publish "whole-$size" packages=$((size / 10))
    timed "build-$size" "${build[@]}" "whole-$size.toml" --out out
    rm -rf "up/whole-$size/crates"
done
row 'Build 1,000,000 files' "$(figure "build-$size")" "100,000 $(figure build-100000)" "$(ratio "build-$size" build-100000)× the time"

publish "whole-$size" packages=$((size / 10)) updated=1000
timed update "${build[@]}" "whole-$size.toml" --upgrade --since 1 --out delta
own=$(cat "up/whole-$size"/crates/*/1.10.0.crate | wc -c)
row 'Update 1,000 packages among those' "$(figure update)" "the first build $(seconds "build-$size")" \
    "$(percent update "build-$size") of its time; the delta is their bytes and $(calc %.1f "($(cat delta/* | wc -c) - $own) / 2^20") MiB"
rm -rf builder
quietly "${import[@]}" out
quietly "${import[@]}" delta
carried "whole-$size.lock" >all
{ draw 20 <all && grep ' 1.10.0$' all | draw 5; } | with_cargo "whole-$size"
