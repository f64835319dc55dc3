# shellcheck shell=bash
# What the checks share.
set -euo pipefail

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# expect WHAT GOT WANT
expect() {
	[ "$2" = "$3" ] || fail "$1: got \"$2\", want \"$3\""
	echo "ok: $1"
}

eventually() {
	for _ in $(seq 300); do
		"$@" >/tmp/attempt 2>&1 && return
		sleep 0.2
	done
	fail "$*: $(cat /tmp/attempt)"
}

send_orders() {
	amqd send orders 'for Europe' -p region=eu "$@" >/dev/null
	amqd send orders 'for America' -p region=us "$@" >/dev/null
}

# finds_order WHEN [FLAG...]
finds_order() {
	expect "browse --selector finds the message $1" \
		"$(amqd browse orders --selector "region = 'eu'" "${@:2}" | sed -n 's/^  | //p')" 'for Europe'
}

# stop PID
stop() {
	kill "$1"
	wait "$1" || fail "the broker stopped with exit code $?"
}
