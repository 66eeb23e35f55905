# shellcheck shell=bash disable=SC2154 # benches/run sets the variables.
# Installs what the chosen rows compare against.

need_system curl:curl ip:iproute2 jq:jq openssl:openssl unshare:util-linux usr/bin/time:time wrk:wrk

# shellcheck source=tests/tools/nginx.sh
. tests/tools/nginx.sh
