# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# What the rows `relay` and `crowd` share: a release of real packages at their original URLs, a depot with tickets, stand-in
# and the access log, and sandboxes on a tmpfs. Each of those is an overlay on one Debian root with Python, Node and uv.
peers=$tools/clients
mkdir memory
mount -t tmpfs -o size=90%,nr_inodes=0 tmpfs memory
mkdir -p memory/root/{dev,run/sealift,project}
layer=$(find "$tools/record/python/blobs" -type f -size +1M)
tar -xzf "$layer" -C memory/root --no-same-owner --exclude './dev/*'
tar -xzf "$tools/record/node.tar.gz" -C memory/root/usr/local --no-same-owner
cp "$peers/python/bin/uv" memory/root/usr/local/bin
cp "$tools/static-relay" memory/root/usr/local/bin/sealift-relay
cp "$peers/requirements.txt" "$peers/project/package.json" memory/root/project
jq '.packages |= with_entries(if .key == "" then . else (.key | sub(".*node_modules/"; "")) as $name |
    .value.resolved = "https://npm.example.test/\($name)/-/\($name | sub(".*/"; ""))-\(.value.version).tgz" end)' \
    "$peers/project/package-lock.json" | tee package-lock.json >memory/root/project/package-lock.json

printf 'channel = "agents"\nlocks = ["package-lock.json"]\nfrom = ["%s"]\n' "$peers/tarballs" >agents.toml
printf '[pypi]\nfolders = ["%s"]\nupstream = "https://pypi.example.test/simple"\n' "$peers/wheels" >>agents.toml
quietly "${build[@]}" agents.toml --out out --offline
new_depot
quietly "${import[@]}" out
mkdir run
# shellcheck disable=SC2034 # The rows use it.
serving=(--stand-in --stand-in-key authority --ticket-key key --access-log access --listen unix:run/depot.sock)
ticket() { sealift-depot ticket agents --run "$1" --ticket-key key; }
# shellcheck disable=SC2034 # The rows use these.
uv=(uv pip install --quiet --target /installed --index-url https://pypi.example.test/simple)
# shellcheck disable=SC2034
npm=(npm ci --prefix /project --no-audit --no-fund --no-update-notifier --ignore-scripts)

# new_sandbox NAME: its root is then memory/NAME/root.
new_sandbox() {
    mkdir -p "memory/$1"/{root,upper,work}
    mount -t overlay overlay -o "lowerdir=memory/root,upperdir=memory/$1/upper,workdir=memory/$1/work" "memory/$1/root"
    mount --rbind /dev "memory/$1/root/dev"
    mount --rbind /proc "memory/$1/root/proc"
    mount --bind run "memory/$1/root/run/sealift"
}
# shellcheck disable=SC2034 # A sandbox's root follows it.
enter=(env -i HOME=/root PATH=/usr/local/bin:/usr/bin:/usr/sbin chroot)
