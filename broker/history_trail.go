package broker

import (
	"cmp"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// An entry whose destination keeps history has a trail of what has happened to it. The trail is stored in
// the entry's ref, and again whenever the message comes back from a consumer. A delivery
// writes nothing, so a crash forgets to whom the messages in flight had gone.

// mayKeepHistory reports whether any destination keeps history. A group writes none until all its nodes read it.
func (b *Broker) mayKeepHistory() bool { return b.settings().table.AnyHistory() && b.canStoreHistory() }

func (b *Broker) canStoreHistory() bool {
	return b.storage.Store != nil && b.storage.Committer.Writable() >= store.FormatMoves
}

// historyUnder returns the history that a destination keeps under a policy, or nil.
func (b *Broker) historyUnder(p *policy.Policy, name openwire.Destination) *policy.History {
	if p.History == nil || openwire.IsAdvisory(name) || name.IsComposite() || !b.canStoreHistory() {
		return nil
	}
	return p.History
}

// historyOf is historyUnder for a destination that need not exist.
func (b *Broker) historyOf(name openwire.Destination) *policy.History {
	return b.historyUnder(b.settings().table.Lookup(name), name)
}

// history returns nil unless e is to be kept once it has left.
func (e *entry) history() *policy.History { return e.q.b.historyUnder(e.dest.policy(), e.dest.name) }

// keepsBodyInHistory reports whether e's body must outlast e.
func (e *entry) keepsBodyInHistory() bool {
	h := e.history()
	return h != nil && h.Bodies
}

// historyNeedsBody reports whether history can have e's body only from memory.
func (e *entry) historyNeedsBody() bool {
	return e.keepsBodyInHistory() && (e.tier != inStore || e.body == 0)
}

func trailOf(t *history.Trail) history.Trail {
	if t == nil {
		return ""
	}
	return *t
}

// storedTrail undoes trailOf, for a ref.
func storedTrail(r store.Ref) *history.Trail {
	if r.Trail == "" {
		return nil
	}
	return new(history.Trail(r.Trail))
}

// A trailCache remembers the last step that was added to a trail. The messages of one
// producer in one millisecond have the same steps, and so share their trails.
type trailCache struct {
	before, after *history.Trail
	at            int64
}

// with returns before and one more step, of a kind that is the same at every call.
func (cache *trailCache) with(before *history.Trail, kind history.Kind, by *Connection, now int64) *history.Trail {
	if cache.after == nil || cache.before != before || cache.at != now {
		step := history.Step{Kind: kind, At: now, ClientID: by.info.ClientID, User: by.info.UserName}
		if by.IsBroker() {
			step.Other = cmp.Or(by.peer, by.info.ClientID)
		}
		*cache = trailCache{before, new(trailOf(before).With(step)), now}
	}
	return cache.after
}

// NamePeer says which broker is at the other end of a bridge. Call it before the connection is used.
func (c *Connection) NamePeer(name string) { c.peer = name }

// sentTrail returns the trail of a message that the client sends now, or nil if no history is kept.
func (c *Connection) sentTrail(work *Deferred) *history.Trail {
	if !c.b.mayKeepHistory() {
		return nil
	}
	return c.sent.with(nil, history.Sent, c, work.now())
}

// arriving has the trail of the plan's message begin with a step, or go on with it after the trail of a job.
func (b *Broker) arriving(work *Deferred, p plan, step history.Step) plan {
	if b.mayKeepHistory() {
		step.At = work.now()
		p.trail = new(trailOf(p.startingTrail()).With(step))
	}
	return p
}

// startingTrail returns the plan's trail. The scheduler and a transaction's queue keep that for the destination.
func (p plan) startingTrail() *history.Trail {
	if p.trail == nil && p.from != nil && p.from.q.internal {
		return p.from.trail
	}
	return p.trail
}

// startTrails gives the plan's trail to those of its entries that need it.
func (p plan) startTrails(entries []*entry) {
	trail := p.startingTrail()
	if trail == nil {
		return
	}
	for _, e := range entries {
		if e.q.internal || e.history() != nil {
			e.trail = trail
		}
	}
}

// setTrailLocked replaces the trail of an entry in memory. The caller holds its queue's lock.
func (e *entry) setTrailLocked(trail *history.Trail) {
	grown := len(*trail) - len(trailOf(e.trail))
	e.trail = trail
	if !e.q.dropped {
		e.cost += int32(grown)
		e.q.b.budget.Memory.Hold(int64(grown))
	}
}

func (e *entry) noteLocked(step history.Step) { e.setTrailLocked(new(trailOf(e.trail).With(step))) }

// note adds a step to the trail of an in-flight entry that the caller has, if that keeps history.
func (e *entry) note(step history.Step) {
	if e.history() == nil {
		return
	}
	step.At = time.Now().UnixMilli()
	e.q.mu.Lock()
	defer e.q.mu.Unlock()
	e.noteLocked(step)
}

// noteDeliveryLocked needs the locks of the consumer and of e's queue.
func (c *Consumer) noteDeliveryLocked(work *Deferred, e *entry) {
	if e.history() != nil {
		e.setTrailLocked(c.delivered.with(e.trail, history.Delivered, c.conn, work.now()))
	}
}

// NotForwarded says that a bridge is about to acknowledge a topic's message that its peer has not taken.
func (c *Consumer) NotForwarded(id *openwire.MessageID) {
	if !c.conn.b.mayKeepHistory() {
		return
	}
	c.conn.mu.Lock() // so that the entry stays the consumer's
	defer c.conn.mu.Unlock()
	c.mu.Lock()
	e := c.outstanding.find(id)
	c.mu.Unlock()
	if e != nil {
		e.note(history.Step{Kind: history.NotForwarded})
	}
}

// noteReturnLocked notes that a consumer has given the entry back, and reports whether it did.
func (r returned) noteReturnLocked() bool {
	if r.trail == nil || r.history() == nil {
		return false
	}
	if last := r.trail.Last().Kind; last != history.Delivered && last != history.RolledBack { // no consumer had it
		return false
	}
	step := history.Step{Kind: history.Returned, At: time.Now().UnixMilli()}
	if !r.redelivered {
		step.Detail = history.Unseen
	}
	r.noteLocked(step)
	return true
}

// noteRollback notes and stores that the transaction which had acknowledged the entries has rolled back.
func (b *Broker) noteRollback(entries []*entry) {
	if !b.mayKeepHistory() {
		return
	}
	batch := store.Batch{Lazy: true}
	for _, e := range entries {
		e.note(history.Step{Kind: history.RolledBack})
		if e.trail != nil && e.tier == inStore {
			ref := e.ref()
			ref.Redeliveries = max(ref.Redeliveries, 1) // which it may have been flagged with
			batch.SetRedeliveries(ref)
		}
	}
	if !batch.Empty() {
		b.write(&batch, nil)
	}
}

// noteInterruption marks the trail of an entry, just read, that a consumer may have had when the broker died.
func (e *entry) noteInterruption() {
	started := e.q.b.network.started.UnixMilli()
	if e.trail != nil && e.trail.Last().At < started {
		e.trail = new(e.trail.With(history.Step{Kind: history.Interrupted, At: started}))
	}
}
