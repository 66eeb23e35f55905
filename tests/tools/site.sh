# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# What checks the files for a site: Prometheus's, an image's, Kubernetes's and a workflow's.
need_system readelf:binutils skopeo:skopeo systemd-socket-activate:systemd umoci:umoci usr/bin/python3:python3
if [ ! -e "$tools/site/ready" ]; then
    rm -rf "$tools/site"
    mkdir -p "$tools/site/debian"
    # It is only unpacked, since installing it would start the service. Later releases of Debian have a package for promtool.
    (cd "$tools/site/debian" && { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; } && dpkg-deb -x ./*.deb .) >&2
    mv "$tools/site/debian/usr/bin/promtool" "$tools/bin/"
    rm -r "$tools/site/debian"
    micromamba create --quiet --yes --prefix "$tools/site/conda" --override-channels --channel conda-forge actionlint=1.7.12 >&2
    "$tools/bin/uv" venv --quiet --python /usr/bin/python3 "$tools/site/python"
    "$tools/bin/uv" pip install --quiet --python "$tools/site/python" kubernetes-validate==1.37.0
    ln -sf ../site/conda/bin/actionlint ../site/python/bin/kubernetes-validate "$tools/bin/"
    touch "$tools/site/ready"
fi
depot=$(appliance/static-depot --debug)
cmp -s "$depot" "$tools/static-depot" || cp --remove-destination "$depot" "$tools/static-depot"
