package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

const othersRights = 0o077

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
