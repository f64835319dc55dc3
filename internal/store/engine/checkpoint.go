package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Checkpoint makes dir a copy of all that has been written, of hard links to the tables and blob
// files. A failure to do so leaves the database in service.
func (db *DB) Checkpoint(dir string) error {
	if err := db.Flush(); err != nil {
		return err
	}
	if err := db.Acquire(); err != nil {
		return err
	}
	defer db.Release()
	if err := errors.Join(db.link(dir), db.Err()); err != nil {
		return err
	}
	return emptyLogs(db.opts.FS, dir)
}

// link survives Pebble's panic at a failed sync of the checkpoint's folder, which comes with no lock held.
func (db *DB) link(dir string) (err error) {
	defer func() {
		failure := recover()
		if cause, _ := failure.(error); errors.As(cause, new(*fs.PathError)) {
			err = cause
		} else if failure != nil {
			panic(failure)
		}
	}()
	return db.Pebble().Checkpoint(dir)
}

// emptyLogs drops what Pebble copied of the logs. The flush has put all that counts
// into tables, and a log that is copied as it is written can have a gap, which reads as damage.
func emptyLogs(disk vfs.FS, dir string) error {
	names, err := disk.List(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !IsLog(name) {
			continue
		}
		f, err := disk.Create(disk.PathJoin(dir, name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		if err := f.Close(); err != nil {
			return err
		}
	}
	return nil
}

// VerifyCheckpoint reads every table and live value of a checkpoint against its checksum, and if
// asked, the deleted values in its blob files too. A [*DamageError] names the database's own file.
func (db *DB) VerifyCheckpoint(ctx context.Context, dir string, deletedValues bool) error {
	err := db.Explain(db.readCheckpoint(ctx, dir, deletedValues))
	disk := db.opts.FS
	if damage, ok := errors.AsType[*DamageError](err); ok && strings.Contains(damage.File, disk.PathBase(dir)) {
		damage.File = disk.PathJoin(db.guard.folder, disk.PathBase(damage.File))
	}
	return err
}

func (db *DB) readCheckpoint(ctx context.Context, dir string, deletedValues bool) (err error) {
	checkpoint, err := pebble.Open(dir, db.readOnlyOptions(View{}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, checkpoint.Close()) }()
	if err := readEverything(ctx, checkpoint); err != nil {
		return err
	}
	if deletedValues {
		return checkpoint.CheckLevels(nil)
	}
	disk := db.opts.FS
	for _, name := range filesInUse(checkpoint) {
		if !IsTable(name) {
			continue
		}
		if err := cmp.Or(ctx.Err(), CheckFile(disk, disk.PathJoin(dir, name))); err != nil {
			return err
		}
	}
	return nil
}

func readEverything(ctx context.Context, db *pebble.DB) error {
	it, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	defer it.Close()
	for ok := it.First(); ok; ok = it.Next() {
		if _, err := it.ValueAndErr(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return it.Error()
}
