package store

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A Format is a version of what is stored. A store keeps the lowest that can
// hold its records, so that the nodes of a group can be upgraded one by one.
type Format uint8

// The formats.
const (
	FormatFirst Format = 1
	FormatMoves Format = 2 // adds refs with headers of their own, transactions' queues, the record of trouble, and history

	LatestFormat = FormatMoves
)

func (f Format) line() string { return fmt.Sprintf("%s%d\n", formatPrefix, f) }

// Format returns the format that the store's records need.
func (s *Store) Format() Format { return Format(s.format.Load()) }

// Writable implements [Committer].
func (s *Store) Writable() Format { return LatestFormat }

// raiseFormat keeps older releases out before the first record that they would
// misread is written. It overwrites one digit, which cannot tear and needs no space.
func (s *Store) raiseFormat() error {
	format := s.applier.head.format
	if format > max(s.Format(), FormatFirst) && s.role != roleScratch {
		f, err := s.opts.FS.OpenReadWrite(s.opts.FS.PathJoin(s.opts.Dir, formatFile), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		_, err = f.WriteAt([]byte(format.line()), 0)
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	s.format.Store(int64(format))
	return nil
}
