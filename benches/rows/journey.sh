# shellcheck shell=bash disable=SC2154 # benches/task.sh sets the variables.
# One task from its folder to its run on the far side, each time with empty stores. The link is loopback at 1 Gbit/s.
# shellcheck source=benches/task.sh
. "$checkout/benches/task.sh"
# As docs/record.md has it, in a network namespace that has only the depot's socket.
cat >far <<'END'
ip link set lo up
: >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
echo '127.0.0.1 localhost' >far-hosts
mount --bind far-hosts /etc/hosts
echo 'unqualified-search-registries = ["docker.io"]' >registries.conf
export CONTAINERS_STORAGE_CONF=$PWD/storage.conf CONTAINERS_REGISTRIES_CONF=$PWD/registries.conf BUILDAH_ISOLATION=chroot
mkdir -p prepared
sealift-depot setup "$1" --store depot --system --relay --stand-in-key authority >prepared/system.sh
printf 'FROM debian:12\nCOPY system.sh /\nRUN sh /system.sh\n' >prepared/Dockerfile
sealift-depot setup "$1" --store depot --relay --format dockerfile >>prepared/Dockerfile
cat >steps <<'STEPS'
buildah bud --network host --omit-history -t docker.io/library/debian:12 prepared
. ./as-online
STEPS
SSL_CERT_FILE=$PWD/authority sealift-relay --depot unix:depot.sock -- sh -e steps
END
sed -n '/^buildah bud/,$p' direct >as-online

cross() {
    sealift send out/* --to 127.0.0.1:7600 --rate 1Gbit
    timeout 60 sh -c 'until grep -q "^received " receiver.log; do sleep 0.01; done'
}
export -f cross
for _ in $(rounds); do
    timed direct sh -e direct "$real/python"
    rm -rf builder out spool task/sealift.*
    new_depot
    timed record "${recording[@]}" --store builder
    quietly sealift init task
    channel=$(sed -n 's/^channel = "\(.*\)".*/\1/p' task/sealift.toml)
    timed build "${build[@]}" task --out out
    mkdir spool
    sealift-depot receive --listen 127.0.0.1:7600 --spool spool 2>receiver.log &
    receiver=$!
    timeout 10 sh -c 'until grep -q "listening on" receiver.log; do sleep 0.01; done'
    timed send bash -ec cross
    timed import "${import[@]}" spool
    start_depot 8080 --stand-in --stand-in-key authority --ticket-key key --access-log access --listen "unix:depot.sock=$channel" >/dev/null
    timed run unshare -nm sh -e far "$channel"
    kill "$server" "$receiver"
    wait "$server" "$receiver"
    record whole "$(tail -qn 1 figures/{record,build,send,import,run} | awk '{ all += $1 } END { print all }')"
done
row "One task end to end, in a bundle of $(($(cat out/* | wc -c) >> 20)) MiB" \
    "$(seconds whole): record $(seconds record), build $(seconds build), send $(seconds send), import $(seconds import), run $(seconds run)" \
    "online $(seconds direct)" "$(ratio whole direct)× the time, and its run $(ratio run direct)×"
