package broker

import (
	"cmp"
	"time"
)

// awaitConsumersLocked applies the policy's DispatchStart when a consumer has been attached.
func (q *queue) awaitConsumersLocked(work *Deferred) {
	start := q.policy.DispatchStart
	switch {
	case q.sub != nil || start == DispatchStart{}:
	case start.Consumers > 0 && len(q.consumers) >= start.Consumers:
		q.startDispatchLocked(work)
	case len(q.consumers) == 1:
		stopTimer(q.dispatchStart)
		var timer *time.Timer
		timer = q.b.after(cmp.Or(start.Wait, time.Second), func(work *Deferred) {
			q.mu.Lock()
			defer q.mu.Unlock()
			if q.dispatchStart == timer && !q.dropped {
				q.startDispatchLocked(work)
			}
		})
		q.dispatchStart = timer
	}
}

func (q *queue) startDispatchLocked(work *Deferred) {
	if q.dispatchStart != nil {
		q.dispatchStart.Stop()
		q.dispatchStart = nil
		q.dispatchLocked(work)
	}
}

// suspendedLocked reports whether the queue dispatches nothing for the time being.
func (q *queue) suspendedLocked() bool { return q.paused || q.dispatchStart != nil }
