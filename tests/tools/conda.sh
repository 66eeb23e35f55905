# shellcheck shell=sh
need_system bzip2:bzip2
if ! command -v micromamba >/dev/null; then
    echo "The conda tests need micromamba on PATH. Install it as the mamba project describes, then run this again." >&2
    exit 1
fi
# shellcheck disable=SC2154 # tests/host.sh sets `tools`.
if [ ! -e "$tools/bin/pixi" ]; then
    rm -rf "$tools/conda"
    # The downloads stay in conda/pkgs, where the tests find jq and what it needs.
    for spec in jq=1.8.2 pixi=0.69.0; do
        CONDA_PKGS_DIRS=$tools/conda/pkgs micromamba create --quiet --yes --root-prefix "$tools/conda" \
            --name "${spec%=*}" --override-channels --channel conda-forge "$spec" >&2
    done
    ln -sf ../conda/envs/pixi/bin/pixi "$tools/bin/pixi"
fi
if [ ! -e "$tools/bin/conda" ]; then
    rm -rf "$tools/conda-itself"
    micromamba create --quiet --yes --prefix "$tools/conda-itself" --override-channels --channel conda-forge conda=26.7.3 >&2
    ln -sf ../conda-itself/bin/conda "$tools/bin/conda"
fi
