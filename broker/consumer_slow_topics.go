package broker

import (
	"maps"
	"math"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// maxSlowTopics bounds the topics for which one subscriber is reported.
const maxSlowTopics = 1000

// waitingTopics says which topics the backlog of a subscription to several has come from, since its
// messages may be on disk only. It keeps sequences, and so need not be told when a message leaves.
type waitingTopics struct {
	newest map[openwire.Destination]uint64 // the last message of each topic that found another waiting
	added  []openwire.Destination          // to newest, since it was last read
}

// note follows the arrival of e, after which that many messages wait. It costs a subscriber that keeps up nothing.
func (t *waitingTopics) note(e *entry, waiting int64) {
	if waiting == 1 {
		*t = waitingTopics{}
		return
	}
	if t.newest == nil {
		t.newest = map[openwire.Destination]uint64{}
	}
	_, known := t.newest[e.dest.name]
	if !known && (len(t.newest) == maxSlowTopics || e.dest.name.IsZero()) {
		return
	}
	t.newest[e.dest.name] = e.seq
	if !known {
		t.added = append(t.added, e.dest.name)
	}
}

func (q *queue) watchTopicsLocked() {
	if s := q.sub; s != nil && s.waitingTopics == nil && (len(s.topics) > 1 || s.topics[0].IsWildcard()) {
		s.waitingTopics = new(waitingTopics)
	}
}

// reportAddedTopicsLocked extends the episode of a full window, which no check comes back to, to the topics that have since joined the backlog.
func (qc *queueConsumer) reportAddedTopicsLocked(work *Deferred) {
	if t := qc.q.sub.waitingTopics; t != nil && len(t.added) > 0 {
		qc.q.b.slowEpisodes.begin(work, &qc.slow.full, qc.slowEventLocked(SlowEpisode{Rule: SlowByPrefetch}), t.added)
		t.added = nil
	}
}

// behindAtLocked returns the destinations that a slow consumer is reported for. For a subscriber
// to several topics, they are those whose messages it holds or has waiting.
func (qc *queueConsumer) behindAtLocked(rule SlowRule) []openwire.Destination {
	q := qc.q
	switch {
	case q.sub == nil:
		return []openwire.Destination{q.name}
	case q.sub.waitingTopics == nil:
		return q.sub.topics
	}
	found := map[openwire.Destination]bool{}
	qc.c.addHeldTopics(q, found)
	q.addWaitingTopicsLocked(found)
	delete(found, q.b.noDestination.name)
	if r := q.policy().SlowRate; r != nil && r.FromTopics && rule != SlowByPrefetch {
		table := q.b.settings().table
		maps.DeleteFunc(found, func(topic openwire.Destination, _ bool) bool { return table.Lookup(topic).SlowRate == nil })
	}
	return slices.SortedFunc(maps.Keys(found), compareNames)
}

func (c *Consumer) addHeldTopics(q *queue, found map[openwire.Destination]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := c.outstanding.head; e != nil; e = e.next {
		if e.q == q {
			found[e.dest.name] = true
		}
	}
}

func (q *queue) addWaitingTopicsLocked(found map[openwire.Destination]bool) {
	oldest := uint64(math.MaxUint64) // no message before it waits
	for i := range q.lists {
		l := &q.lists[i]
		if l.onDiskTotal() > 0 {
			oldest = min(oldest, l.loadedThrough+1)
		}
		// The first may have come before waitingTopics was kept, or before a restart.
		front := l.slots[l.firstReady(0):]
		for _, s := range front[:min(len(front), maxSlowTopics)] {
			if s.entry != nil && s.entry.state == ready {
				found[s.entry.dest.name] = true
				oldest = min(oldest, s.seq)
			}
		}
	}
	t := q.sub.waitingTopics
	t.added = nil
	maps.DeleteFunc(t.newest, func(_ openwire.Destination, seq uint64) bool { return seq < oldest })
	for topic := range t.newest {
		found[topic] = true
	}
}
