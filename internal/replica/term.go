package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/store"
)

const (
	// entryBytes is where batches stop joining an entry.
	entryBytes = 512 << 10
	// maxBatchBytes keeps out of the log what no store could apply.
	maxBatchBytes = 1 << 30
	// entriesInFlight lets the leader sync one entry while followers sync the last.
	entriesInFlight = 2
	// lazyDelay leaves half of a lazy batch's 10 ms for the syncs.
	lazyDelay = 5 * time.Millisecond
)

// ErrDeposed ends the commits of a term that has lost its leadership.
var ErrDeposed = errors.New("this node no longer leads the group")

var errTermClosed = errors.New("the term is closed")

// A Term is one broker's use of the leader's store. It is that broker's
// [store.Committer]: what arrives while entries are in flight becomes the next one.
type Term struct {
	core   *core
	number uint64 // Raft's term
	store  *store.Store

	over   chan struct{}
	retire func() // closes over
	closed chan struct{}
	close  func()
	wake   chan struct{}
	runner sync.WaitGroup
	// evicted is closed when the machine waits for this term, and so answers none of its entries.
	evicted chan struct{}

	mu      sync.Mutex
	waiting []*proposal
	err     error // fails all that is not yet proposed
	closing bool
	running bool // a goroutine will see what is added to waiting
}

var _ store.Committer = (*Term)(nil)

// A proposal is one entry, with the callbacks of its batches.
type proposal struct {
	entry   []byte
	dones   []func(error)
	urgent  bool
	err     error
	settled chan struct{}
}

func newTerm(c *core, number uint64) *Term {
	t := &Term{
		core: c, number: number, store: c.machine.store.Load(), running: true,
		over: make(chan struct{}), closed: make(chan struct{}), evicted: make(chan struct{}), wake: make(chan struct{}, 1),
	}
	t.retire = sync.OnceFunc(func() { close(t.over) })
	t.close = sync.OnceFunc(t.drain)
	t.runner.Go(t.run)
	return t
}

// Store returns the store to read. It is valid until Close.
func (t *Term) Store() *store.Store { return t.store }

// Done is closed when the term must end: drop the clients, and call Close.
// During a hand-over, commits still succeed until then.
func (t *Term) Done() <-chan struct{} { return t.over }

// Close finishes the commits already accepted, and gives the store back.
func (t *Term) Close() { t.close() }

func (t *Term) drain() {
	t.retire()
	t.mu.Lock()
	t.closing = true
	t.mu.Unlock()
	signal(t.wake)
	t.runner.Wait()
	close(t.closed)
}

// fail ends the term, and returns the first cause.
func (t *Term) fail(cause error) error {
	t.retire()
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
	var p *proposal
	if n := len(t.waiting); n > 0 && len(t.waiting[n-1].entry) < entryBytes && !t.closing {
		p = t.waiting[n-1]
	} else {
		p = new(proposal)
		t.waiting = append(t.waiting, p)
		signal(t.wake)
	}
	if !p.urgent && (!b.Lazy || len(p.entry)+b.Len() >= entryBytes) {
		p.urgent = true
		signal(t.wake)
	}
	p.add(b, done, t.store)
	if t.closing {
		p.err = errTermClosed
	}
	if !t.running {
		// Even a closed term answers in order and never inline.
		t.running = true
		go t.run()
	}
}

func (p *proposal) add(b *store.Batch, done func(error), s *store.Store) {
	if done != nil {
		p.dones = append(p.dones, done)
	}
	if size := b.Len(); size > maxBatchBytes {
		*b = store.Batch{}
		p.err = fmt.Errorf("a batch of %d MiB is too large to replicate", size>>20)
	}
	before := len(p.entry)
	var err error
	if p.entry, err = b.MoveTo(p.entry); err != nil {
		p.err = err
	}
	s.AddBacklog(int64(len(p.entry) - before))
}

// run proposes entries and answers for them, in order.
func (t *Term) run() {
	var flying []*proposal
	var patience <-chan time.Time
	var due bool
	var failure error
	for {
		if len(flying) < entriesInFlight {
			switch p, lazy, stop := t.take(due, len(flying) == 0); {
			case stop:
				return
			case p != nil:
				t.propose(p)
				flying, patience, due = append(flying, p), nil, false
				continue
			case lazy && patience == nil:
				patience = time.After(lazyDelay)
			}
		}
		var settled, evicted chan struct{}
		if len(flying) > 0 {
			settled, evicted = flying[0].settled, t.evicted
		}
		select {
		case <-t.wake:
			continue
		case <-patience:
			due = true
			continue
		case <-evicted:
			failure = t.fail(ErrDeposed)
		case <-settled:
		}
		failure = t.finish(flying[0], failure)
		flying = append(flying[:0], flying[1:]...)
	}
}

// take returns the next proposal, or reports that a lazy one is waiting, or
// that run, if idle, is to stop.
func (t *Term) take(due, idle bool) (p *proposal, lazy, stop bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		t.running = !t.closing || !idle
		return nil, false, !t.running
	}
	if p = t.waiting[0]; !p.urgent && !due && !t.closing {
		return nil, true, false
	}
	t.waiting[0], t.waiting = nil, t.waiting[1:]
	if t.err == nil {
		t.err = p.err
	}
	p.err = t.err
	return p, false, false
}

func (t *Term) propose(p *proposal) {
	p.settled = make(chan struct{})
	// What a broker does about a damaged store must not reach the others.
	if err := t.core.journal.check(t.store.Err()); err != nil {
		p.err = err
	}
	if p.err != nil || len(p.entry) == 0 { // a barrier waits only for its turn
		close(p.settled)
		return
	}
	wait := t.core.replicate(t.number, p.entry)
	go func() {
		p.err = wait()
		close(p.settled)
	}()
}

// finish answers for a proposal, and returns the failure that all later ones share.
func (t *Term) finish(p *proposal, failure error) error {
	if failure == nil && p.err != nil {
		failure = t.fail(p.err)
	}
	t.store.AddBacklog(-int64(len(p.entry)))
	for _, done := range p.dones {
		done(failure)
	}
	return failure
}

// replicate proposes an entry. Its result waits until a majority has synced the
// entry and this node has applied it.
func (c *core) replicate(term uint64, entry []byte) (wait func() error) {
	future := c.raft.ApplyLog(newCommand(term, entry), 0)
	return func() error {
		if err := c.await(future); err != nil {
			return fmt.Errorf("%w: %w", ErrDeposed, err)
		}
		err, _ := future.Response().(error)
		return err
	}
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
