#!/bin/sh
# Installs the console's linter and type checker in .tools/console, and first Node.js if it is missing.
set -eu
. "$(dirname "$0")/apt.sh"

packages="@biomejs/biome@2.6.9 typescript@5.9.3 openapi-typescript@7.13.0"
home=$(cd "$(dirname "$0")/.." && pwd)/.tools/console

[ "$(cat "$home/versions" 2>/dev/null)" = "$packages" ] && exit 0

echo "Installing the console's linter and type checker in $home." >&2
if command -v apt-get >/dev/null; then
	(
		lock_apt # another script may be installing Node.js
		command -v npm >/dev/null && exit
		as_root apt-get update
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends nodejs npm
	)
fi
command -v npm >/dev/null || {
	echo "Put Node.js (18 or later, with npm) on the PATH, then run this again." >&2
	exit 1
}

rm -rf "$home"
mkdir -p "$home"
# shellcheck disable=SC2086 # it holds several words
npm install --loglevel=error --no-audit --no-fund --no-package-lock --ignore-scripts --prefix "$home" $packages
echo "$packages" >"$home/versions"
