# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# Each install starts with an empty cache. The servers are warm, and none has an upstream when it is timed.
peers=$tools/clients
printf 'channel = "agents"\n[pypi]\nfolders = ["%s"]\n[npm]\nfolders = ["%s"]\n' "$peers/wheels" "$peers/tarballs" >agents.toml
quietly "${build[@]}" agents.toml --out out --offline
new_depot
quietly "${import[@]}" out

# Both take NAME INDEX-URL.
with_uv() {
    into=$(mktemp -d -p .)
    timed "$1" "$peers/python/bin/uv" pip install --no-config --cache-dir "$into/cache" --python "$peers/python/bin/python" \
        --target "$into/installed" --index-url "$2" --requirements "$peers/requirements.txt"
    record "$1-count" "$(find "$into/installed" -maxdepth 1 -name '*.dist-info' | wc -l)"
}
with_npm() {
    into=$(mktemp -d -p .)
    cp "$peers"/project/package*.json "$into"
    timed "$1" npm ci --prefix "$into" --cache "$into/cache" --registry "$2" --no-audit --no-fund --no-update-notifier --ignore-scripts
    record "$1-count" "$(jq '.packages | length' "$into/node_modules/.package-lock.json")"
}

# measure NAME CLIENT SERVER-PID INDEX-URL: one install, and the CPU time that it cost the server.
measure() {
    local before
    before=$(cpu_seconds "$3")
    "$2" "$1" "$4"
    record "$1-cpu" "$(calc %.2f "$(cpu_seconds "$3") - $before")"
}

# compare WORK CLIENT OUR-URL PEER-NAME PEER-URL, with the servers in $server and $peer.
compare() {
    "$2" warming "$3"
    "$2" warming "$5"
    for _ in $(rounds); do
        measure "ours-$2" "$2" "$server" "$3"
        measure "$4" "$2" "$peer" "$5"
    done
    cmp "figures/ours-$2-count" "figures/$4-count" >&2
    row "$1, $(median "$4-count") packages" \
        "$(seconds "ours-$2"); server $(seconds "ours-$2-cpu") of CPU, $(peak_mib "$server") MiB" \
        "$4 $(seconds "$4"); $(seconds "$4-cpu") of CPU, $(peak_mib "$peer") MiB" "$(ratio "$4" "ours-$2")× as fast"
}

start_depot 8080
"$peers/python/bin/pypi-server" run --interface 127.0.0.1 --port 9000 --disable-fallback --backend cached-dir "$peers/wheels" >pypiserver.log 2>&1 &
peer=$!
answers http://127.0.0.1:9000/
compare "Cold \`uv pip install\`" with_uv http://127.0.0.1:8080/agents/pypi/simple/ pypiserver http://127.0.0.1:9000/simple/

# start_verdaccio UPLINKS PROXY: sets $peer.
start_verdaccio() {
    cat >verdaccio.yaml <<END
storage: ./verdaccio
web: { enable: false }
log: { type: stdout, level: error }
uplinks: { $1 }
packages: { '**': { access: \$all, $2 } }
END
    node "$peers/verdaccio/node_modules/.bin/verdaccio" --config verdaccio.yaml --listen 127.0.0.1:9001 >verdaccio.log 2>&1 &
    peer=$!
    answers http://127.0.0.1:9001/-/ping
}

# Verdaccio fills its storage from the depot, and is then started again without it.
start_verdaccio "depot: { url: 'http://127.0.0.1:8080/agents/npm/' }" 'proxy: depot'
with_npm warming http://127.0.0.1:9001/
kill "$peer"
wait "$peer" || true
start_verdaccio '' ''
start_depot 8081
compare "Cold \`npm ci\`" with_npm http://127.0.0.1:8081/agents/npm/ Verdaccio http://127.0.0.1:9001/
