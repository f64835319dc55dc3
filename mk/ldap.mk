# The tests of LDAP start a real server. Without it, `go test` skips them.

.PHONY: slapd ldap-tools

unit race interop-6 interop-5 interop-oldest: slapd
tools: ldap-tools

slapd: ## Install OpenLDAP in .tools/, for the tests
	@mk/install-slapd.sh

# After admin-tools, since two runs of apt would collide.
ldap-tools: admin-tools
	@mk/install-slapd.sh
