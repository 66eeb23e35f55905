# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
need_system zip:zip
if [ ! -x "$tools/bin/go" ]; then
    command -v micromamba >/dev/null || { echo "The Go tests get Go from conda-forge: put micromamba on PATH." >&2; exit 1; }
    micromamba create -q -y -p "$tools/go" -c conda-forge --no-deps go=1.26.3 >&2
    ln -sf ../go/bin/go "$tools/bin/go"
fi
