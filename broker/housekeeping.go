package broker

import (
	"time"

	"github.com/sirupsen/logrus"
)

// idleness tells how long a destination has been unused.
type idleness struct {
	since    int64 // epoch milliseconds; zero while in use
	enqueued int64
}

// startHousekeeping has the broker look for what has been left too long, if any setting asks.
func (b *Broker) startHousekeeping() {
	shortest := b.opts.AbandonedSubscriptionTimeout
	for _, r := range b.opts.Rules {
		for _, d := range []time.Duration{r.Policy.RemoveWhenIdle, r.Policy.Retain.Age} {
			if d > 0 && (shortest == 0 || d < shortest) {
				shortest = d
			}
		}
	}
	if shortest == 0 {
		return
	}
	b.spawn(func(work *Deferred) {
		ticker := time.NewTicker(min(max(shortest/4, 100*time.Millisecond), 30*time.Second))
		defer ticker.Stop()
		for {
			select {
			case <-b.done:
				return
			case <-ticker.C:
				b.removeAbandoned(work)
				for _, d := range b.destinations.Range {
					b.tidy(work, d)
				}
				work.Flush()
			}
		}
	})
}

func (b *Broker) removeAbandoned(work *Deferred) {
	timeout := b.opts.AbandonedSubscriptionTimeout
	if timeout == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, q := range b.durables {
		if d := q.sub.durable; !d.active && work.now()-d.offlineSince >= timeout.Milliseconds() {
			b.log.WithFields(logrus.Fields{"client": key.clientID, "subscription": key.name}).Info("removing an abandoned durable subscription")
			b.auditUnsubscribe(nil, q)
			b.unsubscribeLocked(work, q)
		}
	}
}

// tidy lets go of a topic's old messages, and removes a destination that has been idle for long enough.
func (b *Broker) tidy(work *Deferred, d *destination) {
	if d.queue == nil && d.retains() {
		b.trimRetained(d, d.policy.Retain, work.now())
	}
	if d.policy.RemoveWhenIdle == 0 || d.permanent.Load() || d.name.IsTemporary() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	enqueued := d.counters.enqueued.Load()
	inUse := enqueued != d.idle.enqueued || d.producers.Load() > 0 || b.consumerCount(d) > 0 || d.queue != nil && !d.queue.isEmpty()
	switch current, _ := b.destinations.Load(d.name); {
	case inUse || current != d:
		d.idle = idleness{enqueued: enqueued}
	case d.idle.since == 0:
		d.idle.since = work.now()
	case work.now()-d.idle.since >= d.policy.RemoveWhenIdle.Milliseconds() && (d.queue == nil || d.queue.dropIfUnused(work)):
		b.auditDeletion(nil, d)
		b.deleteLocked(work, d, nil, nil)
	}
}

func (q *queue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.isEmptyLocked()
}

func (q *queue) isEmptyLocked() bool {
	return q.waiting+q.inFlight+q.damaged.count() == 0 && len(q.arriving) == 0 && q.pins.Load() == 0
}

// dropIfUnused decides and drops in one step, so that no send or consumer slips between.
func (q *queue) dropIfUnused(work *Deferred) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isEmptyLocked() && len(q.consumers) == 0 {
		q.dropLocked(work)
	}
	return q.dropped
}
