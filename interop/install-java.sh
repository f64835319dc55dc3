#!/bin/sh
# Installs a JDK (17 or later) and Maven with the system's package manager, unless both are there.
set -eu
. "$(dirname "$0")/../mk/apt.sh"

ready() {
	major=$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p')
	[ "${major:-0}" -ge 17 ] && command -v mvn >/dev/null
}

ready && exit 0

echo "Installing a JDK and Maven for the tests with the Java clients." >&2
if command -v apt-get >/dev/null; then
	lock_apt
	as_root apt-get update
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends default-jdk-headless maven
elif command -v dnf >/dev/null; then
	as_root dnf install -y java-devel maven
elif command -v brew >/dev/null; then
	brew install openjdk maven
fi

ready || {
	echo "Put a JDK (17 or later) and Maven on the PATH, then run this again." >&2
	exit 1
}
