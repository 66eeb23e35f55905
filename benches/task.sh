# shellcheck shell=bash disable=SC2154 # benches/measure.sh sets the variables.
# What the rows `record` and `journey` share: a task in task/, and the script `direct`, which runs it online.
# It is a Harbor task that installs a compiler with apt, builds a C extension and runs pytest. Its upstreams are on
# loopback, so no wait for a network hides the recorder's own time.
real=$tools/record
echo '127.0.0.1 localhost deb.example.test index.example.test' >hosts
mount --bind hosts /etc/hosts
for file in "$real"/wheels/*; do
    name=$(basename "$file")
    page=web/simple/$(cut -d- -f1 <<<"$name" | tr '[:upper:]_' '[:lower:]-')
    mkdir -p "$page"
    echo "<a href='/files/$name#sha256=$(sha256sum <"$file" | cut -c -64)'>$name</a>" >>"$page/index.html"
done
ln -s "$real/wheels" web/files
ln -s "$real/web/deb.example.test/debian" web/debian
start_nginx 80 "root $PWD/web;"

mkdir -p task/{environment,solution,tests}
: >task/task.toml
cat >task/environment/Dockerfile <<'END'
FROM debian:12
ENV PIP_INDEX_URL=http://index.example.test/simple PIP_TRUSTED_HOST=index.example.test PIP_DISABLE_PIP_VERSION_CHECK=1
RUN apt-get update && apt-get install -y gcc python3-dev
RUN python3 -m venv /env
END
printf '#!/bin/sh\n/env/bin/pip install --use-pep517 markupsafe==2.1.5\n' >task/solution/solve.sh
printf '#!/bin/sh -e\n/env/bin/pip install pytest\n/env/bin/pytest /tests\n' >task/tests/test.sh
printf 'def test_it():\n    import markupsafe._speedups\n' >task/tests/test_it.py

printf '[storage]\ndriver = "overlay"\ngraphroot = "%s"\nrunroot = "%s"\n' "$PWD/images/root" "$PWD/images/run" >storage.conf
cat >direct <<'END'
export CONTAINERS_STORAGE_CONF=$PWD/storage.conf BUILDAH_ISOLATION=chroot
buildah tag "$(buildah pull -q "oci:$1")" docker.io/library/debian:12
buildah bud --network host --pull-never --format docker -t task task/environment
container=$(buildah from task)
for step in solution/solve.sh tests/test.sh; do
    buildah copy --chmod 755 "$container" "task/${step%/*}" "/${step%/*}"
    buildah run --network host "$container" -- "/$step"
done
buildah rm --all
buildah rmi --all
END
export TMPDIR=$PWD
# shellcheck disable=SC2034 # The rows use it.
recording=(sealift record task --upgrade --allow '*.example.test' --base "debian:12=oci:$real/python")
