package broker

import (
	"slices"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// historyBatchBytes is where a batch of history that no other change depends on is written.
	historyBatchBytes = 1 << 20
	// A change of maxChangeWithHistory bytes takes no more history, which must not make it too large to commit.
	maxChangeWithHistory = 256 << 20
)

// A departure is a message that leaves a destination which keeps history.
type departure struct {
	of       openwire.Destination
	policy   *policy.History
	msg      *openwire.Message
	ref      store.Ref // as its queue had it
	stored   bool      // the store has that ref
	bodyless bool      // msg lacks its content
	end      history.Step
}

// departure describes e, whose history is h, as it leaves in one way.
func (e *entry) departure(h *policy.History, end history.Step) departure {
	end.Subscription = e.q.subscriptionName()
	return departure{
		of: e.dest.name, policy: h, msg: e.msg, ref: e.ref(), stored: e.tier == inStore, bodyless: e.bodyless, end: end,
	}
}

// subscriptionName returns what a history.Step calls q.
func (q *queue) subscriptionName() string {
	switch {
	case q.sub == nil:
		return ""
	case q.sub.durable != nil:
		return q.sub.durable.clientID + ":" + q.sub.durable.name
	case q.sub.shared != nil:
		return q.sub.shared.clientID + ":" + q.sub.shared.name
	case q.sub.conn != nil:
		return q.sub.conn.info.ClientID
	}
	return ""
}

// ended says how an entry that the change removes has ended, in place of anything said just before.
func (ch *change) ended(e *entry, end history.Step) {
	h := e.history()
	if e.q.isScheduler() {
		h = ch.b.historyOf(e.msg.Destination)
	}
	if h == nil {
		return
	}
	d := e.departure(h, end)
	if e.q.isScheduler() {
		d.of = e.msg.Destination
	}
	if last := len(ch.departures) - 1; last >= 0 && ch.departures[last].ref.Queue == e.q.id && ch.departures[last].ref.Sequence == e.seq {
		ch.departures = ch.departures[:last]
	}
	ch.departures = append(ch.departures, d)
}

// keepDepartures adds to the change's batch the history of what it removes.
func (ch *change) keepDepartures() {
	r := recorder{b: ch.b}
	for i := range ch.departures {
		r.keep(&ch.batch, &ch.departures[i])
	}
	for _, e := range ch.consumed {
		r.keepAcknowledged(&ch.batch, e)
	}
	ch.departures = nil
	r.finish()
}

// keepIfUnwanted records a message that was sent to a topic, and that nothing has taken.
func (b *Broker) keepIfUnwanted(p plan, entries []*entry) {
	if len(entries) > 0 || p.startingTrail() == nil {
		return
	}
	r := recorder{b: b}
	for _, d := range p.destinations {
		if h := b.historyUnder(d.policy(), d.name); h != nil {
			r.keep(nil, &departure{
				of: d.name, policy: h, msg: b.copyFor(p.msg, d.name),
				ref: store.Ref{Sequence: b.next(), Trail: string(*p.startingTrail())},
				end: history.Step{Kind: history.Discarded, Detail: "no subscriber wanted it"},
			})
		}
	}
	r.finish()
}

// A recorder writes departures to history. That of a stored message goes into the batch which
// removes the message. The others go into batches of the recorder's, for which nobody waits.
type recorder struct {
	b        *Broker
	now      int64 // read on first use
	unstored store.Batch
}

func (r *recorder) keepAcknowledged(removal *store.Batch, e *entry) {
	if h := e.history(); h != nil {
		d := e.departure(h, history.Step{Kind: history.Acknowledged})
		r.keep(removal, &d)
	}
}

// keep records d, unless the disk is full: then a message that leaves must free its space.
func (r *recorder) keep(removal *store.Batch, d *departure) {
	batch := &r.unstored
	if d.stored {
		batch = removal
	}
	if !r.b.storage.Store.HasRoom(0) {
		r.b.historyLog.Warn(r.b.log, "messages leave no history while the disk is full", nil)
		return
	}
	if batch.Len() >= maxChangeWithHistory {
		r.b.historyLog.Warn(r.b.log, "a transaction is too large for the history of all its messages; commit more often", nil)
		return
	}
	if r.now == 0 {
		r.now = time.Now().UnixMilli()
	}
	d.addTo(batch, r.now)
	if r.unstored.Len() >= historyBatchBytes {
		r.finish()
	}
}

func (r *recorder) finish() {
	if !r.unstored.Empty() {
		batch := r.unstored // which keeps the recorder off the heap
		r.unstored = store.Batch{}
		r.b.writeNew(&batch)
	}
}

func (d *departure) addTo(batch *store.Batch, now int64) {
	m, end := d.msg, d.end
	linked := d.stored && d.ref.Body != 0
	if end.At == 0 {
		end.At = now
	}
	end.Sequence, end.NoBody = d.ref.Sequence, !d.policy.Bodies || d.bodyless && !linked
	past := store.Ref{Size: diskSize(m), Redeliveries: d.ref.Redeliveries, Trail: string(history.Trail(d.ref.Trail).With(end))}
	switch {
	case end.NoBody:
		past.Size -= int32(len(m.Content))
		m = new(*m)
		m.Content, m.Compressed = nil, false
	case linked:
		past.Queue, past.Body, past.Size = d.ref.Queue, d.ref.Body, d.ref.Size
		if isUnchanged(m, past.Body) {
			m = nil
		}
	case !d.stored && d.mayBeShared():
		past.Body = store.BodyID(m.MessageID.BrokerSequenceID)
		batch.Stage(past.Body, m) // which does nothing once another ref has the body
	}
	past.Size += int32(len(past.Trail))
	batch.Keep(d.of, past, m)
}

// mayBeShared reports whether other queues may have the same body, and that is worth storing once.
func (d *departure) mayBeShared() bool {
	fannedOut := d.of.IsTopic() || !d.msg.OriginalDestination.IsZero()
	return fannedOut && len(d.msg.Content) > storedOverhead && d.msg.MessageID.BrokerSequenceID > 0
}

// mayKeepHistory reports whether any of q's messages may be kept once they have left.
func (q *queue) mayKeepHistory() bool {
	if q.internal || !q.b.mayKeepHistory() {
		return false
	}
	if q.sub == nil {
		return q.policy().History != nil
	}
	return !openwire.IsAdvisory(q.name) && slices.ContainsFunc(q.sub.topics, q.b.settings().table.MayKeepHistory)
}

// dropIntoHistoryLocked does the part of a deletion that is on disk, for a queue whose messages are to be kept. A deep queue
// takes long to go through, so its stored messages stay in a queue of store.KindDeleted, for historyUpkeep.
func (q *queue) dropIntoHistoryLocked(work *Deferred) {
	b := q.b
	end := history.Step{Kind: history.Deleted, At: work.now(), Subscription: q.subscriptionName()}
	if q.stored {
		record := store.Queue{Destination: q.name}
		if q.sub != nil {
			record.ClientID, record.SubscriptionName = q.sub.durable.clientID, q.sub.durable.name
		}
		record.ID, record.Kind, record.OfflineSince = store.QueueID(b.next()), store.KindDeleted, end.At
		var batch store.Batch
		batch.Rename(q.id, record)
		b.write(&batch, nil)
	}
	var inMemoryOnly []departure
	var bytes int64
	for i := range q.lists {
		for _, s := range q.lists[i].slots {
			if e := s.entry; e != nil && e.tier == inMemory && e.history() != nil {
				inMemoryOnly = append(inMemoryOnly, e.departure(e.history(), end))
				bytes += memorySize(e.msg)
			}
		}
	}
	if spilled := q.spilled; spilled || len(inMemoryOnly) > 0 {
		b.budget.Memory.Borrow(bytes)
		var queues int32 // subscribers may leave all the time, and no replay waits for them
		if q.sub == nil {
			queues = 1
		}
		b.keepingDeleted.Add(queues)
		b.spawn(func(work *Deferred) {
			defer b.keepingDeleted.Add(-queues)
			b.keepUnstored(work, inMemoryOnly)
			b.budget.Memory.Return(bytes)
			if spilled {
				b.keepSpilled(work, q, end)
			}
		})
	}
}

func (b *Broker) keepUnstored(work *Deferred, departures []departure) {
	r := recorder{b: b}
	for i := range departures {
		r.keep(nil, &departures[i])
		b.waitForDisk(work)
	}
	r.finish()
}

// keepSpilled records the spilled messages of a queue that was deleted, and then deletes them.
func (b *Broker) keepSpilled(work *Deferred, q *queue, end history.Step) {
	r := recorder{b: b}
	spill, err := b.readable(inSpill)
	if err == nil {
		err = b.eachStored(b.ctx, spill, wholeQueue(q.id), func(it store.Item) bool {
			if d := b.storedDeparture(q.name, it, end); d.policy != nil {
				r.keep(nil, &d)
				b.waitForDisk(work)
			}
			return true
		})
	}
	r.finish()
	if err != nil && !b.stopping() {
		b.readFailed(q.name, err)
	}
	var batch store.Batch
	batch.DropQueue(q.id)
	b.spill(&batch, nil)
}

// storedDeparture is entry.departure for a message that is read from what was the queue or subscription of a name.
func (b *Broker) storedDeparture(name openwire.Destination, it store.Item, end history.Step) departure {
	switch {
	case it.Ref.Topic != "":
		name = openwire.Topic(it.Ref.Topic)
	case name.IsTopic():
		name = it.Message.Destination
	}
	return departure{of: name, policy: b.historyOf(name), msg: b.copyFor(it.Message, name), ref: it.Ref, end: end}
}

// deletionOf returns the end of the messages in a queue of store.KindDeleted.
func deletionOf(record store.Queue) history.Step {
	end := history.Step{Kind: history.Deleted, At: record.OfflineSince}
	if record.Destination.IsTopic() {
		end.Subscription = record.ClientID + ":" + record.SubscriptionName
	}
	return end
}
