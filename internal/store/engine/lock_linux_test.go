package engine

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// As when an NFS lease runs out, the file stays and its lock passes to another owner.
func TestLockThatPassedToAnotherIsLost(t *testing.T) {
	lock, err := TryLock(SystemDisk, t.TempDir())
	check(t, err)
	defer lock.Close()
	other, err := os.OpenFile(lock.path, os.O_WRONLY, 0)
	check(t, err)
	defer other.Close()
	lock.mu.Lock() // no renewal between the two
	check(t, unix.FcntlFlock(other.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}))
	check(t, unix.FcntlFlock(other.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	lock.mu.Unlock()
	if err := lock.Watch(t.Context()); !errors.Is(err, ErrLockLost) {
		t.Errorf("got %v, want %v", err, ErrLockLost)
	}
}
