# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# CycloneDX's own validator.
need_system usr/bin/python3:python3
if [ ! -e "$tools/review/ready" ]; then
    "$tools/bin/uv" venv --quiet --clear --python /usr/bin/python3 "$tools/review"
    "$tools/bin/uv" pip install --quiet --compile-bytecode --python "$tools/review" \
        'cyclonedx-python-lib[json-validation]==11.12.0'
    touch "$tools/review/ready"
fi
