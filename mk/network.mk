# The long tests of networks of brokers. docs/long-tests.md explains them.

.PHONY: network-matrix network-faults

CLASSICS ?= classic classic5
FAULT_SEEDS ?= 200

network-matrix: build java ## Run pairs, chains and meshes of amqd with Classic 6.x and 5.x
	for classic in $(CLASSICS); do BROKER=$$classic TAGS=long interop/run MixedNetworkTest || exit; done

network-faults: ## Cut links and crash brokers while a consumer hops between three
	go test -timeout 0 -run LinksAndBrokersFail ./internal/network -fault.seeds $(FAULT_SEEDS)
