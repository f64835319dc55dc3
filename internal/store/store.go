// Package store keeps a broker's queues, messages and prepared transactions on
// disk, in Pebble.
//
// Every change is a [Batch], applied atomically and in the order committed, and
// reported done only once it is synced. Memory and start-up time depend on the
// number of queues, never on their depth. What a message means, and when it may
// be shown to a consumer, is the caller's concern. docs/storage-format.md
// describes the files and keys, and defines ref, staged body, delivery mark and floor.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store/group"
)

// ErrClosed ends the commits and reads that come after Close.
var ErrClosed = errors.New("the store is closed")

// Options say where a store lives. Only Dir is needed.
type Options struct {
	Dir    string             // the data directory
	FS     vfs.FS             // nil: SystemDisk
	Logger logrus.FieldLogger // nil: silent

	// Files is shared by all that is opened with these options; nil gives each store its own.
	Files *FileCache

	// ReserveBytes is the free disk space that new messages and moves leave alone.
	// Zero means 256 MiB, or an eighth of a disk smaller than 2 GiB.
	ReserveBytes int64
	// MemTableBytes is how much is written between flushes; zero means 8 MiB.
	// Tests lower it to reach flushes and compactions with little data.
	MemTableBytes int64
}

func (o Options) withDefaults() Options {
	if o.FS == nil {
		o.FS = SystemDisk
	}
	if o.Logger == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		o.Logger = silent
	}
	return o
}

// A Store is an open data directory. It is safe for concurrent use.
type Store struct {
	opts    Options
	scratch bool
	role    role
	disk    *guard
	db      atomic.Pointer[pebble.DB] // nil until a scratch store's first commit

	readOnly  bool
	onSkip    func(Ref) // if not nil, a read-only store's scans call it at each damaged message
	damaged   damagedFiles
	confirmer confirmer

	bytes  atomic.Int64 // the head's, as last written
	format atomic.Int64 // likewise

	committer *group.Committer[*batchLog] // nil in a read-only store
	backlog   atomic.Int64

	catalog     catalog
	space       spaceWatch
	sweeper     sweeper
	compactions compactions

	// writeMu guards applier. The committer holds it from the start of a group
	// until its sync, but not while it runs callbacks.
	writeMu sync.Mutex
	applier *applier

	// useMu guards closed, so that no use of db begins once Close waits for users.
	useMu  sync.Mutex
	closed bool
	users  sync.WaitGroup

	closeOnce func() error
}

var _ Committer = (*Store)(nil)

// Open opens the durable store in opts.Dir, creating it if need be. The caller
// should hold the directory's [Lock].
func Open(opts Options) (*Store, error) { return openAs(roleSingle, opts) }

func openAs(r role, opts Options) (*Store, error) {
	s := newStore(opts, false)
	s.role = r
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
	s := newStore(opts, true)
	_, err := inspectDirectory(s.opts)
	if err == nil {
		err = s.opts.FS.RemoveAll(s.path())
	}
	if err != nil {
		return nil, fmt.Errorf("open the spill store in %s: %w", opts.Dir, err)
	}
	s.start()
	return s, nil
}

func newStore(opts Options, scratch bool) *Store {
	s := &Store{opts: opts.withDefaults(), scratch: scratch}
	s.disk = newGuard(s.opts.FS, !scratch)
	s.catalog.queues = make(map[QueueID]*queue)
	s.applier = newApplier(&s.catalog)
	s.space.init(s)
	s.disk.canSpare = s.space.canSpare
	s.sweeper.init(s)
	s.confirmer.store = s
	s.compactions.init(s.disk)
	s.closeOnce = sync.OnceValue(s.close)
	return s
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
		return s.explain(err)
	}
	return opened()
}

func (s *Store) start() {
	s.space.afterOpen()
	s.startCommitter()
}

// path is the folder that Pebble owns.
func (s *Store) path() string {
	if s.scratch {
		return s.opts.FS.PathJoin(s.opts.Dir, spillFolder)
	}
	if s.role == roleLog {
		return s.opts.FS.PathJoin(s.opts.Dir, logFolder)
	}
	return s.opts.FS.PathJoin(s.opts.Dir, storeFolder)
}

// acquire keeps the store open until the caller calls s.users.Done.
func (s *Store) acquire() error {
	s.useMu.Lock()
	defer s.useMu.Unlock()
	if s.closed {
		return ErrClosed
	}
	if err := s.disk.failure(); err != nil {
		return err
	}
	s.users.Add(1)
	return nil
}

// get returns nil for a key that is not there.
func (s *Store) get(key []byte) ([]byte, error) {
	if err := s.acquire(); err != nil {
		return nil, err
	}
	defer s.users.Done()
	value, closer, err := s.db.Load().Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, s.explain(err)
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// Flush makes what has been applied durable.
func (s *Store) Flush() error {
	if err := s.acquire(); err != nil {
		return err
	}
	defer s.users.Done()
	return errors.Join(s.db.Load().Flush(), s.disk.failure())
}

// Err returns the error that has failed the store, or nil.
func (s *Store) Err() error { return s.disk.failure() }

// DiskUsage returns the bytes that the store's files take, garbage included.
func (s *Store) DiskUsage() (size int64) {
	// Pebble's own figure leaves out the blob files that it found when it opened.
	disk := s.opts.FS
	names, _ := disk.List(s.path()) // a scratch store may have no folder yet
	for _, name := range names {
		if info, err := disk.Stat(disk.PathJoin(s.path(), name)); err == nil {
			size += info.Size()
		}
	}
	return size
}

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
	s.useMu.Lock()
	s.closed = true
	s.useMu.Unlock()
	s.space.stop()
	s.sweeper.stop()
	s.disk.stopCompactions()
	s.users.Wait()
	s.damaged.stop()
	s.confirmer.close()
	db := s.db.Load()
	if db == nil {
		return s.disk.failure()
	}
	var flushErr, wipeErr error
	if !s.scratch && !s.readOnly && s.disk.failure() == nil {
		// Damage at the end of a log passes for a torn write; in a table it cannot.
		flushErr = db.Flush()
	}
	closeErr := db.Close()
	if s.scratch {
		wipeErr = s.opts.FS.RemoveAll(s.path())
	}
	return errors.Join(s.disk.failure(), flushErr, closeErr, wipeErr)
}
