# shellcheck shell=sh disable=SC2154 # tests/host.sh sets $tools.
need_system python3:python3 usr/share/doc/python3-venv:python3-venv

# The clients, in an environment of their own.
if [ ! -e "$tools/pypi-clients/done-1" ]; then
    rm -rf "$tools/pypi-clients"
    python3 -m venv "$tools/pypi-clients"
    "$tools/pypi-clients/bin/pip" install --quiet --no-compile pip==26.3.1
    touch "$tools/pypi-clients/done-1"
fi

# Real packages for this machine's Python. docopt is published only as an sdist.
if [ ! -e "$tools/pypi-packages/done-1" ]; then
    rm -rf "$tools/pypi-packages"
    "$tools/pypi-clients/bin/pip" download --quiet --no-deps --dest "$tools/pypi-packages/files" \
        numpy==2.2.6 docopt==0.6.2 python-dateutil==2.9.0.post0 six==1.17.0 setuptools==80.9.0 wheel==0.45.1
    touch "$tools/pypi-packages/done-1"
fi

if [ ! -e "$tools/poetry/done-1" ]; then
    rm -rf "$tools/poetry"
    python3 -m venv "$tools/poetry"
    "$tools/poetry/bin/pip" install --quiet poetry==2.5.3
    ln -sf ../poetry/bin/poetry "$tools/bin/poetry"
    touch "$tools/poetry/done-1"
fi

# PDM does not work with hishel 2.
for client in pipenv==2026.14.2 'pdm==2.29.4 hishel==1.4.0'; do
    name=${client%%=*}
    [ ! -e "$tools/$name/done-1" ] || continue
    rm -rf "${tools:?}/$name"
    python3 -m venv "$tools/$name"
    # shellcheck disable=SC2086 # It is a list.
    "$tools/$name/bin/pip" install --quiet $client
    ln -sf "../$name/bin/$name" "$tools/bin/$name"
    touch "$tools/$name/done-1"
done
