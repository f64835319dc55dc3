# Checks Jolokia with programs that each need a JVM. Too heavy for `make test`. docs/compatibility-tests.md describes them.

.PHONY: jolokia jolokia-classic jolokia-tools

JOLOKIA_TEST = AMQD_JOLOKIA_JARS="$$(interop/classpath jolokia)" && export AMQD_JOLOKIA_JARS && go test -count=1 -v

jolokia: jolokia-classic jolokia-tools

jolokia-classic: java ## Compare amqd's MBeans with a real Classic's, bean by bean
	$(JOLOKIA_TEST) -run TestJolokiaAgreesWithClassic ./internal/admin

jolokia-tools: java admin-tools ## Run hawtio, a JMX client and the Prometheus JMX exporter against amqd
	eval "$$(mk/install-admin-tools.sh)" && export AMQD_CHROMIUM && $(JOLOKIA_TEST) -run 'TestHawtio|TestJMX' ./internal/admin
