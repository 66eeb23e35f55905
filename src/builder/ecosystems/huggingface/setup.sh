# shellcheck shell=sh
# Hugging Face: the endpoint, and none of the services that only the Hub itself has.
export HF_ENDPOINT="${SEALIFT_URL}hf" HF_HUB_DISABLE_XET=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 \
    HF_UPDATE_DOWNLOAD_COUNTS=0 DISABLE_SAFETENSORS_CONVERSION=1
case ${HF_HUB_OFFLINE:-${TRANSFORMERS_OFFLINE:-}} in
1 | [Oo][Nn] | [Yy][Ee][Ss] | [Tt][Rr][Uu][Ee])
    sealift_warn 'HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set: unset it, or models will not be fetched from this mirror'
    ;;
esac
