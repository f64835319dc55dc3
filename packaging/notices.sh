#!/bin/sh
# Prints the licences and notices of all that is linked into amqd, on any system. Most must go with a binary.
set -eu
export LC_ALL=C

# Modules keep further licences beside code that they have taken from elsewhere.
section() {
	files=$(find "$2" -maxdepth "$3" -type f \( -ipath '*/licenses/*' -o -iname 'licen[cs]e*' -o -iname 'copying*' \
		-o -iname 'notice*' -o -name PATENTS \) ! -name '*.go' ! -path '*/testdata/*' | sort)
	if [ -z "$files" ]; then
		echo "$0: found no licence of $1 in $2" >&2
		exit 1
	fi
	echo "$files" | while read -r file; do
		printf '\n======== %s: %s\n\n' "$1" "${file#"$2"/}"
		cat "$file"
	done
}

modules=$(for os in linux darwin windows; do
	CGO_ENABLED=0 GOOS=$os go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/amqd || exit
done)

cat <<END
amqd includes the Go standard library and the Go modules below, unchanged. Each keeps its own licence.
"go mod download MODULE@VERSION" fetches the source of any of them, those under the Mozilla Public License included.
END
section "$(go env GOVERSION)" "$(go env GOROOT)" 1
echo "$modules" | sort -u | while read -r module dir; do
	section "$module" "$dir" 5
done
