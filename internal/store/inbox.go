package store

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lazyDelay leaves half of a lazy batch's 10 ms for the sync.
	lazyDelay = 5 * time.Millisecond

	// Clients that wait for each confirmation come back soon after it. From
	// minCrowd of them up, the next sync waits for them, as long as gatherSyncs
	// would take and maxGather at most, since a sync costs the same for many as for few.
	minGatherClients = 4
	gatherSyncs      = 3
	maxGather        = 2 * time.Millisecond
)

type commit struct {
	log  *batchLog // nil for a barrier
	done func(error)
	late bool // it came after Close
}

// An inbox holds the commits that wait for the committer, and decides when they make a group.
type inbox struct {
	backlog atomic.Int64
	wake    chan struct{}
	stopped sync.WaitGroup

	mu      sync.Mutex
	waiting []commit
	eager   int  // how many in waiting are not lazy
	large   bool // waiting would fill a write
	closed  bool
	running bool // a goroutine will see what is added to waiting

	taken       int // how many in the last group were not lazy
	expected    int // how many to wait for, up to gatherUntil
	gatherUntil time.Time
}

// add reports whether the caller must start a committer.
func (in *inbox) add(c commit, lazy bool) (start bool) {
	large := c.log != nil && in.backlog.Add(int64(len(c.log.bytes))) >= writeBytes
	in.mu.Lock()
	defer in.mu.Unlock()
	c.late = in.closed
	in.waiting = append(in.waiting, c)
	if !lazy {
		in.eager++
	}
	if len(in.waiting) == 1 || large && !in.large || !lazy && (in.eager == 1 || in.eager == in.expected) {
		in.signal()
	}
	in.large = in.large || large
	start, in.running = !in.running, true
	return start
}

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *inbox) close() {
	in.mu.Lock()
	in.closed = true
	in.mu.Unlock()
	in.signal()
	in.stopped.Wait()
}

// planGather is called once a group is durable, which took so long, and before its clients are told.
func (in *inbox) planGather(took time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if expected := in.taken + in.eager; expected >= minGatherClients {
		in.expected, in.gatherUntil = expected, time.Now().Add(min(gatherSyncs*took, maxGather))
	}
}

// take waits for the next group, and swaps it for the empty slice spare. With
// chores to do it waits for nothing. It returns false when the committer is to stop.
func (in *inbox) take(spare []commit, cleanupDue bool) ([]commit, bool) {
	var lazyUntil time.Time
	for {
		in.mu.Lock()
		group := in.waiting
		if in.closed && len(group) == 0 {
			in.running = false
			in.mu.Unlock()
			return nil, false
		}
		if len(group) > 0 && lazyUntil.IsZero() {
			lazyUntil = time.Now().Add(lazyDelay)
		}
		due := lazyUntil
		if in.eager > 0 {
			due = in.gatherUntil
		}
		if cleanupDue || in.closed || in.large || in.eager >= max(in.expected, 1) || len(group) > 0 && time.Until(due) <= 0 {
			in.waiting, in.taken, in.eager, in.expected, in.large = spare, in.eager, 0, 0, false
			in.mu.Unlock()
			return group, true
		}
		in.mu.Unlock()

		var timeout <-chan time.Time
		if len(group) > 0 {
			timeout = time.After(time.Until(due))
		}
		select {
		case <-in.wake:
		case <-timeout:
		}
	}
}
