# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# What the rows `library-*` and `scan` share. Each works on a tmpfs, and has its upstream in up/, at $upstream.

mkdir memory
mount -t tmpfs -o size=90%,nr_inodes=0 tmpfs memory
mv figures keys memory
cd memory || exit
export HOME=$PWD
# shellcheck disable=SC2034 # The rows use it.
upstream=http://127.0.0.1:9000 depot=http://127.0.0.1:8080

figure() { echo "$(seconds "$1"), $(median "$1" 2) MiB"; }
# carried LOCK: `NAME VERSION` of each build in its library.
carried() { jq -r 'select(.library and .files) | "\(.name) \(.version)"' "$1"; }
draw() { shuf -n "$1" --random-source <(openssl enc -aes-128-ctr -K 00 -iv 00 </dev/zero 2>/dev/null); }
# is_part_of SMALL LARGE: whether each build in one lock has the same line in the other.
is_part_of() { [[ $(grep -cFxf <(grep '^{"library"' "$1") "$2") == $(grep -c '^{"library"' "$1") ]]; }

# new_root CHANNEL: gives apt an empty system in root/, and sets it up for the channel.
new_root() {
    rm -rf root
    mkdir -p root/{etc/apt/{apt.conf,preferences}.d,var/{lib/{dpkg,apt/lists/partial},log/apt,cache/apt/archives/partial}}
    touch root/var/lib/dpkg/status
    cat >root/apt.conf <<END
Dir "$PWD/root/"; Dir::State::status "$PWD/root/var/lib/dpkg/status"; Dir::Log::Terminal "";
APT { Architecture "amd64"; Sandbox::User "root"; Install-Recommends "false"; };
DPkg::Options { "--root=$PWD/root"; "--log=/dev/null"; "--force-architecture"; };
END
    export APT_CONFIG=$PWD/root/apt.conf
    curl -fsSo setup.sh "$depot/$1/setup.sh"
}

# install_each CHANNEL COMMAND: sets the clients up for the channel, and runs the command for each `NAME VERSION` that it
# reads, with those as $name and $version.
install_each() {
    new_root "$1"
    cat >samples
    [[ -s samples ]]
    quietly bash -ec ". ./setup.sh; while read -r name version; do { $2; } </dev/null; done <samples"
    unset APT_CONFIG
}
