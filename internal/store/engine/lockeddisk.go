package engine

import (
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A lockedDisk changes nothing once its lock is lost, and fails a sync that
// ends after that, so that nothing is confirmed which the next holder may not see.
type lockedDisk struct {
	vfs.FS
	lock *DirectoryLock
}

func (d lockedDisk) change(change func() error) error {
	if err := d.lock.Check(); err != nil {
		return err
	}
	return change()
}

func (d lockedDisk) open(open func() (vfs.File, error)) (vfs.File, error) {
	if err := d.lock.Check(); err != nil {
		return nil, err
	}
	f, err := open()
	if err != nil {
		return nil, err
	}
	return lockedFile{f, d.lock}, nil
}

func (d lockedDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(func() (vfs.File, error) { return d.FS.Create(name, category) })
}

func (d lockedDisk) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(func() (vfs.File, error) { return d.FS.OpenReadWrite(name, category, opts...) })
}

func (d lockedDisk) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(func() (vfs.File, error) { return d.FS.ReuseForWrite(oldName, name, category) })
}

func (d lockedDisk) Link(oldName, name string) error {
	return d.change(func() error { return d.FS.Link(oldName, name) })
}

func (d lockedDisk) Rename(oldName, name string) error {
	return d.change(func() error { return d.FS.Rename(oldName, name) })
}

func (d lockedDisk) Remove(name string) error {
	return d.change(func() error { return d.FS.Remove(name) })
}

func (d lockedDisk) RemoveAll(name string) error {
	return d.change(func() error { return d.FS.RemoveAll(name) })
}

func (d lockedDisk) MkdirAll(dir string, perm os.FileMode) error {
	return d.change(func() error { return d.FS.MkdirAll(dir, perm) })
}

func (d lockedDisk) Unwrap() vfs.FS { return d.FS }

type lockedFile struct {
	vfs.File
	lock *DirectoryLock
}

func (f lockedFile) Sync() error     { return f.checkAfter(f.File.Sync()) }
func (f lockedFile) SyncData() error { return f.checkAfter(f.File.SyncData()) }

func (f lockedFile) checkAfter(err error) error {
	if err != nil {
		return err
	}
	return f.lock.Check()
}
