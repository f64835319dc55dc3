package broker

import (
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// maxAdvisoryBacklog bounds the advisories that wait for one subscriber, beyond its replay.
const maxAdvisoryBacklog = 1 << 15

// A backlogLimit is a PendingLimit worked out for one subscriber.
type backlogLimit struct {
	*PendingLimit
	count int64
}

func newBacklogLimit(p *PendingLimit, info *openwire.ConsumerInfo) *backlogLimit {
	if p == nil {
		return nil
	}
	count := int64(p.Count)
	if p.Multiplier > 0 {
		count = int64(float64(info.PrefetchSize) * p.Multiplier)
	}
	if asked := int64(info.MaximumPendingMessageLimit); asked > 0 && (count < 0 || asked < count) {
		count = asked
	}
	if count < 0 {
		return nil
	}
	return &backlogLimit{p, count}
}

// limitBacklogLocked deals with a subscriber that a new message has found behind.
func (q *queue) limitBacklogLocked(work *Deferred) {
	if q.sub == nil || q.waiting == 0 || len(q.consumers) == 0 {
		return
	}
	qc := q.consumers[0]
	if qc.slow != nil {
		qc.windowFullLocked(work)
	}
	if !q.sub.bounded {
		return
	}
	// What waits only for the socket is within the prefetch, and no backlog.
	allowed := int64(max(qc.c.credit.Load(), 0)) + q.sub.replayed
	bound := allowed + maxAdvisoryBacklog
	if q.sub.limit == nil && q.b.budget.Memory.Exhausted() && q.bytes[inMemory].Load() > q.b.budget.Memory.Share() {
		bound = min(bound, max(q.waiting-1, q.sub.replayed)) // no producer can be held back for an advisory
	}
	limit := bound
	if q.sub.limit != nil {
		limit = allowed + q.sub.limit.count
	}
	for q.waiting > limit {
		victims := q.victimsLocked(work)
		if len(victims) == 0 {
			if q.waiting > bound {
				qc.c.conn.outbox.Abort(fmt.Errorf("%w: consumer %s has left %d advisories unread; reconnect for a replay",
					ErrLimit, qc.c.info.ConsumerID, q.waiting))
			}
			return
		}
		for _, e := range victims {
			q.discardLocked(work, qc.c, e)
		}
	}
}

func (q *queue) discardLocked(work *Deferred, c *Consumer, e *entry) {
	if q.expireLocked(work, e) {
		return
	}
	q.holdLocked(e)
	q.sub.discarded++
	e.dest.counters.discarded.Add(1)
	event := e.dest.event(Discarded, e.msg)
	event.ConsumerID, event.Discards = c.info.ConsumerID, int(q.sub.discarded)
	work.later(func(work *Deferred) { q.b.discard(work, e, event) })
}
