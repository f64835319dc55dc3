# Compares amqd with a real Classic on random scenarios. docs/differential.md explains the variables.

.PHONY: differential differential-ci

test: differential-ci

# The flags are those of interop/differential/run. SEED has a default for other targets, which a fresh run must not take.
differential: build java stomp-clients ## Play SCENARIOS (500) fresh scenarios, or the FILES, against both brokers
	interop/differential/run $(if $(filter command line,$(origin SEED)),seed=$(SEED)) $(if $(SCENARIOS),scenarios=$(SCENARIOS)) \
		$(if $(WITH),with=$(WITH)) $(if $(WITHOUT),without=$(WITHOUT)) $(FILES)

differential-ci: build java stomp-clients
	interop/differential/run seed=1 scenarios=60 shrink=false differences=5 interop/differential/scenarios/*.txt
