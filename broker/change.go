package broker

import (
	"slices"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A change is a set of arrivals and removals that happens entirely or not at
// all: a send, a transaction's commit, or a move. Consumers see none of it
// until the store has it.
type change struct {
	b *Broker
	// atomic hides even the arrivals that are not stored until the commit. A single send does not need it.
	atomic   bool
	mustSync bool // it ends only once earlier writes are on disk, even if its batch is empty
	batch    store.Batch
	arrivals []*entry // in the state reserved
	consumed []*entry
	removed  []*entry
	events   []Event // reported once it has happened
	// departures are those of the removed entries that history keeps.
	departures []departure

	source *queue // of the entries whose stored bodies it uses
	reused []reusedBody
	bytes  int // of the messages that it adds
}

const (
	// Background work commits a change at these sizes, so that other writes need not wait long.
	maxChangeEntries = 1 << 15
	maxChangeBytes   = 4 << 20
	// A change with manyEntries arrivals or more counts in Broker.unconfirmed.
	manyEntries = 64
)

// A reusedBody is an arrival whose Content the store has already.
type reusedBody struct {
	msg  *openwire.Message
	refs []store.Ref
}

func (ch *change) isFull() bool {
	return len(ch.arrivals)+len(ch.removed) >= maxChangeEntries || ch.bytes >= maxChangeBytes
}

// entries fills an empty list with an entry for each queue that the plan reaches. Unless
// staging, topics retain the message.
func (b *Broker) entries(work *Deferred, list []*entry, p plan, staging bool) []*entry {
	for _, d := range p.destinations {
		if d.queue == b.scheduler {
			list = append(list, newEntry(d.queue, d, p.msg))
			list[len(list)-1].deadline = p.due
			continue
		}
		m := b.copyFor(p.msg, d.name)
		if d.queue != nil {
			list = append(list, newEntry(d.queue, d, m))
			continue
		}
		subscribers := b.candidates(work, d, m, !staging)
		m = withoutRetainRequest(m)
		for _, q := range subscribers {
			if q.accepts(d.policy(), m) {
				list = append(list, newEntry(q, d, m))
			}
		}
	}
	p.startTrails(list)
	setTiers(list, p.msg)
	return list
}

// setTiers decides which of one message's entries are stored, and how. The body is stored
// separately from the entries' refs if they share it, if history will, or if a move would be costly otherwise.
func setTiers(entries []*entry, m *openwire.Message) {
	stored := 0
	separate := len(m.Content) >= largeBody
	for _, e := range entries {
		if m.Persistent && e.q.stored {
			e.tier = inStore
			stored++
			costlyAtDeadline := e.deadline != 0 && len(m.Content) > 2*smallBody
			separate = separate || stored > 1 || costlyAtDeadline || e.keepsBodyInHistory()
		}
	}
	if stored == 0 {
		return
	}
	weight := diskSize(m)
	for _, e := range entries {
		if e.tier != inStore {
			continue
		}
		e.diskBytes = weight
		if separate {
			e.body = store.BodyID(m.MessageID.BrokerSequenceID)
		}
	}
}

// add puts the plan's message into its destinations.
func (ch *change) add(work *Deferred, p plan) {
	if p.msg.Persistent && slices.ContainsFunc(p.destinations, func(d *destination) bool { return d.queue == nil }) {
		ch.b.subscriptions.sending.RLock()
		defer ch.b.subscriptions.sending.RUnlock()
	}
	if needsOneOrder(p.destinations) {
		ch.b.strictOrder.Lock()
		defer ch.b.strictOrder.Unlock()
	}
	entries := ch.b.entries(work, work.arrivals[:0], p, false)
	ch.noteArrival(p, entries)
	ch.b.keepIfUnwanted(p, entries)
	reused := ch.b.reuseBody(entries, p)
	work.refs = ch.enqueue(work, work.refs[:0], entries, p.msg, p.msg.Destination)
	switch {
	case len(work.refs) == 0:
	case reused:
		ch.reused = append(ch.reused, reusedBody{p.msg, slices.Clone(work.refs)})
	default:
		ch.batch.Add(p.msg, work.refs...)
	}
	ch.bytes += p.msg.Size()
	clear(entries)
	work.arrivals = entries
}

// needsOneOrder reports whether a message for these destinations must be enqueued in all of them
// in one step, so that every subscriber sees the same order.
func needsOneOrder(destinations []*destination) bool {
	return slices.ContainsFunc(destinations, func(d *destination) bool {
		return d.policy().StrictOrder && (d.queue == nil || len(destinations) > 1)
	})
}

// reuseBody points the stored entries at the body that the plan's message came
// from, unless their copies of its headers would cost more than a new body.
func (b *Broker) reuseBody(entries []*entry, p plan) bool {
	from := p.from
	if from == nil || from.tier != inStore || from.body == 0 {
		return false
	}
	headers := len(entries) * (int(diskSize(p.msg)) - len(p.msg.Content))
	if !isUnchanged(p.msg, from.body) {
		if headers >= len(p.msg.Content) || b.storage.Committer.Writable() < store.FormatMoves {
			return false
		}
	}
	for _, e := range entries {
		if e.tier == inStore {
			e.body = from.body
		}
	}
	return true
}

// isUnchanged reports whether m is the very message that is stored as a body. One
// that the broker has changed has a new sequence.
func isUnchanged(m *openwire.Message, body store.BodyID) bool {
	return store.BodyID(m.MessageID.BrokerSequenceID) == body
}

// enqueue adds the entries of one message to their queues, and appends the refs of the stored
// ones to refs. sentTo is the message's own destination. m is nil if only the store has it.
func (ch *change) enqueue(
	work *Deferred, refs []store.Ref, entries []*entry, m *openwire.Message, sentTo openwire.Destination,
) []store.Ref {
	ch.b.charge(entries, m)
	as := confirmed
	for _, e := range entries {
		if ch.atomic || e.tier == inStore {
			as = reserved
		}
	}
	for _, e := range entries {
		enqueued := e.q.enqueue(work, e, as)
		if !enqueued {
			enqueued = ch.b.reenqueue(work, e, as)
		}
		if !enqueued {
			e.uncharge()
			continue
		}
		if as == confirmed {
			continue
		}
		ch.arrivals = append(ch.arrivals, e)
		if e.tier == inStore {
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

// reenqueue recreates a queue that was deleted while e was on its way, and enqueues e there.
func (b *Broker) reenqueue(work *Deferred, e *entry, as state) bool {
	for e.q.sub == nil && !e.q.name.IsTemporary() {
		d, err := b.getOrCreate(work, e.q.name, nil)
		if err != nil {
			break
		}
		e.q, e.dest = d.queue, d
		enqueued := e.q.enqueue(work, e, as)
		if enqueued {
			return true
		}
	}
	return false
}

// noteArrival counts a message at its destinations, and notes the events that listeners want.
func (ch *change) noteArrival(p plan, entries []*entry) {
	for _, d := range p.destinations {
		d.counters.enqueue(p.msg)
		if !d.reports(Enqueued.Mask()|NoConsumer.Mask()) || p.msg == nil {
			continue
		}
		m := ch.b.copyFor(p.msg, d.name)
		noConsumer := d.reports(NoConsumer.Mask()) && !m.Persistent && !hasConsumer(d, entries)
		if noConsumer && d.queue == nil {
			ch.events = append(ch.events, d.event(NoConsumer, m))
		}
		if d.reports(Enqueued.Mask()) {
			ch.events = append(ch.events, d.event(Enqueued, m))
		}
		if noConsumer && d.queue != nil {
			ch.events = append(ch.events, d.event(NoConsumer, m))
		}
	}
}

func hasConsumer(d *destination, entries []*entry) bool {
	if d.queue != nil {
		return d.queue.consumerCount.Load() > 0
	}
	for _, e := range entries {
		if e.dest == d {
			return true
		}
	}
	return false
}

// remove deletes an in-flight entry that was not consumed. History calls it purged, unless ended says otherwise.
func (ch *change) remove(e *entry) {
	ch.removeFromStore(e)
	if !e.q.internal {
		ch.ended(e, history.Step{Kind: history.Purged})
	}
	ch.removed = append(ch.removed, e)
}

// consume deletes in-flight entries that a consumer is done with.
func (ch *change) consume(entries []*entry) {
	for _, e := range entries {
		ch.removeFromStore(e)
	}
	ch.consumed = append(ch.consumed, entries...)
}

func (ch *change) removeFromStore(e *entry) {
	if e.tier == inStore {
		ch.batch.Remove(e.ref())
	}
}

// commit makes the change, and then calls done, if any.
func (ch *change) commit(work *Deferred, done Reply) {
	if len(ch.departures)+len(ch.consumed) > 0 {
		ch.keepDepartures()
	}
	if len(ch.reused) > 0 {
		// The source's deletion, which would free the bodies, comes wholly before or after.
		ch.source.mu.Lock()
		defer ch.source.mu.Unlock()
		ch.linkReusedLocked()
	}
	if ch.batch.Empty() && !ch.mustSync {
		ch.finish(work, nil, done)
		return
	}
	onHeap := *ch // lets a change that stores nothing stay off the heap
	size := int64(ch.batch.Len() + len(ch.arrivals)*store.RefBytes)
	arrivals := int64(len(ch.arrivals))
	if arrivals == 0 {
		size = 0 // it only frees space
	}
	ch.b.budget.Store.Claim(size)
	if arrivals >= manyEntries {
		ch.b.unconfirmed.Add(arrivals)
	}
	ch.b.write(&onHeap.batch, func(work *Deferred, err error) {
		onHeap.b.budget.Store.Settle(size)
		if arrivals >= manyEntries {
			onHeap.b.unconfirmed.Add(-arrivals)
		}
		onHeap.finish(work, err, done)
	})
}

func (ch *change) linkReusedLocked() {
	for _, r := range ch.reused {
		body := r.refs[0].Body
		if ch.source.dropped {
			ch.batch.Stage(body, r.msg)
		}
		if isUnchanged(r.msg, body) {
			ch.batch.Link(body, r.refs...)
		} else {
			ch.batch.Move(body, r.msg, r.refs...)
		}
	}
}

func (ch *change) finish(work *Deferred, err error, done Reply) {
	if err == nil {
		for q, run := range byQueue(ch.consumed) {
			q.consume(work, run, true)
		}
		for q, run := range byQueue(ch.removed) {
			q.remove(run, true)
		}
		for _, e := range ch.events {
			work.report(e)
		}
		for q, run := range byQueue(ch.arrivals) {
			q.confirm(work, run)
		}
	}
	switch {
	case done == nil:
	case len(work.calls) > 0: // listeners are told before the client is answered
		work.later(func(work *Deferred) { done(work, err) })
	default:
		done(work, err)
	}
}
