# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# shellcheck source=benches/web.sh
. "$checkout/benches/web.sh"
start_depot 8080 --threads 1
start_nginx 9000 'root www;'
ours() { load "$1" http://127.0.0.1:8080 "$list" "$connections"; }
theirs() { load "$1" http://127.0.0.1:9000 "$list" "$connections"; }
list=pages.list connections=64 compare 'Serve index pages' ours theirs
list=medium.list connections=64 compare 'Serve 64 KiB files' ours theirs
list=large.list connections=8 compare 'Serve 16 MiB files' ours theirs

start_depot 8081
watch_heap "$server"
cat pages.list medium.list >mixed.list
for _ in $(rounds); do
    load ours-many http://127.0.0.1:8081 mixed.list 5000
    load nginx-many http://127.0.0.1:9000 mixed.list 5000
done
row '5,000 open connections' "p99 $(median ours-many 2) ms, $(median ours-many) a second" \
    "nginx p99 $(median nginx-many 2) ms, $(median nginx-many)" "no error, $(heap_mib) MiB of heap"
