package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// LockFile is the file in a data directory on which its lock is taken.
const LockFile = "LOCK"

// LockInterval is how often a standby tries the lock, and its holder renews it.
const LockInterval = 100 * time.Millisecond

// ErrLockLost is wrapped by the error of a broker that may no longer be alone in its directory.
var ErrLockLost = errors.New("the lock of the data directory is lost")

// A DirectoryLock keeps other brokers out of a data directory.
//
// It can end under its holder: somebody deletes a lock file that looks stale, or
// an NFS lease runs out. So its holder writes through [DirectoryLock.Disk].
type DirectoryLock struct {
	held io.Closer
	disk vfs.FS
	path string
	// file stays open until Close, since closing any descriptor of a file ends
	// the process's lock on it. It is nil on a simulated disk.
	file *os.File
	info fs.FileInfo

	mu      sync.Mutex
	renewed time.Time
	lost    error
}

// TryLock takes the lock of a data directory, and does not wait for it.
func TryLock(disk vfs.FS, dir string) (*DirectoryLock, error) {
	dir, err := canonicalPath(disk, dir)
	if err != nil {
		return nil, err
	}
	l := &DirectoryLock{disk: disk, path: disk.PathJoin(dir, LockFile)}
	l.held, err = disk.Lock(l.path)
	if err != nil {
		return nil, err
	}
	if disk != SystemDisk || !locksCanBeLost {
		return l, nil
	}
	l.file, err = os.OpenFile(l.path, os.O_WRONLY, 0)
	if err == nil {
		l.info, err = l.file.Stat()
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// IsLockHeld reports whether an error of TryLock says that another broker has the lock.
func IsLockHeld(err error) bool {
	if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
		return false
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		const sharingViolation = 32
		return errno == syscall.EAGAIN || errno == syscall.EACCES || runtime.GOOS == "windows" && errno == sharingViolation
	}
	return strings.Contains(err.Error(), "lock held by current process") // Pebble has no value for it
}

// Dir returns the locked directory, with its symbolic links resolved.
func (l *DirectoryLock) Dir() string { return l.disk.PathDir(l.path) }

// Disk returns the disk for the [Options] of whatever writes to the directory.
// It checks the lock before each change to the directory and after each sync.
func (l *DirectoryLock) Disk() vfs.FS {
	if l.file == nil {
		return l.disk
	}
	return lockedDisk{l.disk, l}
}

// Check returns an error from the moment that the lock is found to be lost.
func (l *DirectoryLock) Check() error {
	if l.file == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost != nil {
		return l.lost
	}
	if err := l.checkLocked(); err != nil {
		l.lost = fmt.Errorf("%w: %w; another broker may have the directory now, so this one stops; "+
			"start it again, and never delete %s", ErrLockLost, err, LockFile)
	}
	return l.lost
}

func (l *DirectoryLock) checkLocked() error {
	info, err := os.Stat(l.path)
	if err != nil {
		return err
	}
	if !os.SameFile(info, l.info) {
		return fmt.Errorf("%s was replaced", l.path)
	}
	// On NFS a renewal is a round trip, and a lease lasts for many seconds.
	now := time.Now()
	if now.Sub(l.renewed) < LockInterval {
		return nil
	}
	l.renewed = now
	if err := renewLock(l.file); err != nil {
		return fmt.Errorf("renew the lock on %s: %w", l.path, err)
	}
	return nil
}

// Watch returns Check's error as soon as there is one, or nil once ctx has ended.
func (l *DirectoryLock) Watch(ctx context.Context) error {
	if l.file == nil {
		<-ctx.Done()
		return nil
	}
	ticker := time.NewTicker(LockInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := l.Check(); err != nil {
			return err
		}
	}
}

// Close releases the lock.
func (l *DirectoryLock) Close() error {
	var err error
	if l.file != nil {
		err = l.file.Close() // first, or it would end the lock of the next holder in this process
	}
	return errors.Join(err, l.held.Close())
}

// canonicalPath gives a directory one spelling. A file lock excludes only other
// processes; within this one, Pebble compares paths.
func canonicalPath(disk vfs.FS, dir string) (string, error) {
	if vfs.Root(disk) != vfs.Default {
		return dir, nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}
