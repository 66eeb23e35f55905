# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# A browser for the channel's page, readers for man pages and completions, and CycloneDX's own validator.
need_system chromium:chromium chromedriver:chromium-driver groff:groff-base script:bsdutils usr/bin/python3:python3
if [ ! -e "$tools/review/ready" ]; then
    "$tools/bin/uv" venv --quiet --clear --python /usr/bin/python3 "$tools/review"
    "$tools/bin/uv" pip install --quiet --compile-bytecode --python "$tools/review" \
        'cyclonedx-python-lib[json-validation]==11.12.0'
    touch "$tools/review/ready"
fi
# The page is measured as it is laid out, which takes a font.
need_system usr/share/fonts/truetype/dejavu/DejaVuSans.ttf:fonts-dejavu-core
