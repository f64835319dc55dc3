# The chart's tests run the real helm. Without it, `go test` skips them, unless CI is set.

HELM_VERSION := 4.2.0
HELM_MODULE_VERSION := 4.2.1

unit race tools dist-check: .tools/bin/helm

# conda-forge's build takes seconds to fetch; building it from source takes minutes.
.tools/bin/helm:
	mkdir -p $(@D)
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/.tools/helm --override-channels --channel conda-forge \
			--no-deps kubernetes-helm=$(HELM_VERSION) && ln -sf ../helm/bin/helm $@; \
	else \
		GOBIN=$(CURDIR)/$(@D) go install helm.sh/helm/v4/cmd/helm@v$(HELM_MODULE_VERSION); \
	fi
