# shellcheck shell=bash disable=SC2154,SC2016 # benches/sandboxes.sh sets the variables, and a sandbox's shell expands some.
# Each install has a new sandbox. Both ways speak TLS to the same depot, which logs: one through the relay and a Unix
# socket, and the other straight to port 443 by a hosts file. Set-up is timed apart.
# shellcheck source=benches/sandboxes.sh
. "$checkout/benches/sandboxes.sh"
start_depot 8080 "${serving[@]}" --listen 127.0.0.1:443=agents >hosts
relay=(sealift-relay --depot unix:/run/sealift/depot.sock --setup --ticket "$(ticket relay)" --)
sealift-depot setup agents --store depot --system --relay --stand-in-key authority >memory/root/system.sh
# It prints when it began and ended, and its parent's peak resident KiB.
cat >memory/root/timed <<'END'
start=$EPOCHREALTIME
"$@" >&2 || exit
echo "$start $EPOCHREALTIME $(sed -n 's/VmHWM:\(.*\)kB/\1/p' "/proc/$PPID/status")"
END

# install NAME COMMAND...
install() {
    local root=memory/$1/root before started began ended peak
    new_sandbox "$1"
    before=$(cpu_seconds "$server") started=$EPOCHREALTIME
    if [[ $1 == relayed-* ]]; then
        quietly unshare -n "${enter[@]}" "$root" "${relay[@]}" bash /timed "${@:2}"
    else
        cp hosts "$root/etc/hosts"
        quietly "${enter[@]}" "$root" sh -ec 'sh /system.sh; set -a; . /etc/sealift/environment; exec "$@"' - bash /timed "${@:2}"
    fi
    read -r began ended peak < <(tail -n 1 log)
    record "$1" "$(calc %.4f "$ended - $began") $(calc %.0f "1000 * ($began - $started)") $peak $(calc %.3f "$(cpu_seconds "$server") - $before")"
    umount -l "$root"
    rm -r "memory/$1"
}

# compare WORK NAME COMMAND...
compare() {
    install warming "${@:3}"
    for _ in $(rounds) $(rounds); do
        for way in relayed straight; do install "$way-$2" "${@:3}"; done
    done
    row "$1 through the relay" "$(seconds "relayed-$2"); server $(median "relayed-$2" 4) s of CPU" \
        "straight to the depot $(seconds "straight-$2")" "$(ratio "relayed-$2" "straight-$2")× the time"
}
compare 'Cold `uv pip install`' uv "${uv[@]}" --requirements /project/requirements.txt
compare 'Cold `npm ci`' npm "${npm[@]}"
cat figures/relayed-* >figures/relay
row 'The relay in those' "ready in $(median relay 2) ms, with \`--setup\`" '' "at most $(calc %.1f "$(percentile 100 relay 3) / 1024") MiB"
# Every file came by its original URL.
sealift-depot report access --run relay --json | jq -e '.complete and (.downloads | length > 150)' >/dev/null
[[ $(jq -c 'select(.outcome == "download" and (.url // "" | startswith("https://") | not))' access | wc -l) == 0 ]]
