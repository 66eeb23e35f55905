# shellcheck shell=bash disable=SC2154,SC2016 # benches/libraries.sh sets the variables, and a client's shell expands some.
# Generated Cargo registries. Each has ten versions of each crate, of about 2 kB, and its index in git.
# shellcheck source=benches/libraries.sh
. "$checkout/benches/libraries.sh"
mkdir up
start_nginx 9000 'root up;'
git daemon --export-all --listen=127.0.0.1 --base-path=up &

# publish NAME SETTING...
publish() {
    generate cargo-git "up/$1" "$upstream/$1" versions=10 filling=2000 "${@:2}"
    [[ -e up/$1.git ]] || git init -q --bare -b main "up/$1.git"
    # The files are so alike that git would spend most of the time on chains of deltas between them.
    git -C "up/$1.git" config pack.window 0
    git -C "up/$1.git" fast-import --quiet --depth=0 <"up/$1/commit"
    rm "up/$1/commit"
    manifest "$1" "$1" '["*"]'
}
# tenth NAME COMMAND...: times a short run in rounds, each from nothing. It is called before and after the long run, since a
# machine's speed drifts.
tenth() {
    for _ in $(rounds); do
        timed "$1" "${@:2}" --store tenth-store
        rm -rf tenth-store tenth-out tenth.lock
    done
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
