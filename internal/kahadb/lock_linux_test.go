package kahadb

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	k "github.com/amqd/amqd/internal/kahadb/kahadbtest"
)

func TestTheLockKeepsOutEitherOne(t *testing.T) {
	dir := t.TempDir()
	k.Write(t, dir, 1, send(orders, "a"))
	lock, err := os.Create(filepath.Join(dir, "lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	// A lock of this kind conflicts with Java's kind even within one process.
	classicLocks := func() error {
		return unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1})
	}
	d, err := Open(t.Context(), dir, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if classicLocks() == nil {
		t.Error("a broker could start during the reading")
	}
	d.Close()
	if err := classicLocks(); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), dir, Options{}); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
}
