# shellcheck shell=sh
# A reader of man pages, and a terminal.
need_system groff:groff-base script:bsdutils
