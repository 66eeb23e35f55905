# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# shellcheck source=benches/web.sh
. "$checkout/benches/web.sh"
ticket=$(sealift-depot ticket agents --run load --ticket-key key 2>/dev/null)
start_depot 8080 --threads 1 --ticket-key key --access-log ours.log
start_nginx 9000 'root www; access_log theirs.log combined buffer=64k;'

# A log that left lines out would be quick.
ours() {
    : >ours.log
    TICKET=$ticket load "$1" http://127.0.0.1:8080 "$list" 64
    (($(grep -c '"run":"load".*"status":200' ours.log) >= answered))
}
theirs() {
    : >theirs.log
    load "$1" http://127.0.0.1:9000 "$list" 64
}
list=pages.list compare 'Index pages, with tickets and the access log' ours theirs
list=medium.list compare '64 KiB files, with tickets and the access log' ours theirs
