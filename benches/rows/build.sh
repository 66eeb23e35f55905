# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
make_crates 2000 100000
echo '{"dl":"http://127.0.0.1:9000/{crate}-{version}.crate"}' >crates/config.json
# shellcheck disable=SC2016 # nginx expands it.
start_nginx 9000 'access_log requests; location / { echo_sleep 0.03; echo_exec /now$uri; } location /now/ { internal; alias crates/; }'
awk '{ print "url = http://127.0.0.1:9000/" $2 }' crates.sha256 >urls
printf 'channel = "agents"\nlocks = ["Cargo.lock"]\n' >agents.toml
for round in $(rounds); do
    rm -f agents.lock
    ours=(sealift build agents.toml --keys keys --store "store-$round" --out "out-$round")
    timed build "${ours[@]}"
    asked=$(wc -l <requests)
    timed rebuild "${ours[@]}" --since 1
    record requests $(($(wc -l <requests) - asked))
    timed curl sh -c "mkdir $round && cd $round && curl -fsS --parallel --parallel-immediate --parallel-max 64 --remote-name-all -K ../urls && sha256sum --quiet -c ../crates.sha256"
done
# With no artifact left to read, a rebuild that read one would fail.
awk -v store="store-$round" '{ print store "/blobs/sha256/" substr($1, 1, 2) "/" $1 }' crates.sha256 | xargs chmod 0
quietly unshare -U "${ours[@]}" --since 2
row 'Build 2,000 packages of 100 kB, 30 ms away' "$(seconds build)" "curl --parallel and sha256sum $(seconds curl)" "$(ratio curl build)× as fast"
row 'Rebuild with nothing changed' "$(calc '%.3f s' "$(median rebuild)")" "the first build $(seconds build)" \
    "$(percent rebuild build) of its time, $(median requests) requests, no artifact read"
