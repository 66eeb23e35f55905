# shellcheck shell=sh
unset -f sealift_warn sealift_write sealift_block
