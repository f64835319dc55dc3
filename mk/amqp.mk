# The real AMQP client that Maven does not fetch, and AMQP's long checks.

.PHONY: proton fuzz-amqp

tools interop-6: proton

proton: ## Install Qpid Proton for the system's Python, for the tests
	@/usr/bin/python3 -c 'import proton' 2>/dev/null || { . mk/apt.sh && lock_apt && as_root apt-get update && \
		as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends python3-qpid-proton; }

fuzz-amqp: FUZZTIME ?= 1m
fuzz-amqp: ## Fuzz AMQP's values, its messages and a whole connection
	go test -run '^$$' -fuzz FuzzCut -fuzztime $(FUZZTIME) ./internal/protocol/amqp/wire
	go test -run '^$$' -fuzz FuzzRoundTrip -fuzzminimizetime 0 -fuzztime $(FUZZTIME) ./internal/protocol/amqp/mapping
	go test -run '^$$' -fuzz FuzzTrailer -fuzzminimizetime 0 -fuzztime $(FUZZTIME) ./internal/protocol/amqp/mapping
	go test -run '^$$' -fuzz FuzzConnection -fuzztime $(FUZZTIME) ./internal/protocol/amqp
