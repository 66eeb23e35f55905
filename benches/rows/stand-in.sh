# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# Original URLs over TLS 1.3. Both servers have a P-256 key, let the client choose the cipher, and resume no session.
# shellcheck source=benches/web.sh
. "$checkout/benches/web.sh"
echo '127.0.0.1 localhost index.example.test files.example.test' >hosts
mount --bind hosts /etc/hosts
start_depot 443 --threads 1 --stand-in --only agents >/dev/null
mkdir origins
cp -r "www/agents/cargo/registries/$registry"/* www/agents/files/files.example.test/* origins
quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.pem -subj /CN=authority
quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.pem -subj /CN=example.test \
    -CA ca.pem -CAkey ca.key -addext 'subjectAltName=DNS:*.example.test' -addext basicConstraints=CA:FALSE
start_nginx 9000 'listen 127.0.0.1:9443 ssl backlog=4096; ssl_certificate tls.pem; ssl_certificate_key tls.key;
    ssl_protocols TLSv1.3; ssl_session_cache off; ssl_session_tickets off; root origins;'

# Systems differ in the key exchange that they prefer, so wrk is told which.
for group in X25519 P-384; do
    printf '%s\n' 'openssl_conf = top' '[top]' 'ssl_conf = ssl' '[ssl]' 'system_default = own' '[own]' "Groups = $group" >"$group.cnf"
done
ours() { OPENSSL_CONF=$PWD/$group.cnf load "$1" "https://$host" "$list" "$connections" "${options[@]}"; }
theirs() { OPENSSL_CONF=$PWD/$group.cnf load "$1" "https://$host:9443" "$list" "$connections" "${options[@]}"; }
group=X25519 options=()
host=index.example.test list=pages.original connections=64 compare 'Stand-in TLS: index pages' ours theirs
host=files.example.test list=large.original connections=8 compare 'Stand-in TLS: 16 MiB files' ours theirs
options=(--header 'Connection: close')
host=index.example.test list=pages.original connections=64 compare 'Stand-in TLS: new connections' ours theirs
group=P-384 host=index.example.test list=pages.original connections=64 compare 'The same with P-384' ours theirs
