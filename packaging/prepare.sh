#!/bin/sh
# Writes the generated files of the archives and the .deb into a directory.
set -eu

out=$1
if ! echo "$VERSION" | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?'; then
	echo "VERSION is \"$VERSION\"; give one such as v1.2.0 or v1.2.0-rc.1" >&2
	exit 1
fi
mkdir -p "$out"

packaging/notices.sh >"$out/THIRD-PARTY.txt"
gzip -9n <packaging/deb/amqd.1 >"$out/amqd.1.gz"
# With the flags of the release, so that nothing is compiled twice.
for shell in bash fish; do
	CGO_ENABLED=0 go run -trimpath ./cmd/amqd completion $shell >"$out/completion.$shell"
done
gzip -9n >"$out/changelog.gz" <<END
amqd ($(echo "${VERSION#v}" | tr - '~')) unstable; urgency=medium

  * Built from commit $(git rev-parse HEAD).

 -- $MAINTAINER  $(git log -1 --format=%cD)
END
