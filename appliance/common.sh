# shellcheck shell=sh
# What the scripts here share: errors and options.
PATH=$PATH:/usr/sbin:/sbin

# fail STATUS MESSAGE HINT
fail() {
	printf 'error: %s\nhint: %s\n' "$2" "$3" >&2
	exit "$1"
}

# value OPTION [VALUE ...]
value() {
	[ $# -ge 2 ] || fail 2 "$1 needs a value" "--help lists the options"
	printf '%s' "$2"
}

unknown() {
	fail 2 "there is no option $1" "--help lists the options"
}

# required OPTION VALUE
required() {
	[ -n "$2" ] || fail 2 "$1 is required" "--help lists the options"
}

# need PROGRAM:PACKAGE ...
need() {
	missing=
	for pair; do
		command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
	done
	[ -z "$missing" ] || fail 1 "some programs are not installed" "apt-get install$missing"
}
