package broker

import "github.com/amqd/amqd/openwire"

// SetPaused stops or resumes dispatch from the queues that name matches. Sends and browses go on.
// A pause is stored with its queue. A resume overrules a policy's pause only until the next start.
func (o Operator) SetPaused(name openwire.Destination, paused bool) error {
	return o.doAndSync(func(work *Deferred) error {
		found := false
		o.b.forEachMatching(name, func(d *destination) {
			if d.queue != nil {
				found = true
				d.queue.setPaused(work, paused)
			}
		})
		if !found {
			return Refusef(ErrNotFound, "%s: %w", name, ErrNotFound)
		}
		return nil
	})
}

// SetQueuePaused is SetPaused for the one queue that has this very name, even if it has a wildcard.
func (o Operator) SetQueuePaused(name openwire.Destination, paused bool) error {
	q, err := o.queue(name)
	if err != nil {
		return err
	}
	return o.doAndSync(func(work *Deferred) error {
		q.setPaused(work, paused)
		return nil
	})
}

func (q *queue) setPaused(work *Deferred, paused bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped || alwaysPaused(q.name) {
		return
	}
	changed := q.pausedByOperator != paused
	q.paused, q.pausedByOperator = paused, paused
	if changed && q.stored {
		q.saveChangesLocked()
	}
	q.dispatchLocked(work)
}
