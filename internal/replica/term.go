package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/store"
)

const (
	// entryBytes is where batches stop joining an entry.
	entryBytes = 1 << 20
	// lazyDelay leaves half of a lazy batch's 10 ms for the syncs.
	lazyDelay = 5 * time.Millisecond

	// Clients that wait for each confirmation send again soon after it. If there are at least
	// minGatherClients, the next entry waits for them, since it costs the same for many as for few. It
	// waits as long as gatherRounds entries take to replicate, and maxGather at most.
	minGatherClients = 4
	gatherRounds     = 2
	maxGather        = 2 * time.Millisecond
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

	done       chan struct{}
	signalDone func() // closes done
	closed     chan struct{}
	close      func()
	wake       chan struct{}
	runner     sync.WaitGroup
	// evicted is closed when the machine waits for this term, and so answers none of its entries.
	evicted chan struct{}

	mu       sync.Mutex
	waiting  []*proposal
	err      error // fails all that is not yet proposed
	closing  bool
	running  bool // a goroutine will see what is added to waiting
	expected int  // how many eager batches the next entry waits for
}

var _ store.Committer = (*Term)(nil)

// A proposal is one entry, with the callbacks of its batches.
type proposal struct {
	entry []byte
	dones []func(error)
	eager int  // how many of its batches are not lazy
	full  bool // no more may join
	err   error
}

func newTerm(c *core, number uint64) *Term {
	t := &Term{
		node: c.journal.node, core: c, number: number, store: c.machine.store.Load(), running: true,
		done: make(chan struct{}), closed: make(chan struct{}), evicted: make(chan struct{}), wake: make(chan struct{}, 1),
	}
	t.signalDone = sync.OnceFunc(func() { close(t.done) })
	t.close = sync.OnceFunc(t.drain)
	t.runner.Go(t.run)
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
	t.mu.Lock()
	t.closing = true
	t.mu.Unlock()
	signal(t.wake)
	t.runner.Wait()
	close(t.closed)
}

// fail ends the term, and returns the first cause.
func (t *Term) fail(cause error) error {
	t.signalDone()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.err = cause
	}
	return t.err
}

// Commit implements [store.Committer].
func (t *Term) Commit(b *store.Batch, done func(error)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.proposalForLocked(b.Len())
	if !b.Lazy {
		p.eager++
		if p.eager == 1 || p.eager == t.expected {
			signal(t.wake)
		}
	}
	if done != nil {
		p.dones = append(p.dones, done)
	}
	before := len(p.entry)
	var err error
	p.entry, err = b.MoveTo(p.entry)
	t.store.AddBacklog(int64(len(p.entry) - before))
	if t.closing {
		err = errTermClosed
	}
	p.err = cmp.Or(p.err, err)
	if len(p.entry) >= entryBytes {
		p.full = true
		signal(t.wake)
	}
	if !t.running {
		// Even a closed term answers in order and never inline.
		t.running = true
		go t.run()
	}
}

// Writable implements [store.Committer].
func (t *Term) Writable() store.Format { return max(t.store.Format(), t.node.formats.common()) }

// proposalForLocked returns the proposal that a batch of some size is to join.
func (t *Term) proposalForLocked(size int) *proposal {
	if n := len(t.waiting); n > 0 {
		last := t.waiting[n-1]
		if !last.full && size < entryBytes && !t.closing {
			return last
		}
		last.full = true
	}
	p := new(proposal)
	t.waiting = append(t.waiting, p)
	signal(t.wake)
	return p
}

// run replicates one entry at a time, and answers for it. A second in flight
// would halve the size of each, and could not be checked by [store.Store.Vet].
func (t *Term) run() {
	var gatherUntil time.Time
	for {
		p := t.take(gatherUntil)
		if p == nil {
			return
		}
		began := time.Now()
		err := p.err
		if err == nil {
			err = t.replicate(p.entry)
		}
		if err != nil {
			err = t.fail(err)
		}
		gatherUntil = time.Now().Add(min(gatherRounds*time.Since(began), maxGather))
		t.planGather(p.eager)
		t.store.AddBacklog(-int64(len(p.entry)))
		for _, done := range p.dones {
			done(err)
		}
	}
}

// planGather decides how many batches the next entry waits for. It is called with the number of
// eager batches in the last entry, before their clients are answered.
func (t *Term) planGather(clients int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) > 0 {
		clients += t.waiting[0].eager
	}
	t.expected = 0
	if clients >= minGatherClients {
		t.expected = clients
	}
}

// take waits for the next proposal to be due. It returns nil when run is to stop.
func (t *Term) take(gatherUntil time.Time) *proposal {
	var lazyUntil time.Time
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var timeout <-chan time.Time
		if len(t.waiting) > 0 {
			if lazyUntil.IsZero() {
				lazyUntil = time.Now().Add(lazyDelay)
			}
			p, due := t.waiting[0], lazyUntil
			if p.eager > 0 {
				due = gatherUntil
			}
			gathered := p.eager >= max(t.expected, 1)
			if p.full || t.closing || gathered || time.Until(due) <= 0 {
				t.waiting[0] = nil
				t.waiting = t.waiting[1:]
				p.err = cmp.Or(t.err, p.err)
				return p
			}
			timeout = time.After(time.Until(due))
		} else if t.closing {
			t.running = false
			return nil
		}
		t.mu.Unlock()
		select {
		case <-t.wake:
		case <-timeout:
		}
		t.mu.Lock()
	}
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
	if err := cmp.Or(t.core.journal.check(t.store.Err()), invalid); err != nil || len(entry) == 0 {
		return err // an empty entry is a barrier, which only waits for those before it
	}
	return t.await(t.core.replicate(t.number, entry))
}

// await waits for an entry's outcome, unless none will come in time.
func (t *Term) await(outcome <-chan error) (err error) {
	select {
	case err = <-outcome:
	case <-t.evicted:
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
