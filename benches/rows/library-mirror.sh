# shellcheck shell=bash disable=SC2154,SC2016 # benches/libraries.sh sets the variables, and a client's shell expands some.
# Each upstream has 2,000 files of 20 kB, and answers after 30 ms. sealift's time includes signing and writing the bundle.
# shellcheck source=benches/libraries.sh
. "$checkout/benches/libraries.sh"
# bandersnatch speaks only HTTPS, so both do for that index.
secure=https://127.0.0.1:9443
quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.pem -subj /CN=127.0.0.1 \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE
export SSL_CERT_FILE=$PWD/tls.pem
generate pypi up "$secure" packages=500 versions=4 filling=20000
generate apt up/debian "$upstream" packages=2000 versions=1 filling=20000
quietly gpg --batch --passphrase '' --quick-generate-key upstream ed25519 sign never
gpg --export >up.gpg
(cd up/debian/dists/stable && gpg --batch --clearsign <Release >InRelease && gpg --batch -ab <Release >Release.gpg)
start_nginx 9000 'listen 127.0.0.1:9443 ssl; ssl_certificate tls.pem; ssl_certificate_key tls.key;
    location / { echo_sleep 0.03; echo_exec /now$uri; }
    location = /simple { echo_sleep 0.03; echo_exec /now/simple/; }
    location /now/ { internal; alias up/; }
    location /now/simple/ { internal; alias up/simple/; index index.json; types { application/vnd.pypi.simple.v1+json json; } }
    location /now/pypi/ { internal; alias up/pypi/; default_type application/json; add_header X-PyPI-Last-Serial 1; }'

python=$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
printf 'channel = "pypi"\n[pypi]\nupstream = "%s"\npython = ["%s"]\n[pypi.library]\nnames = ["*"]\nversions = "all"\n' "$secure/simple" "$python" >pypi.toml
printf 'channel = "apt"\n[apt]\nsources = "up.list"\n[apt.library]\nnames = ["*"]\n' >apt.toml
echo "deb [signed-by=up.gpg] $upstream/debian stable main" >up.list
# Ten workers are the most that it allows.
printf '%s\n' '[mirror]' "directory = $PWD/mirror" "master = $secure" 'workers = 10' 'timeout = 10' 'hash-index = false' \
    'stop-on-error = true' 'api-method = simple' 'verifiers = 3' 'storage-backend = filesystem' >bandersnatch.conf
has_all() { [[ $(find "$1" -name "$2" | wc -l) == 2000 ]]; }

for _ in $(rounds); do
    rm -rf builder out mirror debian ./*.lock
    timed pypi "${build[@]}" pypi.toml --out out
    timed bandersnatch "$tools/bandersnatch/bin/bandersnatch" --config bandersnatch.conf mirror
    timed apt "${build[@]}" apt.toml --out out
    timed debmirror debmirror --method http --host "${upstream#http://}" --root debian --dist stable --section main --arch amd64 \
        --nosource --rsync-extra none --diff none --keyring "$PWD/up.gpg" debian
    has_all mirror '*.whl'
    has_all debian '*.deb'
    for lock in pypi.lock apt.lock; do [[ $(carried $lock | wc -l) == 2000 ]]; done
done

new_depot
quietly "${import[@]}" out
start_depot 8080
carried pypi.lock | draw 20 | install_each pypi 'uv pip install --target "env-$name-$version" "$name==$version"'
carried apt.lock | draw 20 | install_each apt 'apt-get update; apt-get -y install "$name"; test -e "root/$name"'
row 'Mirror a Python index of 2,000 files, 30 ms away' "$(figure pypi)" "bandersnatch $(figure bandersnatch)" "$(ratio bandersnatch pypi)× as fast"
row 'Mirror an apt suite of 2,000 files, 30 ms away' "$(figure apt)" "debmirror $(figure debmirror)" "$(ratio debmirror apt)× as fast"
