#!/bin/sh
# Prints the version of this checkout: its tag, as v1.2.0, or the last tag and the commits since, as v1.2.0+7.g1a2b3c4.
# Debian sorts the second after the first, which it would not do with git's own form.
set -eu

described=$(git describe --tags --match 'v[0-9]*' 2>/dev/null) ||
	described=v0.0.0-$(git rev-list --count HEAD)-g$(git rev-parse --short HEAD)
version=$(echo "$described" | sed -E 's/-([0-9]+)-(g[0-9a-f]+)$/+\1.\2/')
if ! git diff --quiet HEAD; then
	case $version in
	*+*) version=$version.dirty ;;
	*) version=$version+dirty ;;
	esac
fi
echo "$version"
