package broker

import (
	"sync/atomic"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A change is a set of arrivals and removals that happens entirely or not at
// all: a send, a transaction's commit, or a move. Consumers see none of it
// until the store has it.
type change struct {
	b *Broker
	// atomic holds back even what is not stored. A lone send has no need.
	atomic   bool
	batch    store.Batch
	arrivals []*entry // reserved
	consumed []*entry
	removed  []*entry
	events   []Event // reported once it has happened
}

// entries appends an entry for each queue that the plan reaches. Unless
// staging, topics retain the message.
func (b *Broker) entries(t *Turn, list []*entry, p plan, staging bool) []*entry {
	start := len(list)
	for _, d := range p.destinations {
		if d.queue == b.scheduler {
			list = append(list, newEntry(d.queue, d, p.msg))
			list[len(list)-1].deadline = p.due
			continue
		}
		m := readdressed(p.msg, d.name)
		if d.queue != nil {
			list = append(list, newEntry(d.queue, d, m))
			continue
		}
		for _, q := range b.candidates(t, d, m, !staging) {
			if q.sub.filter.Load().wants(b, m) {
				list = append(list, newEntry(q, d, m))
			}
		}
	}
	share(list[start:], p.msg, p.msg.Persistent)
	return list
}

// share divides one message's cost in memory and on disk among its entries.
func share(entries []*entry, m *openwire.Message, persistent bool) {
	var sharers *atomic.Int32
	if len(entries) > 1 {
		sharers = new(atomic.Int32)
	}
	stored := 0
	for _, e := range entries {
		if e.sharers = sharers; persistent && e.q.stored {
			e.home = inStore
			stored++
		}
	}
	for _, e := range entries {
		if e.home != inStore {
			continue
		}
		if e.weight = diskWeight(m, stored); stored > 1 {
			e.body = store.BodyID(m.MessageID.BrokerSequenceID)
		}
	}
}

// add puts the plan's message into its destinations.
func (ch *change) add(t *Turn, p plan) {
	entries := ch.b.entries(t, t.arrivals[:0], p, false)
	ch.announce(p, entries)
	if len(p.destinations) > 0 && p.destinations[0].policy.StrictOrder && len(entries) > 1 {
		ch.b.strictOrder.Lock()
		defer ch.b.strictOrder.Unlock()
	}
	if t.refs = ch.place(t, t.refs[:0], entries, p.msg.Destination); len(t.refs) > 0 {
		ch.batch.Add(p.msg, t.refs...)
	}
	clear(entries)
	t.arrivals = entries
}

// place enqueues the entries of one message that was sent to the given name,
// and appends what the store must know of them.
func (ch *change) place(t *Turn, refs []store.Ref, entries []*entry, sentTo openwire.Destination) []store.Ref {
	as := confirmed
	for _, e := range entries {
		if ch.atomic || e.home == inStore {
			as = reserved
		}
	}
	for _, e := range entries {
		if !e.q.enqueue(t, e, as) && !ch.b.reenqueue(t, e, as) || as == confirmed {
			continue
		}
		ch.arrivals = append(ch.arrivals, e)
		if e.home == inStore {
			refs = append(refs, e.refFor(sentTo))
		}
	}
	return refs
}

// refFor also names the topic that e came by, if the stored body does not.
func (e *entry) refFor(sentTo openwire.Destination) store.Ref {
	ref := e.ref()
	if e.q.sub != nil && e.dest.name != sentTo {
		ref.Topic = e.dest.name.Name
	}
	return ref
}

// reenqueue creates anew a queue that was removed while e was on its way.
func (b *Broker) reenqueue(t *Turn, e *entry, as state) bool {
	for e.q.sub == nil && !e.q.name.IsTemporary() {
		d, err := b.obtain(t, e.q.name, nil)
		if err != nil {
			break
		}
		if e.q, e.dest = d.queue, d; e.q.enqueue(t, e, as) {
			return true
		}
	}
	return false
}

// announce counts an arrival, and notes the events that its destinations ask for.
func (ch *change) announce(p plan, entries []*entry) {
	for _, d := range p.destinations {
		d.counters.enqueue(p.msg)
		wanted := d.policy.Advisories
		if !wanted.Delivered && !wanted.NoConsumer || isAdvisory(d.name) || p.msg == nil {
			continue
		}
		m := readdressed(p.msg, d.name)
		unheard := wanted.NoConsumer && !m.Persistent && !isHeard(d, entries)
		if unheard && d.queue == nil {
			ch.events = append(ch.events, d.event(Unheard, m))
		}
		if wanted.Delivered {
			ch.events = append(ch.events, d.event(Accepted, m))
		}
		if unheard && d.queue != nil {
			ch.events = append(ch.events, d.event(Unheard, m))
		}
	}
}

func isHeard(d *destination, entries []*entry) bool {
	if d.queue != nil {
		return d.queue.consumers.Load() > 0
	}
	for _, e := range entries {
		if e.dest == d {
			return true
		}
	}
	return false
}

// remove ends a held entry that was not consumed.
func (ch *change) remove(e *entry) {
	ch.erase(e)
	ch.removed = append(ch.removed, e)
}

// consume ends held entries that a consumer is done with.
func (ch *change) consume(entries []*entry) {
	for _, e := range entries {
		ch.erase(e)
	}
	ch.consumed = append(ch.consumed, entries...)
}

func (ch *change) erase(e *entry) {
	if e.home == inStore {
		ch.batch.Remove(e.ref())
	}
}

// commit makes the change, and then calls done, if any.
func (ch *change) commit(t *Turn, done Reply) {
	if ch.batch.Empty() {
		ch.finish(t, nil, done)
		return
	}
	pending := *ch // lets a change that stores nothing stay off the heap
	ch.b.write(&pending.batch, func(t *Turn, err error) { pending.finish(t, err, done) })
}

func (ch *change) finish(t *Turn, err error, done Reply) {
	if err == nil {
		for q, run := range byQueue(ch.consumed) {
			q.consume(t, run, true)
		}
		for q, run := range byQueue(ch.removed) {
			q.remove(run, true)
		}
		for _, e := range ch.events {
			t.report(e)
		}
		for q, run := range byQueue(ch.arrivals) {
			q.confirm(t, run)
		}
	}
	switch {
	case done == nil:
	case len(t.deferred) > 0: // listeners hear first
		t.later(func(t *Turn) { done(t, err) })
	default:
		done(t, err)
	}
}
