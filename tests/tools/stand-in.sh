# shellcheck shell=sh
need_system python3:python3 socat:socat wget:wget
