# The Go client against the brokers that it is not written for. docs/compatibility-tests.md describes it.

.PHONY: client-classic

client-classic: java ## Run the Go client's tests, failover included, against Classic 6.x and 5.x
	for classic in classic classic5; do BROKER=$$classic go test -count=1 -run '^TestBroker' ./openwire/client || exit; done
