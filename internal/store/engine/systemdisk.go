package engine

import (
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// SystemDisk is the operating system's disk. What is created on it is private to the process's user.
var SystemDisk vfs.FS = privateDisk{vfs.Default}

// A privateDisk narrows the modes that Pebble asks for, which it has no option to set.
// A file system without modes refuses that, which the store reports once, when it takes its lock.
type privateDisk struct{ vfs.FS }

func (d privateDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	defer restrict(name)
	return d.FS.Create(name, category)
}

func (d privateDisk) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	defer restrict(name)
	return d.FS.OpenReadWrite(name, category, opts...)
}

func (d privateDisk) Lock(name string) (io.Closer, error) {
	lock, err := d.FS.Lock(name)
	if err == nil {
		restrict(name)
	}
	return lock, err
}

func (d privateDisk) MkdirAll(dir string, _ os.FileMode) error {
	return d.FS.MkdirAll(dir, fileutil.PrivateFolder)
}

func (d privateDisk) Unwrap() vfs.FS { return d.FS }

func restrict(name string) { _ = os.Chmod(name, fileutil.PrivateFile) }
