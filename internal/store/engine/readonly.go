package engine

import (
	"errors"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A View says how a database's files are shown to Pebble when it is opened read-only. The zero value
// shows them as they are.
type View struct {
	LogsEnd *LogPosition // hides the logs from here on; nil hides none
	// Assumed are listed even if they are missing, since Pebble panics at a blob
	// file that it has not seen listed, and only fails a read of one that it has.
	Assumed []string
	Emptied []string // tables that are shown without their keys
}

// OpenReadOnly is Open without a change to any file, however damaged the tables are.
func (db *DB) OpenReadOnly(view View) error {
	db.readOnly = true
	opened, err := pebble.Open(db.Path(), db.readOnlyOptions(view))
	if err != nil {
		return db.explainOpen(err)
	}
	db.pebble.Store(opened)
	return nil
}

func (db *DB) readOnlyOptions(view View) *pebble.Options {
	o := db.pebbleOptions()
	o.FS = readOnlyDisk{db.opts.FS, view}
	o.ReadOnly = true
	o.DisableConsistencyCheck = true
	o.MemTableSize = 256 << 10
	o.CacheSize = 1 << 20
	o.Experimental.CompactionScheduler = nil
	o.EventListener = &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}} // the read returns it
	return o
}

// A readOnlyDisk shows Pebble a View of its folder.
type readOnlyDisk struct {
	vfs.FS
	View
}

func (d readOnlyDisk) List(dir string) ([]string, error) {
	names, err := d.FS.List(dir)
	names = slices.DeleteFunc(append(names, d.Assumed...), func(name string) bool { return d.LogsEnd != nil && d.LogsEnd.precedes(name) })
	slices.Sort(names)
	return slices.Compact(names), err
}

func (d readOnlyDisk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if slices.Contains(d.Emptied, d.PathBase(name)) {
		return emptyTable()
	}
	f, err := openChecked(d.FS, name, opts...)
	if err == nil && d.LogsEnd != nil && d.PathBase(name) == d.LogsEnd.Name {
		return shortFile{f, io.LimitReader(f, d.LogsEnd.Offset)}, nil
	}
	return f, err
}

func emptyTable() (vfs.File, error) {
	var table objstorage.MemObj
	err := sstable.NewWriter(&table, sstable.WriterOptions{TableFormat: pebbleFormat.MaxTableFormat()}).Close()
	return vfs.NewMemFile(table.Data()), err
}

// Lock takes none, for that would write. The data directory's lock is the one that counts.
func (readOnlyDisk) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (readOnlyDisk) Remove(string) error { return errors.ErrUnsupported }

type shortFile struct {
	vfs.File
	start io.Reader
}

func (f shortFile) Read(r []byte) (int, error) { return f.start.Read(r) }
