# The tests of LDAP start a real server. Without it, `go test` skips them, unless CI is set.

.PHONY: slapd

tools unit race interop-6 interop-5 interop-oldest: slapd

slapd: ## Install OpenLDAP in .tools/, for the tests
	@mk/install-slapd.sh
