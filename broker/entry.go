package broker

import (
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// state is where an entry is in its life.
type state uint8

const (
	onDisk    state = iota // on disk, and not in its lane
	reserved               // has its place, and waits for the store
	confirmed              // stored, and waits for earlier entries
	ready
	inFlight // by a consumer, a transaction or a move
	gone
)

// tier is what keeps a message besides its entry.
type tier uint8

const (
	inMemory tier = iota
	inSpill
	inStore
	tiers
)

// An entry is one message's place in one queue.
type entry struct {
	// These are fixed once the entry is ready.
	q        *queue
	dest     *destination // the queue, or the topic that the message came by
	seq      uint64
	body     store.BodyID // zero unless the body is stored apart
	deadline int64        // epoch milliseconds; zero is none
	weight   int32        // its size on disk, a shared body included
	priority uint8
	noEvict  bool // an advisory that may not be evicted

	// queue.mu guards these. While the entry is held, only its holder changes them.
	msg       *openwire.Message // shared and immutable; nil for a staged body
	shared    *sharedBody       // nil unless other entries in memory have the same message
	cost      int32             // what it counts against memory, without a shared body
	bodyless  bool              // msg has only the headers, as the entry is in flight
	state     state
	tier      tier
	recounted bool   // its redelivery count may differ from what a read from disk shows
	wanted    int32  // how many cursors have set it aside
	heapIndex int32  // in queue.deadlines, plus one
	flagWrite uint64 // the write that has flagged it singly for a crash, or zero

	// The holding Consumer's mu guards these.
	prev, next *entry
	seen       bool // the client has handed it to the application
	enlisted   bool // acknowledged in a transaction that is still open
	seenInTx   bool // only that acknowledgement has made it seen
	retried    bool // acknowledged in one that rolled back
}

const maxPriority = 9

func (e *entry) ref() store.Ref {
	r := store.Ref{Queue: e.q.id, Priority: e.priority, Sequence: e.seq, Deadline: e.deadline, Size: e.weight, Body: e.body}
	if e.msg != nil {
		r.Redeliveries = e.msg.RedeliveryCounter
	}
	return r
}

// newEntry returns an entry that is yet to be enqueued.
func newEntry(q *queue, d *destination, m *openwire.Message) *entry {
	return &entry{q: q, dest: d, msg: m, deadline: max(m.Expiration, 0), priority: q.priorityOf(d, m)}
}

// readdressed returns m as the consumers of name see it.
func readdressed(m *openwire.Message, name openwire.Destination) *openwire.Message {
	if m.Destination == name {
		return m
	}
	c := *m
	c.OriginalDestination, c.Destination = m.Destination, name
	return &c
}

// load makes a cold entry of what a store returned.
func (q *queue) load(it store.Item, from tier) *entry {
	r, m := it.Ref, it.Message
	e := &entry{q: q, dest: q.dest, seq: r.Sequence, body: r.Body, deadline: r.Deadline, weight: r.Size, priority: r.Priority, tier: from}
	switch {
	case q.sub != nil:
		if r.Topic != "" {
			m = q.b.copyFor(m, openwire.Topic(r.Topic))
		}
		if e.dest, _ = q.b.destinations.Load(m.Destination); e.dest == nil {
			e.dest = q.b.nowhere
		}
	case !q.internal:
		m = q.b.copyFor(m, q.name)
	}
	m.RedeliveryCounter = max(m.RedeliveryCounter, r.Redeliveries)
	if from == inStore && e.seq <= q.suspect {
		m.RedeliveryCounter = max(m.RedeliveryCounter, 1)
	}
	e.msg = m
	return e
}
