package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// ErrImpossible fails a store that was given a batch which contradicts the ones
// before it. That is a defect of the caller's, which [Store.Vet] finds in time.
var ErrImpossible = errors.New("impossible batch")

// OpenReplica opens the store in opts.Dir as one node's copy of a replicated
// store. It is changed only by [Store.Apply] and is not synced: a crash takes it
// back to a whole entry no older than the last [Store.Flush], and the caller
// applies the later ones again from its log.
func OpenReplica(opts Options) (*Store, error) { return openAs(roleReplica, opts) }

// CheckSeed reads the files of the single broker's store that opts.Dir has or
// had, and refuses any damage. A group that began with it would have no sound copy.
func CheckSeed(ctx context.Context, opts Options) error {
	opts = opts.withDefaults()
	if err := errors.Join(finishInstall(opts), finishSalvage(opts)); err != nil {
		return err
	}
	exists, err := Exists(opts)
	if err != nil {
		return err
	}
	confirmed, _, err := readConfirmation(opts)
	if err != nil || !exists && confirmed.at == 0 {
		return err
	}
	opts.Logger.Infof("checking the store in %s before it becomes a group's", opts.Dir)
	x, err := inspect(ctx, opts)
	if err != nil {
		return err
	}
	defer x.close()
	if len(x.Damage) > 0 {
		return fmt.Errorf("%w; %s", x.Damage[0], Remedy(opts.Dir))
	}
	return nil
}

// MarkSingle records what a closed replica holds, so that a single broker refuses to start on less.
func MarkSingle(opts Options) error {
	opts = opts.withDefaults()
	h, err := readHistory(opts)
	if err != nil {
		return err
	}
	return writeConfirmation(opts, confirmNow(h.reached))
}

// Apply writes an entry, which may be empty, together with its index in the log.
// An error fails the store.
func (s *Store) Apply(index uint64, entry []byte) error {
	if err := s.db.Acquire(); err != nil {
		return err
	}
	defer s.db.Release()
	s.space.beforeWrite(int64(len(entry)))
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	err := s.applier.apply(appendUints(make([]byte, 0, 16), batchVersion, opSetApplied, index))
	if err == nil && len(entry) > 0 {
		err = s.applier.apply(entry)
	}
	if err == nil {
		err = s.write(pebble.NoSync)
	}
	s.db.FailCommit(err)
	if len(s.applier.dropped) > 0 {
		s.Commit(new(Batch), nil) // wakes the committer to clear the dropped queues
	}
	return s.db.Err()
}

// CheckSpace brings [Store.Full] up to date on a store that is not being written.
func (s *Store) CheckSpace() { s.space.check() }

// Applied returns the index of the last entry that the store holds, or 0.
func (s *Store) Applied() (uint64, error) {
	value, err := s.db.Get([]byte{prefixApplied})
	if value == nil {
		return 0, err
	}
	d := decoder{rest: value}
	return d.uint(), d.err
}

// Abandoned returns a batch that frees the staged messages that no [Branch]
// names. A new leader commits it, in place of what [Open] does by itself.
func (s *Store) Abandoned() (*Batch, error) {
	if err := s.db.Acquire(); err != nil {
		return nil, err
	}
	defer s.db.Release()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	abandoned, err := s.applier.abandonedBodies()
	if err != nil {
		return nil, s.db.Explain(err)
	}
	b := new(Batch)
	for _, id := range abandoned {
		b.Unstage(id)
	}
	return b, nil
}

// AddBacklog makes [Store.Backlog] count bytes that are on their way to Apply.
// The caller takes them off again.
func (s *Store) AddBacklog(bytes int64) { s.backlog.Add(bytes) }
