package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// lockInterval is how often a standby tries the lock, and its holder renews it.
const lockInterval = 100 * time.Millisecond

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

// Lock takes the data directory's lock, creating the directory if need be. While
// another broker holds the lock it calls waiting, once, and waits until the lock
// is free or ctx ends. The lock ends with Close or with the process.
func Lock(ctx context.Context, opts Options, waiting func()) (*DirectoryLock, error) {
	opts = opts.withDefaults()
	lock, err := waitForLock(ctx, opts, waiting)
	if err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", opts.Dir, err)
	}
	if opts.FS == SystemDisk {
		if err := makePrivate(opts.FS.PathDir(lock.path)); err != nil {
			opts.Logger.WithError(err).Warn("other users may be able to read the data directory")
		}
	}
	return lock, nil
}

func waitForLock(ctx context.Context, opts Options, waiting func()) (*DirectoryLock, error) {
	if _, err := inspectDirectory(opts); err != nil {
		return nil, err
	}
	if err := makeDirectory(opts.FS, opts.Dir); err != nil {
		return nil, err
	}
	for {
		lock, err := tryLock(opts)
		if err == nil || !isLockHeld(err) {
			return lock, err
		}
		if waiting != nil {
			waiting()
			waiting = nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockInterval):
		}
	}
}

func tryLock(opts Options) (*DirectoryLock, error) {
	dir, err := canonicalPath(opts.FS, opts.Dir)
	if err != nil {
		return nil, err
	}
	l := &DirectoryLock{disk: opts.FS, path: opts.FS.PathJoin(dir, lockFile)}
	if l.held, err = opts.FS.Lock(l.path); err != nil {
		return nil, err
	}
	if opts.FS != SystemDisk || !locksCanBeLost {
		return l, nil
	}
	if l.file, err = os.OpenFile(l.path, os.O_WRONLY, 0); err == nil {
		l.info, err = l.file.Stat()
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func isLockHeld(err error) bool {
	if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
		return false
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		const sharingViolation = 32
		return errno == syscall.EAGAIN || errno == syscall.EACCES || runtime.GOOS == "windows" && errno == sharingViolation
	}
	return strings.Contains(err.Error(), "lock held by current process") // Pebble has no value for it
}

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
			"start it again, and never delete %s", ErrLockLost, err, lockFile)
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
	if now.Sub(l.renewed) < lockInterval {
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
	ticker := time.NewTicker(lockInterval)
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
