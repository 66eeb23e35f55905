# shellcheck shell=bash disable=SC2154 # benches/run sets the variables.
# What the rows share. A measurement is a line in figures/NAME.

mkdir figures
rounds() { seq "${ROUNDS:-3}"; }
record() { echo "${*:2}" >>"figures/$1"; }

quietly() {
    "$@" >log 2>&1 || { echo "error: status $? from $*" && tail -n 20 log && exit 1; } >&2
}

# timed NAME COMMAND...: records its seconds, and its peak resident MiB, which include its heap.
timed() {
    sync -f .
    local start=$EPOCHREALTIME
    quietly /usr/bin/time -o peak -f %M "${@:2}"
    record "$1" "$(calc %.4f "$EPOCHREALTIME - $start") $(($(<peak) / 1024))"
}

# percentile PERCENT NAME [COLUMN]
percentile() {
    awk -v column="${3:-1}" '{ print $column }' "figures/$2" | sort -g |
        awk -v percent="$1" '{ all[NR] = $1 } END { print all[int((NR * percent + 99) / 100)] }'
}
median() { percentile 50 "$@"; }

calc() { awk "BEGIN { printf \"$1\", ($2) }"; }
seconds() { calc '%.2f s' "$(median "$1")"; }
ratio() { calc %.2f "$(median "$1") / $(median "$2")"; }
percent() { calc '%.1f%%' "100 * $(median "$1") / $(median "$2")"; }
row() { echo "| $1 | $2 | $3 | $4 |"; }

peak_mib() { awk '/VmHWM/ { print int($2 / 1024) }' "/proc/$1/status"; }
# watch_heap PID: samples the anonymous memory that it has resident, until the row ends. heap_mib gives the most so far.
watch_heap() { while awk '/RssAnon/ { print int($2 / 1024) }' "/proc/$1/status" >>figures/heap; do sleep 0.5; done & }
heap_mib() { sort -n figures/heap | tail -n 1; }
cpu_seconds() { awk -v tick="$(getconf CLK_TCK)" '{ sub(/.*\) /, ""); print ($12 + $13) / tick }' "/proc/$1/stat"; }

# Bytes that do not compress, faster than /dev/urandom gives them.
noise() {
    head -c "$1" < <(openssl enc -aes-128-ctr -K "$(openssl rand -hex 16)" -iv "$(openssl rand -hex 16)" </dev/zero 2>/dev/null)
}

# noise_files FOLDER COUNT BYTES
noise_files() {
    mkdir -p "$1"
    noise $(($2 * $3)) | split -b "$3" -d -a 6 - "$1/"
}

quietly sealift keygen --keys keys
files_manifest() { printf 'channel = "%s"\n[[file]]\npath = "%s"\n' "$1" "$2" >"$1.toml"; }
# shellcheck disable=SC2034 # The rows use these.
build=(sealift build --keys keys --store builder) import=(sealift-depot import --store depot)

# An earlier store is set aside, not removed: ext4 is slow to reuse inodes that were just freed.
new_depot() {
    [[ ! -e depot ]] || mv depot "$(mktemp -d -p .)"
    quietly sealift-depot init --trust keys/trust --store depot
}

answers() {
    local deadline=$((SECONDS + 120))
    until curl -so /dev/null "$1"; do
        ((SECONDS < deadline)) || { echo "error: $1 does not answer" >&2 && exit 1; }
        sleep 0.002
    done
}

# start_depot PORT [ARGUMENT...]: sets $server.
start_depot() {
    sealift-depot serve --store depot --listen "127.0.0.1:$1" --max-client-connections 10000 "${@:2}" 2>"serve-$1.log" &
    # shellcheck disable=SC2034
    server=$!
    answers "http://127.0.0.1:$1/"
}

# start_nginx PORT SERVER-SETTINGS: one process, as a single worker is. It sets $nginx.
start_nginx() {
    cat >nginx.conf <<END
load_module $tools/nginx/usr/lib/nginx/modules/ngx_http_echo_module.so;
user root; daemon off; master_process off; pid nginx.pid; error_log nginx.log;
events { worker_connections 8192; }
http {
    access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
    open_file_cache max=10000; open_file_cache_valid 600s;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server { listen 127.0.0.1:$1 backlog=4096; $2 }
}
END
    nginx -p "$PWD" -c nginx.conf -e nginx.log &
    # shellcheck disable=SC2034
    nginx=$!
    answers "http://127.0.0.1:$1/"
}

# load NAME URL PATH-LIST CONNECTIONS [WRK-OPTION...]: records requests a second, the 99th percentile in ms, and the µs of
# CPU that each request cost the process $SERVER. It sets $answered. Any error fails.
load() {
    local before rate p99 errors
    before=$(cpu_seconds "${SERVER:-$$}")
    quietly wrk --threads 1 --connections "$4" --duration "${SECONDS_OF_LOAD:-4}" --timeout 10 "${@:5}" \
        --script "$checkout/benches/paths.lua" "$2" -- "$3" "$4"
    read -r rate p99 answered errors < <(tail -n 1 log)
    ((answered > 0 && errors == 0)) || { cat log >&2 && exit 1; }
    record "$1" "$rate $p99 $(calc %.1f "1e6 * ($(cpu_seconds "${SERVER:-$$}") - $before) / $answered")"
}

# make_crates COUNT BYTES: writes crates/*.crate, and a Cargo.lock for a registry on port 9000.
make_crates() {
    noise_files filling "$1" "$2"
    mkdir crates
    local name
    for number in $(seq -f %06g 0 $(($1 - 1))); do
        name=c$(rev <<<"$number")
        {
            printf '[package]\nname = "%s"\nversion = "1.0.0"\n' "$name"
            printf '[dependencies.other-%s]\nversion = "1"\n' {1..8}
        } >Cargo.toml
        tar -czf "crates/$name-1.0.0.crate" --transform "s|^|$name-1.0.0/|" Cargo.toml "filling/$number"
    done
    (cd crates && sha256sum -- *) >crates.sha256
    awk '{ sub(/-.*/, "", $2); printf "[[package]]\nname = \"%s\"\nversion = \"1.0.0\"\nsource = \"sparse+http://127.0.0.1:9000/\"\nchecksum = \"%s\"\n", $2, $1 }' \
        crates.sha256 >Cargo.lock
}
