package store

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// openReadOnly opens the store in opts.Dir without changing a file, however
// damaged its tables are. The result takes no commits, and has yet to load its queues.
func openReadOnly(r role, opts Options, disk readOnlyDisk) (*Store, error) {
	s := newStore(Options{Dir: opts.Dir, FS: opts.FS}, false)
	s.role = r
	s.readOnly = true
	disk.FS = opts.FS
	db, err := pebble.Open(s.path(), s.readOnlyOptions(disk))
	if err != nil {
		return nil, s.explainOpen(err)
	}
	s.db.Store(db)
	s.applier.db = db
	return s, nil
}

func (s *Store) readOnlyOptions(disk readOnlyDisk) *pebble.Options {
	o := s.engineOptions()
	o.FS = disk
	o.ReadOnly = true
	o.DisableConsistencyCheck = true
	o.MemTableSize = 256 << 10
	o.CacheSize = 1 << 20
	o.Experimental.CompactionScheduler = nil
	o.EventListener = &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}} // the read returns it
	return o
}

// A readOnlyDisk shows Pebble a store's folder, with its logs up to some point.
type readOnlyDisk struct {
	vfs.FS
	end *logEnd // nil: all of them
	// assumed are listed even if they are missing, since Pebble panics at a blob
	// file that it has not seen listed, and only fails a read of one that it has.
	assumed []string
	emptied []string // tables that are shown without their keys
}

func (d readOnlyDisk) List(dir string) ([]string, error) {
	names, err := d.FS.List(dir)
	names = slices.DeleteFunc(append(names, d.assumed...), func(name string) bool { return d.end != nil && d.end.precedes(name) })
	slices.Sort(names)
	return slices.Compact(names), err
}

// precedes reports whether name is a log that lies wholly beyond the end.
func (e logEnd) precedes(name string) bool {
	return strings.HasSuffix(name, logSuffix) && byNumber(name, e.name) > 0
}

// lengthOf returns how much comes before the end, of its own log or a later one.
func (e logEnd) lengthOf(name string) int64 {
	if name == e.name {
		return e.offset
	}
	return 0
}

func (d readOnlyDisk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if slices.Contains(d.emptied, d.PathBase(name)) {
		return emptyTable()
	}
	f, err := openChecked(d.FS, name, opts...)
	if err == nil && d.end != nil && d.PathBase(name) == d.end.name {
		return shortFile{f, io.LimitReader(f, d.end.offset)}, nil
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
