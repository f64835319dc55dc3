package client

import "sync"

// callbacks runs the caller's functions one at a time.
//
// A connection that reconnects runs them all through later, and not on its reader: a Handler's
// SendAsync may have to wait for a confirmation or for the next link, which takes the reader.
type callbacks struct {
	running sync.Mutex // held during each call; taken before any other lock

	mu       sync.Mutex // guards the fields below
	queue    []func()
	draining bool
}

// later runs f after those before it, on a goroutine that lasts while there are any.
func (q *callbacks) later(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = append(q.queue, f)
	if !q.draining {
		q.draining = true
		go q.drain()
	}
}

func (q *callbacks) drain() {
	for {
		q.mu.Lock()
		batch := q.queue
		q.queue, q.draining = nil, len(batch) > 0
		q.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, f := range batch {
			q.running.Lock()
			f()
			q.running.Unlock()
		}
	}
}
