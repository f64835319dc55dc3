package engine

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus/hooks/test"
)

func TestFilesInUseAreWholeWhileOthersComeAndGo(t *testing.T) {
	disk := vfs.NewMem()
	check(t, disk.MkdirAll("data", 0o700))
	logger, _ := test.NewNullLogger()
	db := New(Options{FS: disk, Dir: "data", Folder: "db", Logger: logger, MemTableBytes: 64 << 10, InlineKeysEnd: 1})
	defer func() { check(t, db.Close()) }()
	check(t, db.Open())
	write := func() {
		check(t, db.Pebble().Set([]byte("body"), bytes.Repeat([]byte{1}, separateBytes), pebble.NoSync))
		check(t, db.Flush())
	}
	write()

	var done atomic.Bool
	var lister sync.WaitGroup
	defer lister.Wait()
	defer done.Store(true)
	lister.Go(func() {
		isBlob := func(name string) bool { return strings.HasSuffix(name, blobSuffix) }
		for !done.Load() {
			if names := db.FilesInUse(); !slices.ContainsFunc(names, IsTable) || !slices.ContainsFunc(names, isBlob) {
				t.Errorf("the files in use are %q, want a table and a blob file", names)
				return
			}
		}
	})
	for range 100 {
		write()
	}
}
