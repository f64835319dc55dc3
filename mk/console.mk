# The checks of the console's JavaScript. Its types for the API are made from openapi.yaml, so a field that the API lacks is an error.

.PHONY: lint-console format-console console-tools

CONSOLE_TOOL = cd internal/admin/console && $(CURDIR)/.tools/console/node_modules/.bin/$1

lint: lint-console
tools: console-tools

lint-console: console-tools ## Check the console's format, lint it, and check its types
	$(call CONSOLE_TOOL,biome) ci --error-on-warnings --colors=off
	$(call CONSOLE_TOOL,openapi-typescript) ../api/openapi.yaml --output openapi.d.ts \
		--properties-required-by-default --root-types --root-types-no-schema-prefix
	$(call CONSOLE_TOOL,tsc)

format-console: console-tools ## Format the console, and sort its imports
	$(call CONSOLE_TOOL,biome) check --write --linter-enabled=false

console-tools:
	@mk/install-console-tools.sh
