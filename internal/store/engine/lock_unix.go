//go:build unix

package engine

import (
	"os"

	"golang.org/x/sys/unix"
)

const locksCanBeLost = true

// renewLock asks again for the lock that Pebble took. That fails only if this
// process has lost it and another has it, or the file server cannot say.
func renewLock(f *os.File) error {
	return unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}
