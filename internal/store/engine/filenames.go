package engine

import (
	"cmp"
	"strings"

	"github.com/cockroachdb/pebble/v2"
)

// How Pebble names its files.
const (
	tableSuffix    = ".sst"
	blobSuffix     = ".blob"
	logSuffix      = ".log"
	manifestPrefix = "MANIFEST-"
	optionsPrefix  = "OPTIONS-"
)

// IsTable reports whether a name or a path is that of a table.
func IsTable(name string) bool { return strings.HasSuffix(name, tableSuffix) }

// IsLog reports whether a name or a path is that of a write-ahead log.
func IsLog(name string) bool { return strings.HasSuffix(name, logSuffix) }

// byNumber orders the names of Pebble's files of one kind.
func byNumber(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// FilesInUse returns the names of the tables and blob files that hold the data.
func (db *DB) FilesInUse() []string { return filesInUse(db.Pebble()) }

func filesInUse(db *pebble.DB) (names []string) {
	// Pebble empties a version once it has been replaced, unless an iterator uses it. An iterator
	// uses the version that was current both before and after it was made.
	version := db.DebugCurrentVersion()
	it, _ := db.NewIter(nil) // only options can make it fail
	defer it.Close()
	if db.DebugCurrentVersion() != version {
		return filesInUse(db)
	}
	for _, level := range version.Levels {
		for table := range level.All() {
			names = append(names, table.TableBacking.DiskFileNum.String()+tableSuffix)
		}
	}
	for file := range version.BlobFiles.All() {
		names = append(names, file.Physical.FileNum.String()+blobSuffix)
	}
	return names
}
