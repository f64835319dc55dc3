#!/bin/sh
# Installs golangci-lint in .tools/bin, unless a version 2 is there or on the PATH.
set -eu

version=2.12.2
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$tools/bin:$PATH

# Some builds state no version, but only version 2 has this command.
ready() {
	golangci-lint --help 2>/dev/null | grep -q '^ *formatters '
}

ready && exit 0

echo "Installing golangci-lint $version in $tools." >&2
# conda-forge's build takes seconds to fetch; building it from source takes minutes.
if command -v micromamba >/dev/null &&
	micromamba create --quiet --yes --prefix "$tools/conda" --override-channels --channel conda-forge \
		--no-deps "golangci-lint=$version"; then
	mkdir -p "$tools/bin"
	ln -sf ../conda/bin/golangci-lint "$tools/bin"
	ready && exit 0
	rm "$tools/bin/golangci-lint"
fi
GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
