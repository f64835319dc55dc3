#!/usr/bin/env bash
# Installs what the manual's commands use: the tutorial's jars, curl and jq.
set -euo pipefail
cd "$(dirname "$0")/.."
. mk/apt.sh

if ! command -v curl >/dev/null || ! command -v jq >/dev/null; then
	lock_apt
	as_root apt-get update -qq
	as_root apt-get install -y -qq curl jq
fi

# This leaves the jars in Maven's own store, where the test finds them without a network.
copy=$(mktemp -d)
trap 'rm -r "$copy"' EXIT
cp examples/java/pom.xml "$copy"
MAVEN_OPTS="-XX:TieredStopAtLevel=1 -Djansi.noreset=true" mvn --batch-mode --quiet --file "$copy/pom.xml"
