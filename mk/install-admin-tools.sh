#!/bin/sh
# Finds or installs Chromium, Prometheus and promtool, and prints them as shell assignments.
set -eu
cd "$(dirname "$0")/.."
. mk/apt.sh
PATH="$PWD/.tools/bin:$PATH"

find_chromium() {
	for name in "${AMQD_CHROMIUM:-}" chromium-headless-shell chromium chromium-browser google-chrome; do
		command -v "$name" && return
	done
	return 1
}

install() {
	command -v apt-get >/dev/null || {
		echo "Put Chromium, prometheus and promtool on the PATH, then run this again."
		exit 1
	}
	lock_apt
	as_root apt-get update
	find_chromium || as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends chromium-headless-shell
	for program in promtool prometheus; do
		command -v "$program" || unpack "$program"
	done
}

# Only the one file is unpacked: installing the package would start a Prometheus.
unpack() {
	package=prometheus
	if apt-cache show "$1" 2>/dev/null | grep -q '^Filename:'; then package=$1; fi
	mkdir -p .tools/bin
	(
		cd .tools
		apt-get download "$package"
		dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components=2 "./usr/bin/$1"
		rm "$package"_*.deb
	)
}

{ find_chromium && command -v promtool && command -v prometheus; } >/dev/null || (install) >&2
echo "AMQD_CHROMIUM='$(find_chromium)' AMQD_PROMTOOL='$(command -v promtool)' AMQD_PROMETHEUS='$(command -v prometheus)'"
