# `make test` runs every check, and installs the tools that it lacks.
# Further targets live in mk/*.mk.

.DEFAULT_GOAL := build
.PHONY: build test vet lint unit interop crash classic classic5 java

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)

# interop and crash: BROKER is amqd, classic or classic5; TESTS is a Surefire pattern.
BROKER ?= amqd
CLIENTS ?= 6 5 oldest
TESTS ?=
ROUNDS ?= 200

MVN := MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC $$MAVEN_OPTS" mvn --batch-mode --no-transfer-progress
comma := ,
modules = $(subst $() ,$(comma),$(addprefix clients/,$(1)))
broker_target = $(if $(filter amqd,$(BROKER)),build,$(BROKER))

build:
	go build -o bin/amqd ./cmd/amqd

test: vet lint unit interop

vet:
	go vet ./...

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run --allow-parallel-runners ./...

unit:
	go test -race ./...

# The clients run side by side against amqd, and in turn against Classic, whose JVMs are heavy.
interop: java $(broker_target)
	$(MVN) -f interop --fail-at-end --threads $(if $(filter amqd,$(BROKER)),3,1) -pl $(call modules,$(CLIENTS)) \
		-Dbroker=$(BROKER) $(if $(TESTS),-Dtest='$(TESTS)') test

crash: java $(broker_target)
	$(MVN) -f interop -pl clients/6 -Dbroker=$(BROKER) -Dtest=CrashTest -Dcrash.rounds=$(ROUNDS) test

classic: java
	$(MVN) --quiet -f interop/classic compile

classic5: java
	$(MVN) --quiet -f interop/classic -Pclassic5 compile

java:
	@interop/install-java.sh

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv .tools/golangci-lint $@

include $(wildcard mk/*.mk)
