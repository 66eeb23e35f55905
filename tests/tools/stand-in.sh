# shellcheck shell=sh
# Poetry and the other clients come from their ecosystems' scripts.
need_system python3:python3 socat:socat wget:wget
