.PHONY: soak stress

soak: bench-binaries ## Run mixed traffic through restarts for DURATION (an hour), and account for every message
	$(BENCH) soak $(call bench_flags,DURATION:duration)

# In a namespace of its own it may mount its small disks, which go when it ends.
stress: bench-binaries ## Play MIXES (10) random loads under a memory cap and on a small disk, alone and as a group
	unshare --map-root-user --mount $(BENCH) stress $(call bench_flags,SEED:seed MIXES:mixes NODES:nodes MEMORY:memory DISK:disk LAUNCHER:launcher)
