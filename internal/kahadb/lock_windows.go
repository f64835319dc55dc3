package kahadb

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// shareLock takes a shared lock on the first byte, which Classic's lock always covers.
func shareLock(f *os.File) error {
	err := windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrInUse
	}
	return err
}
