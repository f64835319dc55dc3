package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

const logFolder = "log"

// The first bytes of a log's keys.
const (
	prefixLogValue = 'V' // + name
	prefixLogEntry = 'e' // + index, and for all pieces but the first their number
)

// logPieceBytes is the size of each piece of an entry but the last, which is
// smaller and may be empty. Pebble copies a value four times to flush it, and
// while it copies a large one the whole process may stand still.
const logPieceBytes = 2 << 20

// A Log holds a replica's numbered entries and a few named values, in a Pebble
// of its own with the store's defences against failing disks and damage. What
// they mean is the caller's concern. It is safe for concurrent use.
type Log struct{ engine *Store }

// A LogChange happens entirely or not at all: first the deletion, then the rest.
type LogChange struct {
	DeleteFrom, DeleteTo uint64 // the entries in [DeleteFrom, DeleteTo)
	First                uint64 // the index of Entries[0]
	Entries              []LogEntry
	Values               map[string][]byte
}

// A LogEntry is stored as its Head, which is short, followed by its Data.
type LogEntry struct{ Head, Data []byte }

// OpenLog opens the log in a subfolder of opts.Dir, creating it if need be.
func OpenLog(opts Options) (*Log, error) {
	s := newStore(opts, false)
	s.role = roleLog
	if err := s.openEngine(); err != nil {
		_ = s.release() // the first error is the cause
		return nil, fmt.Errorf("open the log in %s: %w", opts.Dir, err)
	}
	return &Log{s}, nil
}

// RemoveLog deletes the log in opts.Dir, which must not be open.
func RemoveLog(opts Options) error {
	opts = opts.withDefaults()
	if err := opts.FS.RemoveAll(opts.FS.PathJoin(opts.Dir, logFolder)); err != nil {
		return err
	}
	return syncDirectory(opts.FS, opts.Dir)
}

// Write makes a change and syncs it. After an error, all later calls fail too.
func (l *Log) Write(c LogChange) error { return l.Begin(c)() }

// Begin makes a change, which is durable, as are all before it, once finish has
// returned nil. The caller must call finish exactly once.
func (l *Log) Begin(c LogChange) (finish func() error) {
	s := l.engine
	if err := s.acquire(); err != nil {
		return func() error { return err }
	}
	db := s.db.Load()
	size := 1 << 10
	for _, e := range c.Entries {
		size += len(e.Data) + len(e.Data)>>10 + 64 // with its keys
	}
	b := db.NewBatchWithSize(size) // its methods fail only if it is indexed
	if c.DeleteFrom < c.DeleteTo {
		_ = b.DeleteRange(entryKey(c.DeleteFrom), entryKey(c.DeleteTo), nil)
	}
	for i, e := range c.Entries {
		putEntry(b, c.First+uint64(i), e)
	}
	for name, value := range c.Values {
		_ = b.Set(valueKey(name), value, nil)
	}
	s.failOn(db.ApplyNoSyncWait(b, pebble.Sync))
	return func() error {
		defer s.users.Done()
		s.failOn(cmp.Or(b.SyncWait(), b.Close()))
		return s.disk.failure()
	}
}

func putEntry(b *pebble.Batch, index uint64, e LogEntry) {
	for piece, size := 0, logPieceBytes; size == logPieceBytes; piece++ {
		key := pieceKey(index, piece)
		size = min(len(e.Head)+len(e.Data), logPieceBytes)
		op := b.SetDeferred(len(key), size)
		copy(op.Key, key)
		headBytes := copy(op.Value, e.Head)
		dataBytes := copy(op.Value[headBytes:], e.Data)
		e = LogEntry{Data: e.Data[dataBytes:]}
		_ = op.Finish()
	}
}

func pieceKey(index uint64, piece int) []byte {
	if piece == 0 {
		return entryKey(index)
	}
	return binary.BigEndian.AppendUint32(entryKey(index), uint32(piece))
}

func entryKey(index uint64) []byte { return numberKey(make([]byte, 0, 9), prefixLogEntry, index) }
func valueKey(name string) []byte  { return append([]byte{prefixLogValue}, name...) }

// Entry returns the entry at an index, or nil.
func (l *Log) Entry(index uint64) ([]byte, error) {
	s := l.engine
	if err := s.acquire(); err != nil {
		return nil, err
	}
	defer s.users.Done()
	it, err := s.db.Load().NewIter(&pebble.IterOptions{LowerBound: entryKey(index), UpperBound: entryKey(index + 1)})
	if err != nil {
		return nil, err
	}
	var entry []byte
	for more := it.First(); more; more = more && it.Next() {
		var piece []byte
		piece, err = it.ValueAndErr()
		entry = append(entry, piece...)
		more = err == nil && len(piece) == logPieceBytes
	}
	if err := cmp.Or(err, it.Close()); err != nil {
		return nil, s.explain(err)
	}
	return entry, nil
}

// Value returns a named value, or nil.
func (l *Log) Value(name string) ([]byte, error) { return l.engine.get(valueKey(name)) }

// Bounds returns the lowest and highest index, which are 0 if there is no entry.
func (l *Log) Bounds() (first, last uint64, err error) {
	s := l.engine
	if err := s.acquire(); err != nil {
		return 0, 0, err
	}
	defer s.users.Done()
	it, err := s.db.Load().NewIter(&pebble.IterOptions{LowerBound: []byte{prefixLogEntry}})
	if err != nil {
		return 0, 0, err
	}
	if it.First() {
		first = keyNumber(it.Key())
		if it.Last() {
			last = keyNumber(it.Key())
		}
	}
	return first, last, s.explain(it.Close())
}

// Reclaim gives back the disk space of the deleted entries before an index.
func (l *Log) Reclaim(ctx context.Context, before uint64) error {
	s := l.engine
	if err := s.acquire(); err != nil {
		return err
	}
	defer s.users.Done()
	err := s.db.Load().Compact(ctx, []byte{prefixLogEntry}, entryKey(before), true)
	return cmp.Or(s.disk.failure(), err)
}

// Err returns the error that has failed the log, or nil.
func (l *Log) Err() error { return l.engine.Err() }

// Close releases the files. It returns the error that failed the log, if one did.
func (l *Log) Close() error { return l.engine.Close() }
