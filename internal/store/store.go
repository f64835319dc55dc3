// Package store keeps a broker's queues, messages and prepared transactions on
// disk, in Pebble.
//
// Every change is a [Batch], applied atomically and in the order committed, and
// reported done only once it is synced. Memory and start-up time depend on the
// number of queues, never on their depth. What a message means, and when it may
// be shown to a consumer, is the caller's concern, and Pebble's own files are
// package engine's. docs/storage-format.md describes the files and keys, and
// defines ref, staged body, delivery mark and floor.
package store

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/group"
)

// Options say where a store lives. Only Dir is needed.
type Options struct {
	Dir    string             // the data directory
	FS     vfs.FS             // nil: engine.SystemDisk
	Logger logrus.FieldLogger // nil: silent

	// Files is shared by all that is opened with these options; nil gives each store its own.
	Files *engine.FileCache

	// ReserveBytes is the free disk space that new messages and moves leave alone.
	// Zero means 256 MiB, or an eighth of a disk smaller than 2 GiB.
	ReserveBytes int64
	// MemTableBytes is how much is written between flushes; zero means 8 MiB.
	// Tests lower it to reach flushes and compactions with little data.
	MemTableBytes int64
}

func (o Options) withDefaults() Options {
	if o.FS == nil {
		o.FS = engine.SystemDisk
	}
	if o.Logger == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		o.Logger = silent
	}
	return o
}

// Engine returns the options for a database in a subfolder of the data directory.
func (o Options) Engine(folder string) engine.Options {
	o = o.withDefaults()
	return engine.Options{FS: o.FS, Dir: o.Dir, Folder: folder, Logger: o.Logger, Files: o.Files, MemTableBytes: o.MemTableBytes}
}

// A role says what a store is used for.
type role uint8

const (
	roleSingle  role = iota // a single broker's store
	roleScratch             // its spilled messages
	roleReplica             // a node's copy of a replicated store; the first damage that is found fails it
)

// unlogged reports whether Pebble runs without its write-ahead log.
func (s *Store) unlogged() bool { return s.role != roleSingle }

// A Store is an open data directory. It is safe for concurrent use.
type Store struct {
	opts Options
	role role
	db   *engine.DB // not open until a scratch store's first commit

	readOnly  bool
	onSkip    func(Ref) // if not nil, a read-only store's scans call it at each damaged message
	damaged   damagedFiles
	confirmer confirmer

	bytes     atomic.Int64 // the head's, as last written
	pastBytes atomic.Int64 // likewise
	format    atomic.Int64 // likewise

	committer *group.Committer[*batchLog] // nil in a read-only store
	backlog   atomic.Int64

	catalog catalog
	space   spaceWatch

	// writeMu guards applier. The committer holds it from the start of a group
	// until its sync, but not while it runs callbacks.
	writeMu sync.Mutex
	applier *applier

	closeOnce func() error
}

var _ Committer = (*Store)(nil)

// Open opens the durable store in opts.Dir, creating it if need be. The caller
// should hold the directory's [Lock].
func Open(opts Options) (*Store, error) { return openAs(roleSingle, opts) }

func openAs(r role, opts Options) (*Store, error) {
	s := newStore(r, opts)
	if err := s.openDurable(); err != nil {
		_ = s.release() // the first error is the cause
		return nil, fmt.Errorf("open the store in %s: %w", opts.Dir, s.withRemedy(err))
	}
	s.start()
	return s, nil
}

// OpenScratch opens an empty store for spilled messages in a subfolder of
// opts.Dir. It never syncs, keeps nothing past Close, and costs neither memory
// nor disk until its first commit.
func OpenScratch(opts Options) (*Store, error) {
	s := newStore(roleScratch, opts)
	_, err := inspectDirectory(s.opts)
	if err == nil {
		err = s.opts.FS.RemoveAll(s.db.Path())
	}
	if err != nil {
		return nil, fmt.Errorf("open the spill store in %s: %w", opts.Dir, err)
	}
	s.start()
	return s, nil
}

func newStore(r role, opts Options) *Store {
	s := &Store{opts: opts.withDefaults(), role: r}
	s.db = engine.New(s.engineOptions())
	s.catalog.queues = make(map[QueueID]*queue)
	s.applier = newApplier(&s.catalog)
	s.space.init(s)
	s.confirmer.store = s
	s.closeOnce = sync.OnceValue(s.close)
	return s
}

func (s *Store) engineOptions() engine.Options {
	o := s.opts.Engine(storeFolder)
	o.Unlogged = s.unlogged()
	o.InlineKeysEnd = bookkeepingEnd
	o.KeepFreeBytes = s.space.floor
	o.DiskFull = func() bool { return s.Full() != nil }
	o.DescribeKeys = s.catalog.cost
	o.OnDamage = s.logDamage
	if s.role == roleScratch {
		o.Folder = spillFolder
		o.Temporary = true
		o.MemTableBytes = cmp.Or(o.MemTableBytes, engine.DefaultMemTableBytes/2)
	}
	return o
}

func (s *Store) openEngine() error {
	if err := s.db.Open(); err != nil {
		return err
	}
	s.applier.db = s.db.Pebble()
	s.applier.out = s.applier.db.NewBatch()
	return nil
}

// openSpill creates a scratch store's files, at its first commit.
func (s *Store) openSpill() error {
	if err := claimDirectory(s.opts); err != nil {
		return err
	}
	return s.openEngine()
}

// openReadOnly opens the store in opts.Dir without changing a file, however
// damaged its tables are. The result takes no commits, and has yet to load its queues.
func openReadOnly(opts Options, view engine.View) (*Store, error) {
	s := newStore(roleSingle, Options{Dir: opts.Dir, FS: opts.FS})
	s.readOnly = true
	if err := s.db.OpenReadOnly(view); err != nil {
		return nil, err
	}
	s.applier.db = s.db.Pebble()
	return s, nil
}

func (s *Store) openDurable() error {
	if err := claimDirectory(s.opts); err != nil {
		return err
	}
	opened, err := s.checkHistory()
	if err != nil {
		return err
	}
	if err := s.dropCheckpoints(); err != nil {
		return err
	}
	s.space.beforeOpen()
	if err := s.openEngine(); err != nil {
		return err
	}
	if err := s.load(); err != nil {
		return s.db.Explain(err)
	}
	return opened()
}

func (s *Store) start() {
	s.space.afterOpen()
	s.startCommitter()
}

// Flush makes what has been applied durable.
func (s *Store) Flush() error { return s.db.Flush() }

// Err returns the error that has failed the store, or nil.
func (s *Store) Err() error { return s.db.Err() }

// DiskUsage returns the bytes that the store's files take, garbage included.
func (s *Store) DiskUsage() int64 { return s.db.DiskUsage() }

// Close finishes the commits already accepted, waits for reads, and releases
// the files. It returns the error that failed the store, if one did; the
// directory can be opened again either way. It must not be called from a
// commit's callback or a read's yield.
func (s *Store) Close() error { return s.closeOnce() }

func (s *Store) close() error {
	if s.committer != nil {
		s.committer.Close()
	}
	return s.release()
}

func (s *Store) release() error {
	s.space.stop()
	err := s.db.Close()
	s.damaged.stop()
	s.confirmer.close()
	return err
}
