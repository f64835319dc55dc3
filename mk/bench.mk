# Benchmarks of real broker processes. docs/benchmarks.md and docs/long-tests.md explain the variables.

.PHONY: bench bench-quick bench-scale bench-depth bench-churn soak-churn bench-binaries

BENCH_JAVA := interop/bench/load/target/classpath
BENCH_JAVA_SOURCES := $(wildcard interop/bench/pom.xml interop/bench/*/pom.xml interop/bench/*/src/main/java/amqd/bench/*.java)
BENCH_NATS := bin/nats/nats-server bin/nats/load

# $(call bench_flags,VARIABLE:flag ...) passes each variable that is set as its flag.
bench_flag = $(if $($(word 1,$1)),--$(word 2,$1)='$($(word 1,$1))')
bench_flags = $(strip $(foreach pair,$1,$(call bench_flag,$(subst :, ,$(pair)))))

BENCH = bin/bench --amqd=bin/bench-amqd $(call bench_flags,OUT:out AMQD_ARGS:amqd-args)
BENCH_COMPARE = $(BENCH) compare $(call bench_flags,BROKERS:brokers WORKLOADS:workloads CLIENTS:clients RUNS:runs \
	WARMUP:warmup DURATION:duration PATIENCE:patience DEPTH:depth CROWD:crowd BRIDGED:bridged FRESH:fresh PROFILE:profile)

# Or it would take the default that CLIENTS has for `make interop`.
bench: CLIENTS = java,loadtest
bench: bench-binaries $(BENCH_JAVA) $(BENCH_NATS) ## Compare amqd with Classic, Artemis and nats-server (about 25 minutes)
	$(BENCH_COMPARE)

bench-quick: BROKERS = amqd
bench-quick: CLIENTS = loadtest
bench-quick: RUNS = 1
bench-quick: bench-binaries $(if $(findstring java,$(CLIENTS)),$(BENCH_JAVA)) $(if $(findstring nats,$(BROKERS)),$(BENCH_NATS)) ## Run each workload once, on amqd alone
	$(BENCH_COMPARE)

bench-scale: bench-binaries ## Measure amqd's costs at ten times the size
	$(BENCH) scale $(call bench_flags,PARTS:parts CONNECTIONS:connections DEVICES:devices QUEUES:queues SUBSCRIBERS:subscribers \
		MESSAGES:messages BODIES:bodies DURATION:duration)

bench-depth: bench-binaries ## Measure amqd with millions of messages queued (needs 30 GB of disk)
	$(BENCH) depth $(call bench_flags,PARTS:parts DEPTHS:depths FLOW:flow DURATION:duration SETTLE:settle)

# The time spans several collections of the larger heap.
bench-churn: ## Time a consumer's add and remove beside 100 others, and beside a million
	go test -run '^$$' -bench ConsumerChurn -benchtime 15s ./advisory
	go test -run '^$$' -bench ChurnUnderSlowRate ./advisory

.PHONY: bench-history
bench-history: ## Measure what history costs the persistent rate, and a lookup among a million past messages
	go test -timeout 0 -run '^$$' -bench HistoryCost -benchtime $(or $(RUNS),5)x ./internal/e2e
	go test -timeout 0 -run '^$$' -bench HistoryLookup -benchtime 100x ./internal/e2e
	$(MAKE) bench BROKERS=amqd WORKLOADS=persistent
	$(MAKE) bench BROKERS=amqd WORKLOADS=persistent AMQD_ARGS=--config=$(CURDIR)/internal/bench/history.yaml

soak-churn: bench-binaries ## Check that CPU and memory stay level over ten minutes of AMQ-4853's workload
	$(BENCH) soak-churn $(call bench_flags,DURATION:duration BRIDGED:bridged)

bench-binaries:
	go build -o bin/bench-amqd $(if $(filter 1 true yes,$(PROFILE)),./internal/bench/profiled,./cmd/amqd)
	go build -o bin/bench ./internal/bench

bin/nats/nats-server: interop/bench/nats/go.mod
	go build -C interop/bench/nats -o $(CURDIR)/$@ github.com/nats-io/nats-server/v2

bin/nats/load: $(wildcard interop/bench/nats/*)
	go build -C interop/bench/nats -o $(CURDIR)/$@ .

$(BENCH_JAVA): $(BENCH_JAVA_SOURCES)
	mvn --batch-mode --quiet --file interop/bench/pom.xml compile
	touch $@
