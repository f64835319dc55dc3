package broker

import (
	"fmt"
	"hash/maphash"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// maxAdvisoryBacklog bounds the advisories that wait for one subscriber, beyond its replay.
const maxAdvisoryBacklog = 1 << 15

// A backlogLimit is a PendingLimit worked out for one subscriber.
type backlogLimit struct {
	*policy.PendingLimit
	count int64
}

func newBacklogLimit(p *policy.PendingLimit, info *openwire.ConsumerInfo) *backlogLimit {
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

// setBacklogLimitLocked applies the policy's PendingLimit to a non-durable subscription.
func (q *queue) setBacklogLimitLocked(info *openwire.ConsumerInfo) {
	q.sub.limit = newBacklogLimit(q.policy().PendingLimit, info)
	q.sub.bounded.Store(q.sub.limit != nil || openwire.IsAdvisory(q.sub.topics[0]))
	q.sub.evictor = nil // what it remembers holds for one strategy
}

// limitBacklogLocked runs when a message arrives for a subscriber that is behind. It evicts
// what exceeds the backlog's limit, and closes the connection if too much cannot be evicted.
func (q *queue) limitBacklogLocked(work *Deferred) {
	if q.sub == nil || q.waiting == 0 || len(q.consumers) == 0 {
		return
	}
	qc := q.consumers[0]
	if qc.slow != nil {
		qc.windowFullLocked(work)
	}
	if !q.sub.bounded.Load() {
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
	if q.expireIfDueLocked(work, e) {
		return
	}
	q.markInFlightLocked(e)
	q.sub.discarded++
	e.dest.counters.discarded.Add(1)
	event := e.dest.event(Discarded, e.msg)
	event.ConsumerID, event.Discards = c.info.ConsumerID, int(q.sub.discarded)
	work.later(func(work *Deferred) { q.b.discard(work, e, event) })
}

// An evictor chooses what a subscriber loses when it is too far behind. It
// remembers how far it has scanned, so that a choice costs the same however long
// the backlog is. It keeps sequences, not entries, and so need not be told when
// an entry leaves. Its queue's mu guards it.
type evictor struct {
	// scannedThrough has, for each priority, the sequence up to which nothing can be evicted.
	scannedThrough [maxPriority + 1]uint64

	// These are for EvictSuperseded.
	newest  map[uint64]entryKey // by a hash of the property, whose value may be large
	indexed uint64              // newest covers the messages up to this sequence
}

// An entryKey finds an entry for as long as it is in its queue.
type entryKey struct {
	listIndex int
	seq       uint64
}

var evictionSeed = maphash.MakeSeed()

// victimsLocked chooses what to evict: an expired message, or else by the strategy.
func (q *queue) victimsLocked(work *Deferred) []*entry {
	if h := q.deadlines.heap; len(h) > 0 && h[0].deadline < work.now() {
		return []*entry{h[0]}
	}
	if q.sub.evictor == nil {
		q.sub.evictor = new(evictor)
	}
	eviction := policy.EvictOldest
	if q.sub.limit != nil {
		eviction = q.sub.limit.Eviction
	}
	if eviction == policy.EvictSuperseded {
		if victims := q.sub.evictor.superseded(q, q.sub.limit.Property); len(victims) > 0 {
			return victims
		}
	}
	if victim := q.sub.evictor.oldest(q, eviction == policy.EvictLowestPriority || q.policy().Prioritized); victim != nil {
		return []*entry{victim}
	}
	return nil
}

// oldest returns the oldest entry that may be evicted, of all or of the lowest priority.
func (v *evictor) oldest(q *queue, byPriority bool) *entry {
	for priority := range uint8(len(v.scannedThrough)) {
		l := &q.lists[q.listIndexOf(priority)]
		for _, s := range l.slots[l.firstReady(v.scannedThrough[priority]):] {
			if e := s.entry; evictable(e) && (!byPriority || e.priority == priority) {
				return e
			}
			v.scannedThrough[priority] = s.seq
		}
		if !byPriority {
			break
		}
	}
	return nil
}

func evictable(e *entry) bool { return e != nil && e.state == ready && !e.noEvict }

// superseded returns the entries that have a newer one with the same value of a property.
func (v *evictor) superseded(q *queue, property string) (victims []*entry) {
	if v.newest == nil || int64(len(v.newest)) > 2*q.waiting { // most of those that it knows have left
		v.newest, v.indexed = map[uint64]entryKey{}, 0
	}
	for i := range q.lists {
		l := &q.lists[i]
		for _, s := range l.slots[l.firstReady(v.indexed):] {
			if loser := v.index(q, s.entry, property); loser != nil {
				victims = append(victims, loser)
			}
		}
	}
	v.indexed = q.tail
	return victims
}

// index notes the value of e's property. If another entry that waits has the same, it returns the older of the two.
func (v *evictor) index(q *queue, e *entry, property string) (older *entry) {
	if !evictable(e) || e.msg == nil {
		return nil
	}
	value, _ := e.msg.Property(property)
	if value == nil {
		return nil
	}
	key := maphash.String(evictionSeed, fmt.Sprintf("%T %[1]v", value))
	known := v.newest[key]
	older = q.lists[known.listIndex].find(known.seq)
	if !evictable(older) {
		older = nil
	} else if older.seq > e.seq { // it is in a list of higher priority
		return e
	}
	v.newest[key] = entryKey{q.listIndexOf(e.priority), e.seq}
	return older
}
