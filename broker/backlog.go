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
func (q *queue) limitBacklogLocked(t *Turn) {
	if q.sub == nil || q.waiting == 0 || len(q.attachments) == 0 {
		return
	}
	a := q.attachments[0]
	if a.slow != nil {
		a.windowFullLocked(t)
	}
	if !q.sub.bounded {
		return
	}
	// What waits only for the socket is within the prefetch, and no backlog.
	allowed := int64(max(a.c.credit.Load(), 0)) + q.sub.replayed
	bound := allowed + maxAdvisoryBacklog
	limit := bound
	if q.sub.limit != nil {
		limit = allowed + q.sub.limit.count
	}
	for q.waiting > limit {
		victims := q.victimsLocked(t)
		if len(victims) == 0 {
			if q.waiting > bound {
				a.c.conn.outbox.Abort(fmt.Errorf("%w: consumer %s has left %d advisories unread; reconnect for a replay",
					ErrLimit, a.c.info.ConsumerID, q.waiting))
			}
			return
		}
		for _, e := range victims {
			q.discardLocked(t, a.c, e)
		}
	}
}

// readyEntries yields what waits in memory, the lowest priority lane first.
func (q *queue) readyEntries(yield func(*entry) bool) {
	for i := len(q.lanes) - 1; i >= 0; i-- {
		l := &q.lanes[i]
		for _, s := range l.slots[l.firstReady(0):] {
			if s.entry != nil && s.entry.state == ready && !yield(s.entry) {
				return
			}
		}
	}
}

// victimsLocked chooses what to evict: an expired message, or else by the strategy.
func (q *queue) victimsLocked(t *Turn) []*entry {
	if h := q.deadlines.heap; len(h) > 0 && t.expired(h[0].msg) {
		return []*entry{h[0]}
	}
	eviction := EvictOldest
	if q.sub.limit != nil {
		eviction = q.sub.limit.Eviction
	}
	if eviction == EvictSuperseded {
		if victims := q.supersededLocked(q.sub.limit.Property); len(victims) > 0 {
			return victims
		}
	}
	var victim *entry
	for e := range q.readyEntries {
		if e.vital {
			// Looking past these would cost a scan for every message: the newest goes instead.
			victim = q.laneOf(e).find(q.tail)
			break
		}
		if victim == nil || e.priority < victim.priority {
			victim = e
		}
		if eviction != EvictLowestPriority {
			break
		}
	}
	if victim == nil || victim.vital || victim.state != ready {
		return nil
	}
	return []*entry{victim}
}

// supersededLocked returns the entries that have a newer one with the same value of a property.
func (q *queue) supersededLocked(property string) (victims []*entry) {
	newest := map[string]*entry{}
	for e := range q.readyEntries {
		value, ok := e.msg.Property(property)
		if !ok || value == nil || e.vital {
			continue
		}
		key := fmt.Sprintf("%T %[1]v", value)
		if older := newest[key]; older != nil {
			if older.seq > e.seq {
				older, e = e, older
			}
			victims = append(victims, older)
		}
		newest[key] = e
	}
	return victims
}

func (q *queue) discardLocked(t *Turn, c *Consumer, e *entry) {
	if q.expireLocked(t, e) {
		return
	}
	q.holdLocked(e)
	q.sub.discarded++
	e.dest.counters.discarded.Add(1)
	event := e.dest.event(Discarded, e.msg)
	event.ConsumerID, event.Discards = c.info.ConsumerID, int(q.sub.discarded)
	t.later(func(t *Turn) { q.b.discard(t, e, event) })
}
