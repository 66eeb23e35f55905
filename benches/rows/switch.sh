# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
files_manifest agents version
new_depot
start_depot 8080
for number in $(seq 9); do
    echo "$number" >version
    quietly "${build[@]}" agents.toml --out "out-$number"
    quietly "${import[@]}" "out-$number"
    imported=$EPOCHREALTIME
    until [[ $(curl -s http://127.0.0.1:8080/agents/files/local/version) == "$number" ]]; do
        ((${EPOCHREALTIME%.*} - ${imported%.*} < 30)) || { echo "error: release $number is not served" >&2 && exit 1; }
    done
    record shown "$(calc %.0f "1000 * ($EPOCHREALTIME - $imported)")"
done
row 'From the end of an import until it is served' "$(median shown) ms, at most $(sort -n figures/shown | tail -n 1) ms" '' '9 releases'
