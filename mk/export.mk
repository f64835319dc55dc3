# The tests of export and import pass their files through a real jq.

.PHONY: jq

tools unit race: jq

jq: ## Install jq, for the tests
	@command -v jq >/dev/null || { . mk/apt.sh && lock_apt && as_root apt-get update && \
		as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends jq; }
