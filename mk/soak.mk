.PHONY: soak

soak: bench-binaries ## Run mixed traffic through restarts for DURATION (an hour), and account for every message
	$(BENCH) soak $(call bench_flags,DURATION:duration)
