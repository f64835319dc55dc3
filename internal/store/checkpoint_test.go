package store

import (
	"bytes"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/storetest"
)

// A busyDisk lets the store go on, once, between two reads of a log.
type busyDisk struct {
	vfs.FS
	meanwhile func()
}

func (d *busyDisk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := d.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, logSuffix) {
		return f, err
	}
	return &busyFile{f, d}, nil
}

type busyFile struct {
	vfs.File
	disk *busyDisk
}

func (f *busyFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	if meanwhile := f.disk.meanwhile; meanwhile != nil {
		f.disk.meanwhile = nil
		meanwhile()
	}
	return n, err
}

func TestBackupOfABusyStoreIsSound(t *testing.T) {
	disk := &busyDisk{FS: storetest.NewDisk()}
	s := open(t, Options{Dir: testDir, FS: disk})
	putQueues(t, s, "orders")
	fill(t, s, 1, 1, 3)
	disk.meanwhile = func() { fill(t, s, 1, 4, 200) }
	var archive bytes.Buffer
	check(t, s.Backup(t.Context(), &archive))
	if disk.meanwhile != nil {
		t.Fatal("the backup read no log, so nothing was committed during it")
	}

	opts, hook := logged(small(storetest.NewDisk()))
	check(t, Restore(t.Context(), opts, &archive))
	wantSequences(t, scan(t, open(t, opts), whole(1)), 1, 2, 3)
	if entry := hook.LastEntry(); entry != nil {
		t.Errorf("the restored store logged %q", entry.Message)
	}
}
