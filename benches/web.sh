# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# What the rows `serve`, `logged` and `stand-in` share: one release in depot/, and the same files for nginx in www/.
# pages.list, medium.list and large.list have their paths at the depot, and pages.original and so on those at their origins.
make_crates 1000 100
sed -i 's|http://127.0.0.1:9000/|https://index.example.test/|' Cargo.lock
noise_files medium 100 $((64 << 10))
noise_files large 4 $((16 << 20))
{
    printf 'channel = "agents"\nlocks = ["Cargo.lock"]\nfrom = ["crates", "medium", "large"]\n'
    sha256sum medium/* large/* | awk '{ printf "[[file]]\nurl = \"https://files.example.test/%s\"\nsha256 = \"%s\"\n", $2, $1 }'
} >agents.toml
quietly "${build[@]}" agents.toml --out out --offline
new_depot
quietly "${import[@]}" out

registry=$(sealift-depot setup agents --store depot --public-url http://depot | sed -n "s/^sealift_cargo '\([^']*\)'.*/\1/p")
awk '{ sub(/-.*/, "", $2); print "/" substr($2, 1, 2) "/" substr($2, 3, 2) "/" $2 }' crates.sha256 >pages.original
sed "s|^|/agents/cargo/registries/$registry|" pages.original >pages.list
for size in medium large; do
    printf '/%s\n' "$size"/* >"$size.original"
    sed 's|^|/agents/files/files.example.test|' "$size.original" >"$size.list"
done
start_depot 8079
awk '{ print "url = http://127.0.0.1:8079" $1 "\noutput = www" $1 }' ./*.list | curl -fsS --create-dirs -K -
kill "$server"

# compare WORK OUR-COMMAND NGINX-COMMAND: each command is `load`, or takes a measurement's name as that does. The
# servers are $server and $nginx. They have one thread each, which leaves the other core to wrk.
compare() {
    local name=${1// /-}
    for _ in $(rounds); do
        SERVER=$server "$2" "ours-$name"
        SERVER=$nginx "$3" "nginx-$name"
    done
    row "$1" "$(median "ours-$name") a second, $(median "ours-$name" 3) µs of CPU each" \
        "nginx $(median "nginx-$name"), $(median "nginx-$name" 3) µs" "$(ratio "ours-$name" "nginx-$name")×"
}
