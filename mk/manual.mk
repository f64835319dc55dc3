.PHONY: manual manual-tools

test: manual
tools: manual-tools

manual: build manual-tools ## Run the commands of the README and the manual, and compile their Go
	AMQD_BINARY=$(CURDIR)/bin/amqd go test -vet=off -count=1 ./internal/manual

manual-tools: java mqtt-clients
	@mk/install-manual-tools.sh
