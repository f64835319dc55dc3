# `make test` runs every check, and installs the tools that it lacks.
# Further targets live in mk/*.mk, which may add prerequisites to `test` and to `tools`.

.DEFAULT_GOAL := build
.PHONY: build test tools lint linter cross unit race race-build interop crash java

# interop and crash: BROKER is amqd, classic or classic5. interop/run explains TESTS and TAGS.
BROKER ?= amqd
CLIENTS ?= 6 5 oldest
TESTS ?=
TAGS ?=
ROUNDS ?= 200

# Releases have no cgo, and Pebble manages its memory differently with it. So all is built and tested without.
export CGO_ENABLED := 0
# Only the race detector needs cgo. The tag spares it a minute's compiling of Pebble's zstd, which the store does not use.
with_race = CGO_ENABLED=1 go $1 -race -tags pebblegozstd

# The older clients run the tests tagged "core", unless FULL=1 or TESTS asks for more. Those tagged "long" need TAGS=long.
tags_of = $(or $(TAGS),$(if $(or $(FULL),$(TESTS),$(filter 6,$1)),!long,core))
broker_binary := $(if $(filter amqd,$(BROKER)),build)

build:
	go build -o bin/amqd ./cmd/amqd

# With CI set, a test fails where it would be skipped for want of slapd or helm.
test: export CI := true
test: lint cross unit race interop

# All that the checks download, and the Java that they compile.
tools: linter java
	$(foreach client,$(CLIENTS),CLIENT=$(client) TAGS='$(call tags_of,$(client))' interop/run --compile &&) true

lint: linter
	PATH="$(CURDIR)/.tools/bin:$$PATH" golangci-lint run --allow-parallel-runners ./...

# The tests run on Linux, so nothing else compiles the files for other systems.
cross:
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/amqd
	GOOS=windows GOARCH=amd64 go build -o /dev/null ./cmd/amqd

# The linter includes go vet, which go test would repeat.
unit:
	go test -vet=off ./...

# The race detector also switches on Pebble's own checks, which make the tests with large bodies slow.
race:
	$(call with_race,test) -vet=off -timeout 30m ./...

race-build:
	$(call with_race,build) ./...

interop: $(addprefix interop-,$(CLIENTS))

interop-6 interop-5 interop-oldest: interop-%: java $(broker_binary)
	CLIENT=$* BROKER=$(BROKER) TAGS='$(call tags_of,$*)' interop/run $(TESTS)

crash: java $(broker_binary)
	BROKER=$(BROKER) JAVA_OPTS="-Dinterop.rounds=$(ROUNDS) $$JAVA_OPTS" interop/run '*CrashTest'

linter:
	@mk/install-linter.sh

java:
	@interop/install-java.sh

include $(wildcard mk/*.mk)
