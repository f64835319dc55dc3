// Package fileutil has the small file operations that the store, its engine and a replica share.
//
// Whatever it changes survives a power cut once it has returned nil. It works on Pebble's [vfs.FS],
// so that tests can fail any step, and knows nothing of what the files hold.
package fileutil

import (
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The modes of all that amqd creates in a data directory.
const (
	PrivateFile   = 0o600
	PrivateFolder = 0o700
)

// SyncDirectory makes durable which names a directory holds.
func SyncDirectory(disk vfs.FS, dir string) error {
	f, err := disk.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MakeDirectory creates a directory and its parents so that they survive a crash.
func MakeDirectory(disk vfs.FS, dir string) error {
	parent := disk.PathDir(dir)
	if _, err := disk.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MakeDirectory(disk, parent); err != nil {
		return err
	}
	if err := disk.MkdirAll(dir, PrivateFolder); err != nil {
		return err
	}
	return SyncDirectory(disk, parent)
}

// Rename moves a file or a folder, and syncs the directory that it has moved to.
func Rename(disk vfs.FS, from, to string) error {
	if err := disk.Rename(from, to); err != nil {
		return err
	}
	return SyncDirectory(disk, disk.PathDir(to))
}

// DraftSuffix ends the name under which Replace writes a file. A crash may leave that behind.
const DraftSuffix = ".tmp"

// Replace writes a file so that a crash leaves either its old content or all of the new.
func Replace(disk vfs.FS, path string, content io.Reader) error {
	draft := path + DraftSuffix
	f, err := disk.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return Rename(disk, draft, path)
}

// ReadSmall returns the first 256 bytes of a file, which is enough for one that should hold a line.
func ReadSmall(disk vfs.FS, path string) (string, error) {
	f, err := disk.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 256))
	return string(text), err
}

// IsUnreadable reports whether the disk has failed to read what it has: a bad
// sector, or a wrong checksum of the file system's own.
func IsUnreadable(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EBADMSG)
}
