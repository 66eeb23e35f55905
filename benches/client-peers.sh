# shellcheck shell=bash disable=SC2154 # benches/run sets the variables.
# Installs pypiserver, Verdaccio and uv for the row `clients`, and fetches two projects' real packages.

need_system node:nodejs npm:npm python3:python3 usr/share/doc/python3-venv:python3-venv

if [[ ! -e $tools/clients/ready ]]; then
    echo "Installing pypiserver, Verdaccio and their packages under $tools" >&2
    rm -rf "$tools/clients"
    mkdir -p "$tools/clients"/{verdaccio,project,tarballs}
    (
        cd "$tools/clients" || exit
        python3 -m venv python
        python/bin/pip install --quiet 'pypiserver[cache]==2.4.3' waitress==3.0.2 uv==0.13.15
        echo flask fastapi requests rich sqlalchemy pytest numpy pandas | tr ' ' '\n' >requirements.txt
        python/bin/pip download --quiet --only-binary :all: --requirement requirements.txt --dest wheels

        npm=(npm --no-audit --no-fund --ignore-scripts --loglevel=error)
        echo '{}' | tee verdaccio/package.json >project/package.json
        "${npm[@]}" --prefix verdaccio install verdaccio@6.8.0
        "${npm[@]}" --prefix project install --package-lock-only --omit-lockfile-registry-resolved express@4 eslint@9 react@18 lodash@4
        jq -r '.packages | to_entries[] | select(.key != "") | "\(.key | sub(".*node_modules/"; ""))@\(.value.version)"' project/package-lock.json |
            sort -u | xargs "${npm[@]}" pack --pack-destination tarballs >/dev/null
        touch ready
    ) >&2
fi
