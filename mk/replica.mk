# The long checks and the benchmarks of replication. docs/long-tests.md explains them.

.PHONY: chaos chaos-early chaos-bridge chaos-model bench-takeover bench-group

FAULTS ?= 200
SEED ?= 1
CHAOS = JAVA_OPTS="-Dchaos.faults=$(FAULTS) -Dchaos.seed=$(SEED) $$JAVA_OPTS" interop/run ChaosTest

chaos: java build ## Kill, pause, wipe and partition a group under Java clients (10 to 15 minutes)
	$(CHAOS)

# The overlay makes a term answer for an entry as soon as it has proposed it.
chaos-early: FAULTS = 18
chaos-early: java ## Check that the chaos checker catches a build that confirms early
	mkdir -p bin
	sed 's/return t\.await(\(t\.core\.replicate.*\))$$/\1; return nil/' internal/replica/term.go > bin/early-term.txt
	! cmp -s internal/replica/term.go bin/early-term.txt
	echo '{"Replace": {"internal/replica/term.go": "bin/early-term.txt"}}' > bin/early.json
	go build -overlay bin/early.json -o bin/amqd-early ./cmd/amqd
	! AMQD=bin/amqd-early $(CHAOS) > bin/early.log 2>&1
	grep -m 3 -oE '[a-z-]+: message [0-9]+ (was confirmed and never arrived|came back after its consumption was committed)' bin/early.log

chaos-bridge: java build ## Kill the leaders of two bridged groups while messages cross
	TAGS=long interop/run BridgedGroupsTest

chaos-model: ## Cut the power and fail every disk step of a simulated group
	go test ./internal/replica -timeout 2h -run 'PowerCut|SeededFaults|AnyStep' -group.seeds $(or $(SEEDS),100) -group.stride $(or $(STRIDE),1)

bench-takeover: java build ## Time a Java client's outage when the leader dies, empty and with DEPTH messages (needs 5 GB of disk)
	TAGS=long JAVA_OPTS="$(if $(DEPTH),-Dtakeover.depth=$(DEPTH)) $(if $(RUNS),-Dtakeover.kills=$(RUNS)) $$JAVA_OPTS" interop/run TakeoverTimeTest

bench-group: bench-binaries $(BENCH_JAVA) ## Compare the persistent rate of three nodes with one Classic's
	$(BENCH) group $(call bench_flags,RUNS:runs WARMUP:warmup DURATION:duration)
