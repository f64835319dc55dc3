# The long tests of amqd migrate. docs/cut-over.md explains the command.

.PHONY: migrate-test

CLASSICS ?= classic classic5

migrate-test: build java ## Migrate from Classic 6.x and 5.x, with the real client filling and checking
	for classic in $(CLASSICS); do BROKER=$$classic TAGS=long interop/run MigrationTest || exit; done
