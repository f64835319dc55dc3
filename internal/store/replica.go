package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// ErrImpossible fails a store that was given a batch which contradicts the ones
// before it. That is a defect of the caller's, which [Store.Vet] finds in time.
var ErrImpossible = errors.New("impossible batch")

// A part is what a Pebble is to a replicated group. In either part, the first
// damage that is found fails it for good.
type part uint8

const (
	partNone    part = iota
	partReplica      // a node's copy of the store
	partLog          // the log that makes that copy durable
)

// unlogged reports whether Pebble runs without its write-ahead log.
func (s *Store) unlogged() bool { return s.scratch || s.part == partReplica }

// OpenReplica opens the store in opts.Dir as one node's copy of a replicated
// store. It is changed only by [Store.Apply] and is not synced: a crash takes it
// back to a whole entry no older than the last [Store.Flush], and the caller
// applies the later ones again from its [Log].
func OpenReplica(opts Options) (*Store, error) {
	s := newStore(opts, false)
	s.part = partReplica
	if err := s.openDurable(); err != nil {
		_ = s.release() // the first error is the cause
		return nil, fmt.Errorf("open the store in %s: %w", opts.Dir, err)
	}
	s.start()
	return s, nil
}

// Exists reports whether a store has been created in opts.Dir.
func Exists(opts Options) (bool, error) { return opts.withDefaults().has(storeFolder) }

// Claim marks opts.Dir as amqd's, so that other files may be kept beside the store.
func Claim(opts Options) error { return claimDirectory(opts.withDefaults()) }

func (o Options) has(name string) (bool, error) {
	_, err := o.FS.Stat(o.FS.PathJoin(o.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Len returns the size of the batch's operations in bytes.
func (b *Batch) Len() int {
	if b.log == nil {
		return 0
	}
	return len(b.log.bytes)
}

// MoveTo appends the batch to an entry, which may be empty, and leaves the batch
// empty. An entry has the effect of its batches in order, and is atomic.
func (b *Batch) MoveTo(entry []byte) ([]byte, error) {
	l := b.log
	if l == nil {
		return entry, nil
	}
	b.log = nil
	defer l.recycle()
	switch {
	case l.err != nil:
		return entry, l.err
	case len(entry) == 0 && cap(l.bytes) > maxPooledLogBytes:
		return l.bytes, nil // too large to be recycled, or copied for nothing
	case len(entry) == 0:
		return append(entry, l.bytes...), nil
	default:
		return append(entry, l.bytes[1:]...), nil // the entry has its version already
	}
}

// Apply writes an entry, which may be empty, together with its index in the log.
// An error fails the store.
func (s *Store) Apply(index uint64, entry []byte) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	s.space.beforeWrite(int64(len(entry)))
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	err := s.ledger.apply(appendUints(make([]byte, 0, 16), batchVersion, opSetApplied, index))
	if err == nil && len(entry) > 0 {
		err = s.ledger.apply(entry)
	}
	if err == nil {
		err = s.write(pebble.NoSync)
	}
	if s.failOn(err); len(s.ledger.dropped) > 0 {
		s.Commit(new(Batch), nil) // wakes the committer to its chores
	}
	return s.disk.failure()
}

// CheckSpace brings [Store.Full] up to date on a store that is not being written.
func (s *Store) CheckSpace() { s.space.check() }

// Applied returns the index of the last entry that the store holds, or 0.
func (s *Store) Applied() (uint64, error) {
	value, err := s.get([]byte{prefixApplied})
	if value == nil {
		return 0, err
	}
	d := decoder{rest: value}
	return d.uint(), d.err
}

// get returns nil for a key that is not there.
func (s *Store) get(key []byte) ([]byte, error) {
	if err := s.enter(); err != nil {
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
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	return errors.Join(s.db.Load().Flush(), s.disk.failure())
}

// Err returns the error that has failed the store, or nil.
func (s *Store) Err() error { return s.disk.failure() }

// Abandoned returns a batch that frees the staged messages that no [Branch]
// names. A new leader commits it, in place of what [Open] does by itself.
func (s *Store) Abandoned() (*Batch, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.users.Done()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	branches, err := s.ledger.readBranches()
	if err != nil {
		return nil, s.explain(err)
	}
	abandoned := maps.Clone(s.ledger.bodies.staged)
	for _, branch := range branches {
		for _, send := range branch.Sends {
			delete(abandoned, send.Body)
		}
	}
	b := new(Batch)
	for _, id := range slices.Sorted(maps.Keys(abandoned)) {
		b.Unstage(id)
	}
	return b, nil
}

// AddBacklog makes [Store.Backlog] count bytes that are on their way to Apply.
// The caller takes them off again.
func (s *Store) AddBacklog(bytes int64) { s.inbox.backlog.Add(bytes) }
