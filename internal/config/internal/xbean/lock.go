package xbean

import (
	"slices"
	"strings"
)

// electsMaster reports whether an element or attribute holds what chooses the active broker of a pair.
func electsMaster(name string) bool {
	return slices.Contains([]string{
		"persistenceAdapter", "persistenceFactory", "locker", "masterConnector", "masterConnectorURI",
	}, name)
}

// takesLock reports whether a store or a locker takes a lock for which amqd's own
// does not stand in. In Classic every store on disk or in a database does, unless told otherwise.
func takesLock(e *element) bool {
	isOff := func(name string) bool { return strings.EqualFold(strings.TrimSpace(e.raw(name)), "false") }
	return e.name != "memoryPersistenceAdapter" && e.name != "shared-file-locker" && !isOff("useLock") && !isOff("useDatabaseLock")
}
