# Comes before a page's commands, and does what its reader does with a second terminal.
set -eE -o pipefail
trap 'echo "the block at ${block:-the start} failed: $BASH_COMMAND"; cat "$OWN/log"' ERR
: >"$OWN/log"

# serve starts a broker in place of the last, and returns once it is ready.
serve() {
	if [ "$BASHPID" != $$ ]; then # the page has put it in the background itself
		exec amqd "$@"
	fi
	if [ -n "${broker:-}" ]; then
		kill "$broker"
		wait "$broker"
	fi
	: >"$OWN/log"
	"$(type -P amqd)" "$@" >>"$OWN/log" 2>&1 &
	broker=$!
	until grep -q 'the broker is ready' "$OWN/log"; do
		kill -0 "$broker"
		sleep 0.05
	done
	cat "$OWN/log"
}

amqd() {
	case ${1:-serve} in
	--help | --version) command amqd "$@" ;;
	serve | --*) serve "$@" ;;
	*) command amqd "$@" ;;
	esac
}

go() {
	if [ "$1 $2" = "run ./cmd/amqd" ]; then
		amqd "${@:3}"
	else
		(cd "$REPOSITORY" && command go "$@")
	fi
}

curl() { command curl --silent --show-error --fail-with-body "$@"; }

# The page has no network, and `make tools` has fetched what it needs.
mvn() { command mvn --offline "$@"; }
