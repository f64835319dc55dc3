package store

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// deleteOnStartFile is empty. It says that a broker has started here under delete_on_start.
const deleteOnStartFile = "DELETE_ON_START"

// AllowsDeleteOnStart reports whether AllowDeleteOnStart was ever called in this data directory.
func (s *Store) AllowsDeleteOnStart() (bool, error) { return s.opts.has(deleteOnStartFile) }

// AllowDeleteOnStart records, durably, that later starts may delete what the store holds.
func (s *Store) AllowDeleteOnStart() error {
	disk := s.opts.FS
	f, err := disk.Create(disk.PathJoin(s.opts.Dir, deleteOnStartFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close(), fileutil.SyncDirectory(disk, s.opts.Dir))
}
