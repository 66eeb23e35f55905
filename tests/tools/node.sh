# shellcheck shell=sh
need_system node:nodejs npm:npm
