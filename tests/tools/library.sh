# shellcheck shell=sh disable=SC2154 # tests/host.sh sets $tools.
need_system gpg:gpg usr/bin/dpkg-source:dpkg-dev

# A dozen real packages in several versions, of which the older need older ones of the others.
if [ ! -e "$tools/library-packages/done-1" ]; then
    rm -rf "$tools/library-packages"
    for round in \
        'flask==3.1.0 werkzeug==3.1.3 jinja2==3.1.5 markupsafe==3.0.2 itsdangerous==2.2.0 click==8.1.8 blinker==1.9.0
            requests==2.32.3 urllib3==2.3.0 idna==3.10 certifi==2024.12.14 charset-normalizer==3.4.1' \
        'flask==2.2.1 werkzeug==2.2.3 jinja2==3.0.3 markupsafe==2.1.5 itsdangerous==2.1.2 click==8.0.4 blinker==1.6.2
            requests==2.28.1 urllib3==2.0.7 idna==3.4 certifi==2023.7.22 charset-normalizer==3.0.1' \
        'flask==1.1.4 requests==2.24.0 urllib3==1.26.20 charset-normalizer==2.1.1'; do
        # shellcheck disable=SC2086 # It is a list.
        "$tools/pypi-clients/bin/pip" download --quiet --no-deps --only-binary :all: --dest "$tools/library-packages/files" $round
    done
    touch "$tools/library-packages/done-1"
fi
