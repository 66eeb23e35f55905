# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# scale NAME FOLDERS: each folder has 1,000 different files. One round, for its size.
scale() {
    for folder in $(seq "$2"); do noise_files "data-$1/$folder" 1000 64; done
    files_manifest "$1" "data-$1"
    timed "build-$1" sealift build "$1.toml" --keys keys --store "builder-$1" --out "out-$1"
    new_depot
    timed "import-$1" "${import[@]}" "out-$1"
}
scale tenth 100
scale whole 1000
row 'Build 1,000,000 routes' "$(seconds build-whole), $(median build-whole 2) MiB" "100,000 routes $(seconds build-tenth)" "$(ratio build-whole build-tenth)× the time"
row 'Import 1,000,000 routes' "$(seconds import-whole), $(median import-whole 2) MiB" "100,000 routes $(seconds import-tenth)" "$(ratio import-whole import-tenth)× the time"

for round in $(rounds); do
    started=$EPOCHREALTIME
    start_depot $((8080 + round))
    curl -fsSo /dev/null "http://127.0.0.1:$((8080 + round))/whole/files/local/data-whole/500/000500"
    record start "$(calc %.0f "1000 * ($EPOCHREALTIME - $started)")"
done
find data-whole -type f -printf '/whole/files/local/%p\n' | shuf -n 200000 >random.list
watch_heap "$server"
SECONDS_OF_LOAD=15 load random "http://127.0.0.1:$((8080 + round))" random.list 64
row 'Serve 1,000,000 routes' "first answer after $(median start) ms" '' "$(heap_mib) MiB of heap at $(median random) random lookups a second"

noise 64 >data-whole/500/000500
quietly sealift build whole.toml --keys keys --store builder-whole --out delta --since 1
timed change "${import[@]}" delta
row 'Change one package among 1,000,000' "$(seconds change), a bundle of $(($(stat -c %s delta/*) / 1024)) KiB" \
    "the full import $(seconds import-whole)" "$(percent change import-whole) of its time"
