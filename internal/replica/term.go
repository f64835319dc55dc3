package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/group"
)

const (
	// entryBytes is where batches stop joining an entry.
	entryBytes = 1 << 20
	// gatherRounds is how many entries' time an entry may wait for the clients of the previous one.
	gatherRounds = 2
)

// ErrDeposed ends the commits of a term that has lost its leadership.
var ErrDeposed = errors.New("this node no longer leads the group")

var errTermClosed = errors.New("the term is closed")

// A Term is one broker's use of the leader's store. It is that broker's
// [store.Committer]: what arrives while an entry is in flight becomes the next one.
type Term struct {
	node   *Node
	core   *core
	number uint64 // Raft's term
	store  *store.Store

	// committer replicates one entry at a time. A second in flight would halve the size of each,
	// and could not be checked by [store.Store.Vet].
	committer *group.Committer[store.Batch]

	done       chan struct{}
	signalDone func() // closes done
	closed     chan struct{}
	close      func()
	// superseded is closed when the state machine waits for this term to close, and so answers none of its entries.
	superseded chan struct{}

	err atomic.Pointer[error] // fails all that is not yet proposed
}

var _ store.Committer = (*Term)(nil)

// A waitingBatch is a batch that is yet to join an entry.
type waitingBatch = group.Commit[store.Batch]

func newTerm(c *core, number uint64) *Term {
	t := &Term{
		node:       c.logStore.node,
		core:       c,
		number:     number,
		store:      c.fsm.store.Load(),
		done:       make(chan struct{}),
		closed:     make(chan struct{}),
		superseded: make(chan struct{}),
	}
	t.signalDone = sync.OnceFunc(func() { close(t.done) })
	t.close = sync.OnceFunc(t.drain)
	t.committer = group.Start(group.Options[store.Batch]{
		Write:        t.commitGroup,
		Refuse:       t.refuseGroup,
		MaxBytes:     entryBytes,
		GatherFactor: gatherRounds,
	})
	return t
}

// Store returns the store to read. It is valid until Close.
func (t *Term) Store() *store.Store { return t.store }

// Done is closed when the term must end: drop the clients, and call Close.
// During a hand-over, commits still succeed until then.
func (t *Term) Done() <-chan struct{} { return t.done }

// Close finishes the commits already accepted, and gives the store back.
func (t *Term) Close() { t.close() }

func (t *Term) drain() {
	t.signalDone()
	t.committer.Close()
	close(t.closed)
}

// fail ends the term, and returns the first cause.
func (t *Term) fail(cause error) error {
	t.signalDone()
	t.err.CompareAndSwap(nil, &cause)
	return *t.err.Load()
}

// Commit implements [store.Committer].
func (t *Term) Commit(b *store.Batch, done func(error)) {
	c := waitingBatch{Batch: *b, Bytes: b.Len(), Lazy: b.Lazy, Done: done}
	*b = store.Batch{Lazy: b.Lazy}
	t.store.AddBacklog(int64(c.Bytes))
	t.committer.Add(c)
}

// AfterGroup implements [store.Committer].
func (t *Term) AfterGroup(f func()) { t.committer.AfterGroup(f) }

// Writable implements [store.Committer].
func (t *Term) Writable() store.Format { return max(t.store.Format(), t.node.formats.common()) }

// commitGroup replicates a group of batches as one entry.
func (t *Term) commitGroup(commits []waitingBatch) error {
	size := totalBytes(commits)
	defer t.store.AddBacklog(-int64(size))
	if failure := t.err.Load(); failure != nil {
		return *failure
	}
	entry, err := joinBatches(commits, size)
	if err == nil {
		err = t.replicate(entry)
	}
	if err != nil {
		return t.fail(err)
	}
	return nil
}

func (t *Term) refuseGroup(commits []waitingBatch) error {
	t.store.AddBacklog(-int64(totalBytes(commits)))
	return t.fail(errTermClosed)
}

func totalBytes(commits []waitingBatch) (size int) {
	for _, c := range commits {
		size += c.Bytes
	}
	return size
}

func joinBatches(commits []waitingBatch, size int) (entry []byte, err error) {
	if len(commits) > 1 { // a large batch comes alone, and becomes the entry without a copy
		entry = make([]byte, 0, size)
	}
	for i := range commits {
		entry, err = commits[i].Batch.MoveTo(entry)
		if err != nil {
			return nil, err
		}
	}
	return entry, nil
}

// replicate proposes an entry and waits for its outcome. It refuses an entry that no store could
// apply, and any entry once the store has failed, so that what a broker does about damage never
// reaches the other nodes.
func (t *Term) replicate(entry []byte) error {
	var invalid error
	if len(entry) > 0 {
		invalid = t.store.Vet(entry)
	}
	if errors.Is(invalid, store.ErrImpossible) {
		t.node.log.WithError(invalid).Error("A change has been refused, and the broker must start again")
	}
	failure := t.core.logStore.stopOnError(t.store.Err())
	if err := cmp.Or(failure, invalid); err != nil {
		return err
	}
	if len(entry) == 0 {
		return nil // an empty entry is a barrier, which only waits for those before it
	}
	return t.await(t.core.replicate(t.number, entry))
}

// await waits for an entry's outcome, unless none will come in time.
func (t *Term) await(outcome <-chan error) (err error) {
	select {
	case err = <-outcome:
	case <-t.superseded:
		err = ErrDeposed
	case <-t.node.Done():
		err = t.node.Err()
	}
	if err != nil && !errors.Is(err, ErrDeposed) {
		return fmt.Errorf("%w: %w", ErrDeposed, err)
	}
	return err
}

// commit commits a batch and waits, or until ctx ends.
func (t *Term) commit(ctx context.Context, b *store.Batch) error {
	result := make(chan error, 1)
	t.Commit(b, func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
