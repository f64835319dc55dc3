package store

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lazyDelay leaves half of a lazy batch's 10 ms for the sync.
	lazyDelay = 5 * time.Millisecond

	// Clients that wait for each confirmation send again soon after it. If there are at least
	// minGatherClients, the next sync waits for them, since it costs the same for many as for few. It
	// waits as long as gatherSyncs syncs take, and maxGather at most.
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
	expected    int // how many eager commits to wait for, up to gatherUntil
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
	becameLarge := large && !in.large
	awaited := !lazy && (in.eager == 1 || in.eager == in.expected)
	if len(in.waiting) == 1 || becameLarge || awaited {
		in.signal()
	}
	in.large = in.large || large
	start = !in.running
	in.running = true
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

// planGather decides how many commits the next group waits for, and how long. It is called once a
// group is durable, with the time that took, and before its clients are told.
func (in *inbox) planGather(took time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if expected := in.taken + in.eager; expected >= minGatherClients {
		in.expected = expected
		in.gatherUntil = time.Now().Add(min(gatherSyncs*took, maxGather))
	}
}

// take waits for the next group, and swaps it for the empty slice spare. If cleanupDue, it does
// not wait. It returns false when the committer is to stop.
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
		urgent := cleanupDue || in.closed || in.large
		gathered := in.eager >= max(in.expected, 1)
		if urgent || gathered || len(group) > 0 && time.Until(due) <= 0 {
			in.waiting = spare
			in.taken = in.eager
			in.eager, in.expected = 0, 0
			in.large = false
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
