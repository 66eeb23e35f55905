# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# Image clients and a real registry. The two servers are unpacked, since installing them would start services.
need_system skopeo:skopeo
if [ ! -e "$tools/oci/ready" ]; then
    mkdir -p "$tools/oci"
    cd "$tools/oci" || exit
    apt-get -qq download containerd docker-registry 2>download.log || {
        cat download.log >&2
        echo "Could not download containerd and docker-registry. As root, run: apt-get update" >&2
        exit 1
    }
    for package in ./*.deb; do
        dpkg-deb -x "$package" root
    done
    for program in containerd ctr docker-registry; do
        mv "root/usr/bin/$program" "$tools/bin/"
    done
    rm -r root ./*.deb
    touch ready
fi
