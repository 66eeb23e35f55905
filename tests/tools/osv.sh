# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
need_system zip:zip
if [ ! -e "$tools/bin/osv-scanner" ]; then
    rm -rf "$tools/osv"
    micromamba create --quiet --yes --prefix "$tools/osv" --override-channels --channel conda-forge osv-scanner=2.2.2 >&2
    ln -sf ../osv/bin/osv-scanner "$tools/bin/osv-scanner"
fi
