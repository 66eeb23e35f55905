# shellcheck shell=bash disable=SC2154,SC2016 # benches/sandboxes.sh sets the variables, and a sandbox's shell expands some.
# Each sandbox has a ticket, and a link of its own to the depot. It is TCP, whose buffers can grow far beyond a Unix socket's.
# shellcheck source=benches/sandboxes.sh
. "$checkout/benches/sandboxes.sh"
crowd=200
mount -t tmpfs tmpfs /run
for number in $(seq 0 $crowd); do
    ip netns add "s$number"
    ip link add name "to$number" up type veth peer name eth0 netns "s$number"
    ip address add 192.0.2.1 peer "198.51.100.$((number + 1))" dev "to$number"
    ip -n "s$number" -batch - <<<"link set eth0 up"$'\n'"address add 198.51.100.$((number + 1)) peer 192.0.2.1 dev eth0"
    new_sandbox "$number"
done
start_depot 8080 "${serving[@]}" --listen 192.0.2.1:8081
for number in $(seq 0 $crowd); do tickets[number]=$(ticket "run-$number"); done

# sandbox NAME NUMBER: waits for the start, and records the seconds until it is ready and until it has installed.
sandbox() {
    local started ready
    flock --shared start true
    started=$EPOCHREALTIME
    ready=$(nsenter --net="/run/netns/s$2" "${enter[@]}" "memory/$2/root" sealift-relay --depot 192.0.2.1:8081 --ticket "${tickets[$2]}" \
        --setup -- bash -c 'echo $EPOCHREALTIME; exec "$@"' - "${uv[@]}" flask requests rich)
    record "$1" "$(calc %.2f "$EPOCHREALTIME - $started") $(calc %.2f "$ready - $started")"
}
: >start
sandbox one 0

# The server's resident KiB with what its sockets hold, the latter alone, and the number of those.
sample() {
    ss -tmHO 'sport = 8081' | awk -F '[(,]' -v resident="$(awk '/VmRSS/ { print $2 }' "/proc/$server/status")" '
        { for (at = 1; at <= NF; at++) if ($at ~ /^[rwf][0-9]+$/) bytes += substr($at, 2) }
        END { printf "%d %d %d\n", resident + bytes / 1024, bytes / 1024, NR }'
}
exec {gate}<start
flock "$gate"
for number in $(seq $crowd); do
    sandbox many "$number" &
    running[number]=$!
done
while sample >>figures/memory; do sleep 0.2; done &
before=$(cpu_seconds "$server")
flock --unlock "$gate"
for process in "${running[@]}"; do wait "$process"; done

sealift-depot report access --json >runs.json
jq -e --argjson crowd $crowd '.runs | map(select(.run | startswith("run-"))) |
    length == $crowd + 1 and all(.complete) and (map(.downloads | length) | unique | length == 1)' runs.json >/dev/null
row "$crowd relays start and install $(jq '[.runs[].downloads | length] | max' runs.json) packages at once" \
    "p99 $(percentile 99 many 2) s until ready, $(percentile 99 many) s in all; server $(calc %.1f "$(cpu_seconds "$server") - $before") s of CPU" \
    "one $(median one 2) s, $(median one) s" \
    "no error; at most $(percentile 100 memory 3) connections, and $(($(percentile 100 memory) >> 10)) MiB with socket buffers of up to $(($(percentile 100 memory 2) >> 10)) MiB"
