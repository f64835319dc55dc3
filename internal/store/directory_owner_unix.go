//go:build unix

package store

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// CheckOwner refuses a data directory whose broker runs as another user, who could not read what this one writes.
func CheckOwner(dir string) error {
	var file unix.Stat_t
	if unix.Stat(filepath.Join(dir, formatFile), &file) != nil || int(file.Uid) == os.Geteuid() {
		return nil // what is wrong with the directory shows as it is opened
	}
	return fmt.Errorf("%s belongs to the user with the id %d, and its files are private; run this command as that user", dir, file.Uid)
}
