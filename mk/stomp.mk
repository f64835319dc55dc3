# The real STOMP clients that interop's StompTest drives, and STOMP's long checks.

.PHONY: stomp-clients fuzz-stomp

tools interop-6 interop-5 interop-oldest: stomp-clients

stomp-clients:
	@interop/stomp/install.sh

fuzz-stomp: FUZZTIME ?= 1m
fuzz-stomp: ## Fuzz the frame reader, the frame builder and the map parser
	go test -run '^$$' -fuzz FuzzReader -fuzztime $(FUZZTIME) ./internal/protocol/stomp/frame
	go test -run '^$$' -fuzz FuzzBuilder -fuzztime $(FUZZTIME) ./internal/protocol/stomp/frame
	go test -run '^$$' -fuzz FuzzParseMap -fuzztime $(FUZZTIME) ./internal/protocol/stomp/xstream
