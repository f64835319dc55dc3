//go:build unix

package kahadb

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// shareLock takes a read lock, which needs no right to write. Java's FileLock is a POSIX record lock.
func shareLock(f *os.File) error {
	err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return ErrInUse
	}
	return err
}
