# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
noise 5G >large
files_manifest agents large
timed build "${build[@]}" agents.toml --out out
expected=$(sha256sum <large)
rm -r large builder
new_depot
timed import "${import[@]}" out
start_depot 8080
[[ $(curl -fsS http://127.0.0.1:8080/agents/files/local/large | sha256sum) == "$expected" ]]
row 'One 5 GiB file, peak memory' "build $(median build 2) MiB, import $(median import 2) MiB, serve $(peak_mib "$server") MiB" '' 'served byte-exact'
