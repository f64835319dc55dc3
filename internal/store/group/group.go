// Package group decides when waiting commits become a group that shares one write.
//
// A group is what arrived while the previous one was being written, and just after. Commits are
// written and answered in the order in which they were added, by one goroutine. What a commit holds,
// and whether a write is a sync or a round of replication, is the caller's concern.
package group

import (
	"slices"
	"sync"
	"time"
)

const (
	// lazyDelay leaves half of a lazy commit's 10 ms for the write.
	lazyDelay = 5 * time.Millisecond

	// Clients that wait for each confirmation send again soon after it. If there are at least
	// minGatherClients, the next write waits for them, since it costs the same for many as for few.
	// It waits for maxGather at most.
	minGatherClients = 4
	maxGather        = 2 * time.Millisecond
)

// A Commit is a batch that waits to be written.
type Commit[B any] struct {
	Batch  B
	Bytes  int
	Lazy   bool        // it may wait a few milliseconds for others
	Urgent bool        // its group must wait for no more commits
	Done   func(error) // may be nil
}

// Options say how groups are written. The functions run on the committer's goroutine, and must not
// keep the slice that they are given.
type Options[B any] struct {
	// Write makes a group durable. Its error goes to each commit's Done.
	Write func([]Commit[B]) error
	// Refuse takes the place of Write for commits that were added after Close.
	Refuse func([]Commit[B]) error
	// Background, if not nil, does one short step of other work before each group, until Close.
	// While it reports that more is left, the committer waits for nothing.
	Background func() (more bool)

	// MaxBytes, if not zero, is the size at which a group takes no more commits. A commit of that
	// size is a group by itself.
	MaxBytes int
	// GatherFactor is how long a group waits for the clients of the previous one, as a multiple of
	// the time that its Write took. Zero means that it does not wait.
	GatherFactor time.Duration
}

// A Committer collects commits into groups, and writes one group at a time.
type Committer[B any] struct {
	opts    Options[B]
	wake    chan struct{}
	stopped sync.WaitGroup
	after   []func() // belongs to the committer's goroutine

	mu      sync.Mutex   // guards the fields below
	waiting []pending[B] // commits join the last
	spare   []Commit[B]  // empty; the memory of the group that was last written
	closed  bool
	running bool // a goroutine will see what is added to waiting

	expected    int // how many eager commits the next group waits for, up to gatherUntil
	gatherUntil time.Time
}

// A pending is a group that is yet to be written.
type pending[B any] struct {
	commits []Commit[B]
	bytes   int
	eager   int  // how many of its commits are not lazy
	urgent  bool // one of its commits is urgent, or it has reached MaxBytes
	late    bool // its commits came after Close
}

// Start starts a committer, which runs until Close.
func Start[B any](opts Options[B]) *Committer[B] {
	c := &Committer[B]{opts: opts, wake: make(chan struct{}, 1), running: true}
	c.stopped.Go(c.run)
	return c
}

// Add never blocks, and never calls Done itself. Done may call Add.
func (c *Committer[B]) Add(commit Commit[B]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.needsNewGroupLocked(commit) {
		c.waiting = append(c.waiting, pending[B]{commits: c.spare, late: c.closed})
		c.spare = nil
		c.signal()
	}
	g := &c.waiting[len(c.waiting)-1]
	g.commits = append(g.commits, commit)
	g.bytes += commit.Bytes
	if !commit.Lazy {
		g.eager++
		if g.eager == 1 || g.eager == c.expected {
			c.signal()
		}
	}
	if !g.urgent && (commit.Urgent || c.reachesMax(g.bytes)) {
		g.urgent = true
		c.signal()
	}
	if !c.running {
		// Even a closed committer answers in order and never inline.
		c.running = true
		go c.run()
	}
}

func (c *Committer[B]) needsNewGroupLocked(commit Commit[B]) bool {
	if len(c.waiting) == 0 {
		return true
	}
	last := &c.waiting[len(c.waiting)-1]
	return last.late != c.closed || c.reachesMax(last.bytes) || c.reachesMax(commit.Bytes)
}

func (c *Committer[B]) reachesMax(bytes int) bool {
	return c.opts.MaxBytes > 0 && bytes >= c.opts.MaxBytes
}

func (c *Committer[B]) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Close returns once the commits added before it are written and answered. Done must not call it.
func (c *Committer[B]) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.signal()
	c.stopped.Wait()
}

func (c *Committer[B]) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

func (c *Committer[B]) run() {
	var spare []Commit[B]
	for {
		var busy bool
		if c.opts.Background != nil && !c.isClosed() {
			busy = c.opts.Background()
		}
		g, ok := c.take(spare, busy)
		if !ok {
			return
		}
		if len(g.commits) > 0 {
			c.writeAndAnswer(g)
		}
		clear(g.commits)
		spare = g.commits[:0]
	}
}

func (c *Committer[B]) writeAndAnswer(g pending[B]) {
	write := c.opts.Write
	if g.late {
		write = c.opts.Refuse
	}
	began := time.Now()
	err := write(g.commits)
	c.planGather(g.eager, time.Since(began))
	for i := range g.commits {
		if done := g.commits[i].Done; done != nil {
			done(err)
		}
	}
	for _, f := range c.after {
		f()
	}
	clear(c.after)
	c.after = c.after[:0]
}

// AfterGroup is for a commit's Done. It has f called once the whole group has been answered.
func (c *Committer[B]) AfterGroup(f func()) { c.after = append(c.after, f) }

// planGather decides how many commits the next group waits for, and how long. It is called before
// the clients of the last group are answered, so none of them is counted twice.
func (c *Committer[B]) planGather(clients int, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) > 0 {
		clients += c.waiting[0].eager
	}
	if clients >= minGatherClients && c.opts.GatherFactor > 0 {
		c.expected = clients
		c.gatherUntil = time.Now().Add(min(c.opts.GatherFactor*took, maxGather))
	}
}

// take waits for the next group to be due, and returns false when run is to stop. If busy, it does
// not wait, and may return an empty group. A later group uses the memory of spare.
func (c *Committer[B]) take(spare []Commit[B], busy bool) (pending[B], bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spare == nil {
		c.spare = spare
	}
	for len(c.waiting) == 0 {
		if c.closed {
			c.running = false
			return pending[B]{}, false
		}
		if busy {
			return pending[B]{}, true
		}
		c.sleepLocked(nil)
	}
	if !busy {
		c.awaitDueLocked()
	}
	g := c.waiting[0]
	c.waiting = slices.Delete(c.waiting, 0, 1)
	c.expected = 0
	return g, true
}

// awaitDueLocked returns when the first waiting group has no reason to wait for more commits.
func (c *Committer[B]) awaitDueLocked() {
	lazyUntil := time.Now().Add(lazyDelay)
	for {
		g := &c.waiting[0]
		gathered := g.eager >= max(c.expected, 1)
		if gathered || g.urgent || len(c.waiting) > 1 || c.closed {
			return
		}
		due := lazyUntil
		if g.eager > 0 {
			due = c.gatherUntil
		}
		wait := time.Until(due)
		if wait <= 0 {
			return
		}
		c.sleepLocked(time.After(wait))
	}
}

// sleepLocked releases mu until there is a signal or the timeout, which may be nil, has passed.
func (c *Committer[B]) sleepLocked(timeout <-chan time.Time) {
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-c.wake:
	case <-timeout:
	}
}
