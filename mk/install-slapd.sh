#!/bin/sh
# Unpacks Debian's OpenLDAP server into .tools/slapd, for interop/slapd. Installing the package would start one.
set -eu
cd "$(dirname "$0")/.."
. mk/apt.sh
[ -x .tools/slapd/usr/sbin/slapd ] && exit

command -v apt-get >/dev/null || {
	echo "The tests of LDAP need Debian's slapd, and this machine has no apt-get, so \`make unit\` leaves them out, and \`make test\` fails." >&2
	exit
}
lock_apt
[ -x .tools/slapd/usr/sbin/slapd ] && exit # another run had the lock
as_root apt-get update # old lists name files that the mirrors have dropped
libraries=$(LC_ALL=C apt-cache depends slapd | sed -n 's/^  Depends: \(lib.*\)/\1/p' | grep -v perl)
# shellcheck disable=SC2086 # several words
as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends openssl $libraries
mkdir -p .tools
work=$(mktemp -d .tools/slapd.XXXXXX)
trap 'rm -rf "$work"' EXIT
(cd "$work" && apt-get download slapd && dpkg-deb --extract slapd_*.deb slapd)
mv "$work/slapd" .tools
