package replica

import (
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const slowSync = time.Millisecond

// A syncControl is a disk on which the syncs of Raft's log can be slowed or held.
type syncControl struct {
	vfs.FS
	slow atomic.Bool
	held atomic.Pointer[chan struct{}] // until it is closed
}

func (c *syncControl) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := c.FS.Create(name, category)
	return c.wrap(f, category), err
}

func (c *syncControl) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := c.FS.ReuseForWrite(oldName, name, category)
	return c.wrap(f, category), err
}

func (c *syncControl) wrap(f vfs.File, category vfs.DiskWriteCategory) vfs.File {
	if f == nil || category != "pebble-wal" {
		return f
	}
	return controlledFile{f, c}
}

type controlledFile struct {
	vfs.File
	control *syncControl
}

func (f controlledFile) SyncData() error {
	if f.control.slow.Load() {
		time.Sleep(slowSync)
	}
	if release := f.control.held.Load(); release != nil {
		<-*release
	}
	return f.File.SyncData()
}
