# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
if [ ! -x "$tools/bin/deno" ]; then
    command -v micromamba >/dev/null || { echo "The npm tests get deno from conda-forge: put micromamba on PATH." >&2; exit 1; }
    rm -rf "$tools/deno"
    micromamba create --quiet --yes --prefix "$tools/deno" --override-channels --channel conda-forge deno=2.8.0 >&2
    ln -sf ../deno/bin/deno "$tools/bin/deno"
fi
