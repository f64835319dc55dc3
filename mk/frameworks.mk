# Spring Boot, pooled-jms, Camel, Narayana and activemq-ra against BROKER. Too heavy for `make test`.

.PHONY: frameworks

frameworks: java $(broker_binary)
	CLIENT=frameworks BROKER=$(BROKER) interop/run $(TESTS)
