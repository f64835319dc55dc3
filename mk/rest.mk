.PHONY: rest-classic

test: rest-classic
tools: rest-tools

rest-classic: java ## Run the test of REST messaging against a real Classic
	AMQD_REST_JARS="$$(interop/classpath rest)" && export AMQD_REST_JARS && go test -vet=off -count=1 -v -run TestRESTOnClassic ./internal/admin

.PHONY: rest-tools
rest-tools: java
	@interop/classpath rest >/dev/null
