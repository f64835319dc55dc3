# Spring Boot, pooled-jms, Camel, Narayana and activemq-ra against BROKER. Too heavy for `make test`.

.PHONY: frameworks slow-applications

frameworks: java $(broker_binary)
	CLIENT=frameworks BROKER=$(BROKER) TAGS='!long' interop/run $(TESTS)

slow-applications: MINUTES ?= 10
slow-applications: java build ## Check the slow-consumer verdicts on real applications, or on those that match ONLY (10 minutes)
	CLIENT=frameworks JAVA_OPTS="-Dapplications.minutes=$(MINUTES) -Dapplications.seed=$(SEED) -Dapplications.only=$(ONLY) $$JAVA_OPTS" \
		interop/run SlowApplicationsTest
