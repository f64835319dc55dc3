// Package engine opens Pebble, and holds all that depends on Pebble's internals: the names and formats
// of its files, its log, manifest and blob files, and its hooks for compactions and the file system.
//
// A failed write or a damaged file fails one [DB], with an error that names the cause, and never the
// process. An upgrade of Pebble needs a review of this package alone, since a test keeps others to
// Pebble's batches, iterators and file system interface. What keys and values mean is the caller's concern.
package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// ErrClosed ends the commits and reads that come after Close.
var ErrClosed = errors.New("the store is closed")

// A DB is one Pebble database. It is safe for concurrent use.
type DB struct {
	opts     Options
	readOnly bool
	guard    *guard
	pebble   atomic.Pointer[pebble.DB] // nil until it is open

	compactions compactions
	sweeper     sweeper

	// mu guards closed, so that no use begins once Close waits for users.
	mu     sync.Mutex
	closed bool
	users  sync.WaitGroup

	closeOnce func() error
}

// New returns a database that has touched no file yet. Close it even if Open fails.
func New(opts Options) *DB {
	db := &DB{opts: opts, guard: newGuard(opts.FS, !opts.Temporary)}
	db.guard.canSpare = db.canSpare
	db.compactions.init(db.guard)
	db.sweeper.init(db)
	db.closeOnce = sync.OnceValue(db.close)
	return db
}

// Open opens the database, creating it if need be. Its data directory must exist.
func (db *DB) Open() error {
	fresh, err := CheckManifest(db.opts.FS, db.Path())
	if err != nil {
		return err
	}
	dir, err := canonicalPath(db.opts.FS, db.opts.Dir)
	if err != nil {
		return err
	}
	db.guard.folder = db.opts.FS.PathJoin(dir, db.opts.Folder)
	options := db.pebbleOptions()
	db.guard.logStride = int(options.MemTableSize / logStrides)
	opened, err := pebble.Open(db.guard.folder, options)
	if err != nil {
		return cmp.Or(db.Err(), db.explainOpen(err))
	}
	db.pebble.Store(opened)
	if err := db.checkBlobsExist(); err != nil {
		return cmp.Or(db.Err(), err)
	}
	db.compactions.resume()
	if fresh && !db.opts.Temporary {
		// Pebble starts its first log before it adopts the format, so that log
		// would lack the marks that expose damage. A flush starts another.
		err = opened.Flush()
	}
	return cmp.Or(db.Err(), err)
}

// Path returns the folder that Pebble owns.
func (db *DB) Path() string { return db.opts.FS.PathJoin(db.opts.Dir, db.opts.Folder) }

// Pebble returns the database to read and write, or nil before Open. Pebble is told that every write
// succeeds, so a writer must call Err afterwards. A use that Close could overlap needs Acquire.
func (db *DB) Pebble() *pebble.DB { return db.pebble.Load() }

// Acquire keeps the database open until Release. It fails once the database has failed or is closed.
func (db *DB) Acquire() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return ErrClosed
	}
	if err := db.Err(); err != nil {
		return err
	}
	db.users.Add(1)
	return nil
}

// Release ends the use that Acquire began.
func (db *DB) Release() { db.users.Done() }

// Err returns the error that has failed the database, or nil.
func (db *DB) Err() error { return db.guard.failure() }

// Fail fails the database for good: nothing more reaches the disk. The first cause is kept.
func (db *DB) Fail(cause error) { db.guard.fail(cause) }

// FailCommit is Fail for the outcome of a write, which may be nil.
func (db *DB) FailCommit(err error) {
	if err != nil {
		db.Fail(fmt.Errorf("commit: %w", db.Explain(err)))
	}
}

// Stopping reports whether the database has failed or begun to close, so that long work should end.
func (db *DB) Stopping() bool { return db.guard.compactionsStopped() }

// Get returns nil for a key that is not there.
func (db *DB) Get(key []byte) ([]byte, error) {
	if err := db.Acquire(); err != nil {
		return nil, err
	}
	defer db.Release()
	value, closer, err := db.Pebble().Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, db.Explain(err)
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// Flush puts all that has been written into tables, and so makes it durable.
func (db *DB) Flush() error {
	if err := db.Acquire(); err != nil {
		return err
	}
	defer db.Release()
	return errors.Join(db.Pebble().Flush(), db.Err())
}

// Compact gives back the disk space of what was deleted in a range of keys.
func (db *DB) Compact(ctx context.Context, from, to []byte) error {
	if err := db.Acquire(); err != nil {
		return err
	}
	defer db.Release()
	err := db.Pebble().Compact(ctx, from, to, true)
	return cmp.Or(db.Err(), err)
}

// Close waits for those who have called Acquire, and releases the files. It returns the error that
// failed the database, if one did; the folder can be opened again either way.
func (db *DB) Close() error { return db.closeOnce() }

func (db *DB) close() error {
	db.mu.Lock()
	db.closed = true
	db.mu.Unlock()
	db.sweeper.stop()
	db.guard.stopCompactions()
	db.users.Wait()
	opened := db.Pebble()
	if opened == nil {
		return db.Err()
	}
	var flushErr, wipeErr error
	if !db.opts.Temporary && !db.readOnly && db.Err() == nil {
		// Damage at the end of a log passes for a torn write; in a table it cannot.
		flushErr = opened.Flush()
	}
	closeErr := opened.Close()
	if db.opts.Temporary {
		wipeErr = db.opts.FS.RemoveAll(db.Path())
	}
	return errors.Join(db.Err(), flushErr, closeErr, wipeErr)
}
