# The store's long tests and its benchmarks. docs/long-tests.md explains them.

.PHONY: crash-model damage-sweep bench-store

SEEDS ?= 10
PLACES ?= 200
STORE_DEPTH ?= 1000000

crash-model: ## Cut the power and fail the disk at every step of seeded workloads
	go test -timeout 0 -run 'AtEveryStep|MatchesTheModel|BetweenTheSectors' ./internal/store ./broker -crash.stride 1 -crash.seeds $(SEEDS)

damage-sweep: ## Flip a bit in, cut and delete each file of a stopped and of a killed store, at many places
	go test -timeout 0 -run 'DamageToAnyFile|InterruptedAcceptLoss' ./internal/store -damage.places $(PLACES)

bench-store: ## Measure the store alone: CPU for a message, memory, restart and disk use
	go test -timeout 0 -run '^$$' -bench . ./internal/store -store.depth $(STORE_DEPTH)

.PHONY: full-size
full-size: ## Run the tests of 20,000 jobs and of a million temporary queues at those sizes
	go test -timeout 0 -run 'JobsFire|TemporaryQueuesLeave' ./broker -jobs 20000 -temporaries 1000000
