# The real MQTT clients that Maven does not fetch, and MQTT's long check.

.PHONY: mqtt-clients fuzz-mqtt

tools interop-6 crash: mqtt-clients

mqtt-clients: ## Install mosquitto's clients, and Paho for the system's Python, for the tests
	@{ command -v mosquitto_sub && /usr/bin/python3 -c 'import paho.mqtt'; } >/dev/null 2>&1 || { . mk/apt.sh && lock_apt && as_root apt-get update && \
		as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends mosquitto-clients python3-paho-mqtt; }

fuzz-mqtt: FUZZTIME ?= 1m
fuzz-mqtt: ## Fuzz MQTT's packet reader
	go test -run '^$$' -fuzz FuzzReader -fuzztime $(FUZZTIME) ./internal/protocol/mqtt/packet
