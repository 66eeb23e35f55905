# shellcheck shell=bash disable=SC2154 # benches/run sets the variables.
# Installs what the chosen rows compare against. nginx is only unpacked, so that no service starts.

need_system curl:curl ip:iproute2 jq:jq openssl:openssl unshare:util-linux usr/bin/time:time wrk:wrk

if [[ ! -x $tools/bin/nginx ]]; then
    echo "Unpacking nginx under $tools" >&2
    mkdir -p "$tools/nginx"
    (cd "$tools/nginx" && apt-get -qq download nginx libnginx-mod-http-echo && for package in *.deb; do dpkg-deb -x "$package" .; done) >&2
    ln -sf ../nginx/usr/sbin/nginx "$tools/bin/nginx"
fi
