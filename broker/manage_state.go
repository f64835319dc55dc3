package broker

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

// Connections lists the open connections.
func (o Operator) Connections() (all []ConnectionView) {
	for _, c := range o.b.Connections() {
		each := ConnectionView{
			ID: string(c.info.ConnectionID), ClientID: c.info.ClientID, User: c.info.UserName, Since: c.opened,
			Address: c.opts.RemoteAddress, Listener: c.opts.ListenerURL, Bridge: c.IsBroker(),
		}
		c.mu.Lock()
		c.forgetEndedBranches()
		each.Consumers, each.Producers, each.Transactions = c.consumers, c.producers, len(c.transactions)
		for range c.blocked.sends {
			each.HeldSends++
		}
		c.mu.Unlock()
		all = append(all, each)
	}
	return all
}

// sends yields the messages that wait for space.
func (p *blockedSends) sends(yield func(*openwire.Message) bool) {
	for _, l := range p.queues {
		for _, s := range l.steps {
			if s.msg != nil && !yield(s.msg) {
				return
			}
		}
	}
}

// Consumers lists the open consumers and browsers.
func (o Operator) Consumers() (all []ConsumerView) {
	for _, conn := range o.b.Connections() {
		for _, c := range conn.Consumers() {
			all = append(all, c.describe())
		}
	}
	return all
}

func (c *Consumer) describe() ConsumerView {
	s, info, conn := c.Stats(), c.info, c.conn
	slow := make([]string, len(s.Slow))
	for i, rule := range s.Slow {
		slow[i] = string(rule)
	}
	return ConsumerView{
		ID: info.ConsumerID.String(), ConnectionID: string(conn.info.ConnectionID), ClientID: conn.info.ClientID, Address: conn.opts.RemoteAddress,
		Destination: info.Destination.String(), Selector: info.Selector, Subscription: info.SubscriptionName,
		Browser: info.Browser, Exclusive: info.Exclusive, Bridge: c.isBridge(), Prefetch: s.Prefetch,
		Pending: s.Pending, InFlight: s.InFlight, Dispatched: s.Dispatched, Acknowledged: s.Acknowledged, Discarded: s.Discarded,
		Slow: slow, Info: info,
	}
}

// Producers lists the open producers.
func (o Operator) Producers() (all []ProducerView) {
	for _, c := range o.b.Connections() {
		c.mu.Lock()
		blocked := map[openwire.ProducerID]bool{}
		for m := range c.blocked.sends {
			blocked[m.ProducerID] = true
		}
		for _, s := range c.sessions {
			for _, p := range s.producers {
				all = append(all, ProducerView{
					ID: p.info.ProducerID.String(), ConnectionID: string(c.info.ConnectionID), ClientID: c.info.ClientID,
					Destination: p.info.Destination.String(), Blocked: blocked[p.info.ProducerID], Info: p.info,
				})
			}
		}
		c.mu.Unlock()
	}
	return all
}

// Subscriptions lists the durable subscriptions.
func (o Operator) Subscriptions() []SubscriptionView {
	o.b.mu.Lock()
	all, queues := make([]SubscriptionView, len(o.b.durables)), slices.Collect(maps.Values(o.b.durables))
	for i, q := range queues {
		d := q.sub.durable
		all[i] = SubscriptionView{ClientID: d.clientID, Name: d.name, Topic: q.name.Name, Selector: d.selector, Active: d.active}
		if !d.active {
			all[i].OfflineSince = time.UnixMilli(d.offlineSince)
		}
	}
	o.b.mu.Unlock()
	for i, q := range queues {
		s := &all[i]
		q.mu.Lock()
		s.Pending, s.InFlight, s.Enqueued, s.Dequeued, s.StoreBytes = q.waiting+q.damaged.count(), q.inFlight, q.enqueued, q.dequeued, q.bytes[inStore].Load()
		if len(q.consumers) > 0 {
			s.ConnectionID = string(q.consumers[0].c.conn.info.ConnectionID)
		}
		q.mu.Unlock()
	}
	return all
}

// Branches lists the prepared XA branches.
func (o Operator) Branches() (all []BranchView) {
	for xid, tx := range o.b.branches.Range {
		tx.mu.Lock()
		if tx.state == txPrepared {
			branch := BranchView{ID: branchID(xid), XID: xid.String(), Since: tx.began, Sends: tx.sendCountLocked(), Destinations: []string{}}
			for name, pending := range tx.workLocked() {
				branch.Acks += pending.acks
				branch.Destinations = append(branch.Destinations, name.String())
			}
			slices.Sort(branch.Destinations)
			all = append(all, branch)
		}
		tx.mu.Unlock()
	}
	return all
}

type txWork struct{ sends, acks int }

// workLocked counts what the transaction has done to each destination.
func (tx *transaction) workLocked() map[openwire.Destination]txWork {
	pending := map[openwire.Destination]txWork{}
	add := func(name openwire.Destination, sends, acks int) {
		pending[name] = txWork{pending[name].sends + sends, pending[name].acks + acks}
	}
	for _, s := range tx.sends {
		if s.staged != nil {
			for _, d := range s.destinations {
				add(d.name, 1, 0)
			}
			continue
		}
		for _, name := range s.msg.Destination.Members() {
			add(name, 1, 0)
		}
	}
	if tx.overflow != nil {
		for d, sends := range tx.overflow.sends {
			add(d.name, sends, 0)
		}
	}
	for _, a := range tx.acks {
		for q, run := range byQueue(a.entries) {
			add(q.name, 0, len(run))
		}
	}
	return pending
}

// TakesDeadLetters reports whether any policy could send dead letters to a destination.
func (o Operator) TakesDeadLetters(name openwire.Destination) bool {
	return strings.HasPrefix(name.Name, "ActiveMQ.DLQ") || slices.ContainsFunc(o.b.opts.Rules, func(r Rule) bool {
		p := &r.Policy.DeadLetter
		if p.Strategy != DeadLetterIndividual {
			return p.Destination == name
		}
		return p.Prefix+p.Suffix != "" && strings.HasPrefix(name.Name, p.Prefix) && strings.Contains(name.Name, p.Suffix)
	})
}

// backlogs returns every queue, those of plain subscribers too.
func (o Operator) backlogs() []*queue {
	queues := o.b.allQueues()
	for _, conn := range o.b.Connections() {
		for _, c := range conn.Consumers() {
			if c.own != nil && c.own.sub.durable == nil {
				queues = append(queues, c.own)
			}
		}
	}
	return queues
}

// Space lists what holds messages outside memory, the largest first.
func (o Operator) Space() (all []SpaceUse) {
	for _, q := range o.backlogs() {
		if stored, spilled := q.bytes[inStore].Load(), q.bytes[inSpill].Load(); stored+spilled > 0 {
			kind, name := q.holder()
			all = append(all, SpaceUse{Kind: kind, Name: name, Messages: q.size(), StoreBytes: stored, SpillBytes: spilled})
		}
	}
	staged := SpaceUse{Kind: "transactions", Name: "sent but not committed"}
	o.eachTransaction(func(tx *transaction, _ *Connection) {
		if tx.overflow != nil {
			staged.Messages += tx.overflow.count()
			staged.StoreBytes += tx.overflow.state.Bytes
		}
		for _, s := range tx.sends {
			if s.staged == nil || s.body == 0 {
				continue
			}
			staged.Messages++
			if i := slices.IndexFunc(s.entries, func(e *entry) bool { return e.tier == inStore }); i >= 0 {
				staged.StoreBytes += int64(s.entries[i].weight)
			}
		}
	})
	if staged.Messages > 0 {
		all = append(all, staged)
	}
	slices.SortFunc(all, func(a, b SpaceUse) int {
		return cmp.Or(cmp.Compare(b.StoreBytes+b.SpillBytes, a.StoreBytes+a.SpillBytes), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func (q *queue) holder() (kind, name string) {
	switch {
	case q.isScheduler():
		return "scheduler", "scheduled messages"
	case q.internal:
		return "transactions", "committed, and on their way"
	case q.sub == nil:
		return "queue", q.name.Name
	case q.sub.durable == nil:
		return "subscriber", q.name.Name
	}
	return "subscription", q.sub.durable.clientID + ":" + q.sub.durable.name
}

// eachTransaction visits those that are open or prepared, each once and under
// its lock. A prepared branch has no connection.
func (o Operator) eachTransaction(visit func(*transaction, *Connection)) {
	owners := map[*transaction]*Connection{}
	for _, tx := range o.b.branches.Range {
		owners[tx] = nil
	}
	for _, c := range o.b.Connections() {
		c.mu.Lock()
		for _, tx := range c.transactions {
			owners[tx] = c
		}
		c.mu.Unlock()
	}
	for tx, c := range owners {
		tx.mu.Lock()
		if tx.state != txOver {
			visit(tx, c)
		}
		tx.mu.Unlock()
	}
}
