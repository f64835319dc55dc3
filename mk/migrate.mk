# The long tests of amqd migrate. docs/cut-over.md, docs/kahadb.md and docs/going-back.md explain the command.

.PHONY: migrate-test migrate-back-test-debian migrate-directory-test migrate-directory-test-debian classic-libraries

CLASSICS ?= classic classic5

migrate-test: build java ## Migrate from Classic 6.x and 5.x, with the real client filling and checking
	for classic in $(CLASSICS); do BROKER=$$classic TAGS=long interop/run MigrationTest GoingBackTest || exit; done

# A round that fails keeps its files. Seeds 108 and 111 meet faults of Classic's own, which the round prints.
DIRECTORY_ROUNDS ?= 12
DIRECTORY_SEED ?= 100
directory_test = JAVA_OPTS="-Dinterop.rounds=$(DIRECTORY_ROUNDS) -Dinterop.seed=$(DIRECTORY_SEED) $$JAVA_OPTS" TAGS=long interop/run DirectoryTest
debian_jars = $(addprefix activemq-,broker client kahadb-store openwire-legacy spring) geronimo-j2ee-management-1.1-spec
debian_classic = $(subst $() ,:,$(debian_jars:%=/usr/share/java/%.jar))

migrate-directory-test: build java ## Migrate from what Classic 6.x and 5.x leave after random work and kills
	for classic in $(CLASSICS); do BROKER=$$classic $(directory_test) || exit; done

migrate-directory-test-debian: DIRECTORY_SEED = 201
migrate-directory-test-debian: DIRECTORY_ROUNDS = 6
migrate-directory-test-debian: build java ## The same with Debian's Classic, 5.17, from the package libactivemq-java
	test -f /usr/share/java/activemq-kahadb-store.jar
	CLASSIC_JARS=$(debian_classic) BROKER=classic5 $(directory_test)

migrate-back-test-debian: build java ## Go back to Debian's Classic, 5.17
	test -f /usr/share/java/activemq-kahadb-store.jar
	CLASSIC_JARS=$(debian_classic) BROKER=classic5 TAGS=long interop/run GoingBackTest

# The short tests of a directory start both versions of Classic.
tools interop-6: classic-libraries

classic-libraries: java
	@interop/classpath classic >/dev/null && interop/classpath classic5 >/dev/null
