package broker

import (
	"cmp"
	"time"
)

// awaitConsumersLocked applies the policy's DispatchStart when a consumer has been attached.
func (q *queue) awaitConsumersLocked(t *Turn) {
	start := q.policy.DispatchStart
	switch {
	case q.sub != nil || start == DispatchStart{}:
	case start.Consumers > 0 && len(q.attachments) >= start.Consumers:
		q.startDispatchLocked(t)
	case len(q.attachments) == 1:
		stopTimer(q.dispatchStart)
		var timer *time.Timer
		timer = q.b.after(cmp.Or(start.Wait, time.Second), func(t *Turn) {
			q.mu.Lock()
			defer q.mu.Unlock()
			if q.dispatchStart == timer && !q.dropped {
				q.startDispatchLocked(t)
			}
		})
		q.dispatchStart = timer
	}
}

func (q *queue) startDispatchLocked(t *Turn) {
	if q.dispatchStart != nil {
		q.dispatchStart.Stop()
		q.dispatchStart = nil
		q.dispatchLocked(t)
	}
}

// suspendedLocked reports whether the queue dispatches nothing for the time being.
func (q *queue) suspendedLocked() bool { return q.paused || q.dispatchStart != nil }
