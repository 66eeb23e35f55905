# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
make_crates 1000 100
noise_files medium 100 $((64 << 10))
noise_files large 4 $((16 << 20))
printf 'channel = "agents"\nlocks = ["Cargo.lock"]\nfrom = ["crates"]\n[[file]]\npath = "medium"\n[[file]]\npath = "large"\n' >agents.toml
quietly "${build[@]}" agents.toml --out out --offline
new_depot
quietly "${import[@]}" out

# One server thread or worker each, which leaves the other core to wrk.
start_depot 8080 --threads 1
registry=$(sealift-depot setup agents --store depot --public-url http://depot | sed -n "s/^sealift_cargo '\([^']*\)'.*/\1/p")
awk -v top="/agents/cargo/registries/$registry" '{ sub(/-.*/, "", $2); print top "/" substr($2, 1, 2) "/" substr($2, 3, 2) "/" $2 }' crates.sha256 >pages.list
for size in medium large; do printf '/agents/files/local/%s\n' "$size"/* >"$size.list"; done
awk '{ print "url = http://127.0.0.1:8080" $1 "\noutput = www" $1 }' ./*.list | curl -fsS --create-dirs -K -
start_nginx 9000 'root www;'

compare() {
    for _ in $(rounds); do
        load "ours-$1" 8080 "$1.list" "$2"
        load "nginx-$1" 9000 "$1.list" "$2"
    done
    row "$3" "$(median "ours-$1") a second" "nginx $(median "nginx-$1")" "$(ratio "ours-$1" "nginx-$1")×"
}
compare pages 64 'Serve index pages'
compare medium 64 'Serve 64 KiB files'
compare large 8 'Serve 16 MiB files'

start_depot 8081
watch_heap "$server"
cat pages.list medium.list >mixed.list
for _ in $(rounds); do
    load ours-many 8081 mixed.list 5000
    load nginx-many 9000 mixed.list 5000
done
row '5,000 open connections' "p99 $(median ours-many 2) ms, $(median ours-many) a second" \
    "nginx p99 $(median nginx-many 2) ms, $(median nginx-many)" "no error, $(heap_mib) MiB of heap"
