# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# nginx is only unpacked, so that no service starts.
if [ ! -x "$tools/bin/nginx" ]; then
    mkdir -p "$tools/nginx"
    (cd "$tools/nginx" && apt-get -qq download nginx libnginx-mod-http-echo && for package in *.deb; do dpkg-deb -x "$package" .; done) >&2
    ln -sf ../nginx/usr/sbin/nginx "$tools/bin/nginx"
fi
