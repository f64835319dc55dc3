package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/fileutil"
)

const logFolder = "log"

// The first bytes of a log's keys.
const (
	prefixLogValue = 'V' // + name
	logValuesEnd   = 'a'
	prefixLogEntry = 'e' // + index, and for all pieces but the first their number
)

// logPieceBytes is the size of each piece of an entry but the last, which is
// smaller and may be empty. Pebble copies a value four times to flush it, and
// while it copies a large one the whole process may stand still.
const logPieceBytes = 2 << 20

// A diskLog holds a replica's numbered entries and a few named values, in a Pebble
// of its own. The first damage that is found fails it. It is safe for concurrent use.
type diskLog struct{ db *engine.DB }

// A logChange happens entirely or not at all: first the deletion, then the rest.
type logChange struct {
	DeleteFrom, DeleteTo uint64 // the entries in [DeleteFrom, DeleteTo)
	First                uint64 // the index of Entries[0]
	Entries              []logEntry
	Values               map[string][]byte
}

// A logEntry is stored as its Head, which is short, followed by its Data.
type logEntry struct{ Head, Data []byte }

func newLog(dir store.Options) *diskLog {
	opts := dir.Engine(logFolder)
	opts.InlineKeysEnd = logValuesEnd
	opts.DescribeKeys = func(_, _ []byte) string { return engine.LogCost }
	return &diskLog{engine.New(opts)}
}

// openLog opens the log in a subfolder of the data directory, creating it if need be.
func openLog(dir store.Options) (*diskLog, error) {
	l := newLog(dir)
	if err := l.db.Open(); err != nil {
		_ = l.Close() // the first error is the cause
		return nil, fmt.Errorf("open the log in %s: %w", dir.Dir, err)
	}
	return l, nil
}

// removeLog deletes the log, which must not be open.
func removeLog(dir store.Options) error {
	if err := dir.FS.RemoveAll(dir.FS.PathJoin(dir.Dir, logFolder)); err != nil {
		return err
	}
	return fileutil.SyncDirectory(dir.FS, dir.Dir)
}

// Write makes a change and syncs it. After an error, all later calls fail too.
func (l *diskLog) Write(c logChange) error { return l.Begin(c)() }

// Begin makes a change, which is durable, as are all before it, once finish has
// returned nil. The caller must call finish exactly once.
func (l *diskLog) Begin(c logChange) (finish func() error) {
	if err := l.db.Acquire(); err != nil {
		return func() error { return err }
	}
	db := l.db.Pebble()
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
	l.db.FailCommit(db.ApplyNoSyncWait(b, pebble.Sync))
	return func() error {
		defer l.db.Release()
		l.db.FailCommit(cmp.Or(b.SyncWait(), b.Close()))
		return l.db.Err()
	}
}

func putEntry(b *pebble.Batch, index uint64, e logEntry) {
	for piece, size := 0, logPieceBytes; size == logPieceBytes; piece++ {
		key := pieceKey(index, piece)
		size = min(len(e.Head)+len(e.Data), logPieceBytes)
		op := b.SetDeferred(len(key), size)
		copy(op.Key, key)
		headBytes := copy(op.Value, e.Head)
		dataBytes := copy(op.Value[headBytes:], e.Data)
		e = logEntry{Data: e.Data[dataBytes:]}
		_ = op.Finish()
	}
}

func pieceKey(index uint64, piece int) []byte {
	if piece == 0 {
		return entryKey(index)
	}
	return binary.BigEndian.AppendUint32(entryKey(index), uint32(piece))
}

func entryKey(index uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), prefixLogEntry), index)
}

func keyIndex(key []byte) uint64  { return binary.BigEndian.Uint64(key[1:]) }
func valueKey(name string) []byte { return append([]byte{prefixLogValue}, name...) }

// Entry returns the entry at an index, or nil.
func (l *diskLog) Entry(index uint64) ([]byte, error) {
	if err := l.db.Acquire(); err != nil {
		return nil, err
	}
	defer l.db.Release()
	it, err := l.db.Pebble().NewIter(&pebble.IterOptions{LowerBound: entryKey(index), UpperBound: entryKey(index + 1)})
	if err != nil {
		return nil, err
	}
	var entry []byte
	for ok := it.First(); ok; ok = it.Next() {
		var piece []byte
		piece, err = it.ValueAndErr()
		entry = append(entry, piece...)
		if err != nil || len(piece) != logPieceBytes {
			break // any further pieces are left of a longer entry
		}
	}
	if err := cmp.Or(err, it.Close()); err != nil {
		return nil, l.db.Explain(err)
	}
	return entry, nil
}

// Value returns a named value, or nil.
func (l *diskLog) Value(name string) ([]byte, error) { return l.db.Get(valueKey(name)) }

// Bounds returns the lowest and highest index, which are 0 if there is no entry.
func (l *diskLog) Bounds() (first, last uint64, err error) {
	if err := l.db.Acquire(); err != nil {
		return 0, 0, err
	}
	defer l.db.Release()
	it, err := l.db.Pebble().NewIter(&pebble.IterOptions{LowerBound: []byte{prefixLogEntry}})
	if err != nil {
		return 0, 0, err
	}
	if it.First() {
		first = keyIndex(it.Key())
		if it.Last() {
			last = keyIndex(it.Key())
		}
	}
	return first, last, l.db.Explain(it.Close())
}

// Reclaim gives back the disk space of the deleted entries before an index.
func (l *diskLog) Reclaim(ctx context.Context, before uint64) error {
	return l.db.Compact(ctx, []byte{prefixLogEntry}, entryKey(before))
}

// Err returns the error that has failed the log, or nil.
func (l *diskLog) Err() error { return l.db.Err() }

// Close releases the files. It returns the error that failed the log, if one did.
func (l *diskLog) Close() error { return l.db.Close() }
