//go:build unix

package store

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/fileutil"
)

func lockAndOpen(t *testing.T, dir string) (*engine.DirectoryLock, *Store) {
	t.Helper()
	lock, err := Lock(t.Context(), Options{Dir: dir}, nil)
	check(t, err)
	t.Cleanup(func() { check(t, lock.Close()) })
	return lock, open(t, Options{Dir: dir, FS: lock.Disk()})
}

func TestStoreThatLostItsLockConfirmsAndChangesNothing(t *testing.T) {
	for name, lose := range map[string]func(t *testing.T, path string){
		"deleted": func(t *testing.T, path string) { check(t, os.Remove(path)) },
		"replaced": func(t *testing.T, path string) {
			check(t, os.Remove(path))
			check(t, os.WriteFile(path, nil, fileutil.PrivateFile))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			lock, s := lockAndOpen(t, dir)
			putQueues(t, s, "q")
			lose(t, filepath.Join(dir, engine.LockFile))

			err := try(s, func(b *Batch) { b.Add(message(1, 10), plainRef(1, 1)) })
			before := allFiles(t, engine.SystemDisk, dir)
			for _, err := range []error{err, lock.Watch(t.Context()), s.Close()} {
				if !errors.Is(err, engine.ErrLockLost) {
					t.Errorf("got %v, want %v", err, engine.ErrLockLost)
				}
			}
			if !maps.Equal(before, allFiles(t, engine.SystemDisk, dir)) {
				t.Error("the store changed files that may be another broker's")
			}
		})
	}
}

func TestDataIsPrivate(t *testing.T) {
	defer unix.Umask(unix.Umask(0))
	dir := filepath.Join(t.TempDir(), "data")
	eachPath := func(visit func(path string, mode fs.FileMode)) {
		check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				visit(path, info.Mode())
			}
			return err
		}))
	}
	wantPrivate := func(path string, mode fs.FileMode) {
		if mode&othersRights != 0 {
			t.Errorf("%s has the mode %v", path, mode)
		}
	}
	t.Run("new", func(t *testing.T) {
		_, s := lockAndOpen(t, dir)
		putQueues(t, s, "q")
		fill(t, s, 1, 1, 2)
		_, err := s.Checkpoint()
		check(t, err)
		check(t, s.Close())
		eachPath(wantPrivate)
	})
	t.Run("existing", func(t *testing.T) {
		eachPath(func(path string, mode fs.FileMode) { check(t, os.Chmod(path, mode|0o055)) })
		_, s := lockAndOpen(t, dir)
		check(t, s.Close())
		eachPath(wantPrivate)
	})
}
