package store

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	privateFile   = 0o600
	privateFolder = 0o700
	othersRights  = 0o077
)

// SystemDisk is the operating system's disk. What is created on it is private to the process's user.
var SystemDisk vfs.FS = privateDisk{vfs.Default}

// A privateDisk narrows the modes that Pebble asks for, which it has no option to set.
// A file system without modes refuses that, which [Lock] reports once.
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
	return d.FS.MkdirAll(dir, privateFolder)
}

func (d privateDisk) Unwrap() vfs.FS { return d.FS }

func restrict(name string) { _ = os.Chmod(name, privateFile) }

// makePrivate takes all rights in a data directory from other users. It leaves
// alone what is not amqd's, and returns the first error but goes on after it.
func makePrivate(dir string) (first error) {
	if runtime.GOOS == "windows" {
		return nil // its modes say nothing of users
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // never fails
		isTop := path == dir
		if !isTop && isForeign(entry.Name()) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if err == nil {
			err = revokeOthers(path, entry)
		}
		// The directory itself may be a volume that root owns.
		if first == nil && !isTop {
			first = err
		}
		return nil
	})
	return first
}

func revokeOthers(path string, entry fs.DirEntry) error {
	info, err := entry.Info()
	// A sticky folder is meant to be shared, and a link's mode is its target's.
	if err != nil || info.Mode()&othersRights == 0 || info.Mode()&(fs.ModeSticky|fs.ModeSymlink) != 0 {
		return err
	}
	return os.Chmod(path, info.Mode()&^othersRights)
}
