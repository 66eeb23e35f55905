# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# Each of 1,000 channels has its own choice of 20 among 200 packages.
make_crates 200 10000
mapfile -t packages < <(paste -d '|' - - - - - <Cargo.lock)
for number in $(seq 1000); do
    printf '%s\n' "${packages[@]}" | shuf -n 20 | tr '|' '\n' >"$number-cargo"
    printf 'channel = "task-%s"\nlocks = ["%s-cargo"]\nfrom = ["crates"]\n' "$number" "$number" >"$number.toml"
    quietly "${build[@]}" "$number.toml" --out "out/$number" --offline
done

# serve_channels COUNT PORT
serve_channels() {
    new_depot
    mapfile -t folders < <(seq -f out/%g "$1")
    quietly "${import[@]}" "${folders[@]}"
    mv depot "depot-$1"
    sealift-depot serve --store "depot-$1" --listen "127.0.0.1:$2" --threads 1 2>/dev/null &
    answers "http://127.0.0.1:$2/"
    registry=$(curl -fsS "http://127.0.0.1:$2/task-1/setup.sh" | sed -n "s/^sealift_cargo '\([^']*\)'.*/\1/p")
    for number in $(seq "$1"); do
        awk -F'"' -v top="/task-$number/cargo/registries/$registry" '/^name/ { print top "/" substr($2, 1, 2) "/" substr($2, 3, 2) "/" $2 }' "$number-cargo"
    done >"$1.list"
}
serve_channels 1 8080
serve_channels 1000 8081
for _ in $(rounds); do
    load one http://127.0.0.1:8080 1.list 64
    load many http://127.0.0.1:8081 1000.list 64
done
twice=$(find depot-1000 -type f -size +0 -exec sha256sum {} + | cut -d' ' -f1 | sort | uniq -d | wc -l)
row '1,000 channels that share packages' "$(median many) a second" "one channel $(median one)" "$(ratio many one)×, $twice files stored twice"
