# shellcheck shell=sh disable=SC2154 # tests/host.sh sets `tools`.
# The Hub's client, transformers without torch, and the config and tokenizer of one real model.
need_system usr/bin/python3:python3
if [ ! -e "$tools/huggingface/ready" ]; then
    "$tools/bin/uv" venv --quiet --clear --python /usr/bin/python3 "$tools/huggingface/venv"
    "$tools/bin/uv" pip install --quiet --compile-bytecode --python "$tools/huggingface/venv" \
        huggingface_hub==2.8.0 transformers==5.27.1
    HF_HUB_DISABLE_TELEMETRY=1 "$tools/huggingface/venv/bin/hf" download --quiet --cache-dir "$tools/huggingface/cache" \
        sentence-transformers/all-MiniLM-L6-v2 \
        config.json special_tokens_map.json tokenizer.json tokenizer_config.json vocab.txt >/dev/null
    chmod -R a+rX "$tools/huggingface/cache"
    touch "$tools/huggingface/ready"
fi
