# Release files, and the guards of the two promises. docs/releasing.md and CONTRIBUTING.md explain them.

.PHONY: dist dist-check

GORELEASER_VERSION := 2.11.2
GORELEASER ?= .tools/bin/goreleaser

dist: VERSION ?= $(shell packaging/version.sh)
dist: MAINTAINER ?= $(shell git log -1 --format='%an <%ae>')
dist: $(filter .tools/%,$(GORELEASER)) ## Build the archives, the .deb files and their checksums in dist/
	VERSION="$(VERSION)" MAINTAINER="$(MAINTAINER)" $(GORELEASER) release --snapshot --clean --parallelism 1 --timeout 2h

dist-check: ## As root, after make dist: install and use amqd in each way, on a throwaway overlay of this machine
	packaging/check/run

# conda-forge's build takes seconds to fetch; building it from source takes many minutes.
.tools/bin/goreleaser:
	mkdir -p $(@D)
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/.tools/goreleaser --override-channels --channel conda-forge \
			--no-deps goreleaser=$(GORELEASER_VERSION) && ln -sf ../goreleaser/bin/goreleaser $@; \
	else \
		GOBIN=$(CURDIR)/$(@D) go install github.com/goreleaser/goreleaser/v2@v$(GORELEASER_VERSION); \
	fi

.PHONY: surface fixture

surface: ## Record what has been added to the Go API, commands, settings, routes and metrics
	go test -count=1 -run TestSurface ./internal/compat ./internal/cli -record

fixture: ## Store this build's data, which every later one must open, as in: make fixture NAME=v1.2.0
	go test -count=1 -run TestStoredData ./internal/compat -fixture "$(or $(NAME),$(error give it a NAME, such as the release's))"
	go test -count=1 -run TestFixtures ./internal/store
