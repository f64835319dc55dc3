# The checks of the HTTP port that need other programs. Without their variables, `go test` skips them.

.PHONY: admin admin-tools telegraf screenshot bench-scrape

ADMIN_TEST = eval "$$(mk/install-admin-tools.sh)" && export AMQD_CHROMIUM="$${AMQD_CHROMIUM:?}" AMQD_PROMTOOL="$${AMQD_PROMTOOL:?}" AMQD_PROMETHEUS="$${AMQD_PROMETHEUS:?}" && go test -count=1
TELEGRAF := github.com/influxdata/telegraf
TELEGRAF_VERSION := v1.37.2

test: admin
tools: admin-tools

admin: java ## Test the console in Chromium, and the metrics, alerts and dashboard with Prometheus
	AMQD_CLIENT_JARS="$$(interop/classpath client-6)" && export AMQD_CLIENT_JARS && $(ADMIN_TEST) -v -run 'TestConsole(From|With)|TestProm(tool|etheus)' ./internal/admin

admin-tools:
	@mk/install-admin-tools.sh >/dev/null

telegraf: .tools/bin/telegraf ## Gather from amqd with a real Telegraf (its first build takes minutes)
	AMQD_TELEGRAF=$(CURDIR)/$< \
	AMQD_TELEGRAF_EXAMPLE="$$(go env GOMODCACHE)/$(TELEGRAF)@$(TELEGRAF_VERSION)/plugins/inputs/jolokia2_agent/examples/activemq.conf" \
	go test -count=1 -v -run TestTelegraf ./internal/admin

.tools/bin/telegraf:
	GOBIN=$(CURDIR)/.tools/bin go install -tags custom,inputs.activemq,inputs.jolokia2_agent,serializers.influx $(TELEGRAF)/cmd/telegraf@$(TELEGRAF_VERSION)

screenshot: ## Photograph every page of the console into bin/screenshots, and renew docs/console.png
	export AMQD_SCREENSHOTS=$(CURDIR)/bin/screenshots && $(ADMIN_TEST) -run TestConsoleScreenshots ./internal/admin
	cp bin/screenshots/queue-1280-light.png docs/console.png

bench-scrape: ## Measure scrapes of 10,000 queues, and what they cost messaging
	go test -run '^$$' -bench . -benchtime 9x ./internal/admin
