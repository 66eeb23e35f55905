# shellcheck shell=sh
# uv is a client, a solver, and the installer of other tools.
need_system python3:python3 usr/share/doc/python3-venv:python3-venv
# shellcheck disable=SC2154 # tests/host.sh sets `tools`.
if [ ! -e "$tools/bin/uv" ]; then
    python3 -m venv --clear "$tools/uv-venv"
    "$tools/uv-venv/bin/pip" install --quiet uv==0.13.15
    ln -sf ../uv-venv/bin/uv "$tools/bin/uv"
fi
