package storetest

import (
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A file makes each change a step of its disk.
type file struct {
	vfs.File
	disk   *Disk
	path   string
	offset int64 // of the next Write
}

func clean(name string) string { return path.Join("/", name) }

// grow is a step that needs the file to reach a length.
func (f *file) grow(length int64, change func() error) error {
	d := f.disk
	return d.step("write", f.path, func() error {
		if d.capacity > 0 {
			growth := length - d.usedLocked(f.path)
			used := d.usedLocked("") + max(growth, 0)
			if growth > 0 && used > d.capacity {
				return &fs.PathError{Op: "write", Path: f.path, Err: syscall.ENOSPC}
			}
			d.peak = max(d.peak, used)
		}
		return change()
	})
}

func (f *file) Write(p []byte) (n int, err error) {
	err = f.grow(f.offset+int64(len(p)), func() error {
		n, err = f.File.Write(p)
		f.disk.written += int64(n)
		return err
	})
	f.offset += int64(n)
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.grow(offset+int64(len(p)), func() error {
		n, err = f.File.WriteAt(p, offset)
		f.disk.written += int64(n)
		return err
	})
	return n, err
}

func (f *file) Preallocate(offset, length int64) error {
	return f.grow(offset+length, func() error {
		name := clean(f.path)
		f.disk.preallocated[name] = max(f.disk.preallocated[name], offset+length)
		return nil
	})
}

func (f *file) Sync() error {
	return f.disk.step("sync", f.path, func() error {
		f.disk.syncs++
		return f.File.Sync()
	})
}

func (f *file) SyncData() error {
	time.Sleep(time.Duration(f.disk.syncTime.Load()))
	return f.Sync()
}
