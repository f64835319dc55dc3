package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// The HTTP API serves these types as they are, so their JSON names must stay.

// ConnectionView is one client.
type ConnectionView struct {
	ID        string    `json:"id"`
	ClientID  string    `json:"client_id"`
	User      string    `json:"user"`
	Address   string    `json:"address"`
	Listener  string    `json:"listener"`
	Since     time.Time `json:"since"`
	Bridge    bool      `json:"bridge"`
	Consumers int       `json:"consumers"`
	Producers int       `json:"producers"`
	// Transactions counts the open ones, and HeldSends the sends that wait for space.
	Transactions int `json:"transactions"`
	HeldSends    int `json:"held_sends"`

	Info              *openwire.ConnectionInfo `json:"-"`
	OldestTransaction time.Time                `json:"-"` // when it began; zero if there is none
	Unwritten         int                      `json:"-"` // deliveries and replies in its outbox
	SocketFull        bool                     `json:"-"` // its client has not read what was sent
	Closing           bool                     `json:"-"`
}

// ConsumerView is one consumer or browser.
type ConsumerView struct {
	ID           string `json:"id"`
	ConnectionID string `json:"connection_id"`
	ClientID     string `json:"client_id"`
	Address      string `json:"address"`
	Destination  string `json:"destination"`
	Selector     string `json:"selector"`
	Subscription string `json:"subscription"` // if durable
	Browser      bool   `json:"browser"`
	Exclusive    bool   `json:"exclusive"`
	Bridge       bool   `json:"bridge"`
	Prefetch     int    `json:"prefetch"`
	Pending      int64  `json:"pending"`
	InFlight     int64  `json:"in_flight"`
	Dispatched   int64  `json:"dispatched"`
	Acknowledged int64  `json:"acknowledged"`
	Discarded    int64  `json:"discarded"`
	// Slow names the rules that now find it slow: rate, prefetch or ack.
	Slow []string `json:"slow"`
	// Rate is its acknowledgements a second. The broker leaves that for its caller
	// to measure, unless a slow-consumer rule has found it to be one of a succession.
	Rate *float64 `json:"rate"`

	Info *openwire.ConsumerInfo `json:"-"`
	// PendingLimit bounds a topic subscriber's backlog; -1 is no bound.
	PendingLimit int64 `json:"-"`
}

// ProducerView is one open producer.
type ProducerView struct {
	ID           string `json:"id"`
	ConnectionID string `json:"connection_id"`
	ClientID     string `json:"client_id"`
	Destination  string `json:"destination"` // empty if each message names its own
	Blocked      bool   `json:"blocked"`     // one of its sends waits for space
	Sent         int64  `json:"sent"`
	// BlockedSends counts those that have had to wait for space, and BlockedMs the time in which any did.
	BlockedSends int64 `json:"blocked_sends"`
	BlockedMs    int64 `json:"blocked_ms"`

	// LastDestination is where it last sent, if each message names its own.
	LastDestination string `json:"last_destination"`

	Info *openwire.ProducerInfo `json:"-"`
}

// SubscriptionView is one durable subscription.
type SubscriptionView struct {
	ClientID     string    `json:"client_id"`
	Name         string    `json:"name"`
	Topic        string    `json:"topic"`
	Selector     string    `json:"selector"`
	NoLocal      bool      `json:"no_local"`
	Active       bool      `json:"active"`
	ConnectionID string    `json:"connection_id"`
	OfflineSince time.Time `json:"offline_since,omitzero"`
	Pending      int64     `json:"pending"`
	InFlight     int64     `json:"in_flight"`
	Enqueued     int64     `json:"enqueued"`
	Dequeued     int64     `json:"dequeued"`
	StoreBytes   int64     `json:"store_bytes"`

	// These are as in DestinationStats.
	Cached, MemoryBytes, MemoryLimit int64 `json:"-"`
}

// JobView is one scheduled message.
type JobView struct {
	ID          string    `json:"id"`
	Destination string    `json:"destination"`
	Due         time.Time `json:"due"`
	Created     time.Time `json:"created,omitzero"`
	Cron        string    `json:"cron"`
	DelayMs     int64     `json:"delay_ms"`
	PeriodMs    int64     `json:"period_ms"`
	RepeatsLeft int64     `json:"repeats_left"` // -1 is without end
	Redelivery  bool      `json:"redelivery"`   // the broker's retry of a rejected message

	Position browser.Position `json:"-"`
}

// BranchView is one prepared XA branch.
type BranchView struct {
	// ID is the format, global id and qualifier, the last two in hex. Unlike
	// XID, which is how Classic and its logs show it, it is unique.
	ID           string    `json:"id"`
	XID          string    `json:"xid"`
	Since        time.Time `json:"since"` // its beginning, or the broker's start
	Sends        int       `json:"sends"`
	Acks         int       `json:"acks"`
	Destinations []string  `json:"destinations"`

	Transaction openwire.XATransactionID `json:"-"`
}

// A SpaceUse is the messages that one thing keeps outside memory.
type SpaceUse struct {
	Kind       string `json:"kind"` // queue, subscription, subscriber, scheduler, transactions or history
	Name       string `json:"name"`
	Messages   int64  `json:"messages"`
	StoreBytes int64  `json:"store_bytes"`
	SpillBytes int64  `json:"spill_bytes"`
}

// Connections lists the open connections.
func (o Operator) Connections() (all []ConnectionView) {
	for _, c := range o.b.Connections() {
		each := ConnectionView{
			ID: string(c.info.ConnectionID), ClientID: c.info.ClientID, User: c.info.UserName, Since: c.opened,
			Address: c.opts.RemoteAddress, Listener: c.opts.ListenerURL, Bridge: c.IsBroker(),
			Info: c.info, Unwritten: c.outbox.length(), SocketFull: c.outbox.full.Load(), Closing: c.outbox.Err() != nil,
		}
		c.mu.Lock()
		c.forgetEndedBranches()
		each.Consumers, each.Producers = c.consumers, c.producers
		each.Transactions = len(c.transactions)
		for _, tx := range c.transactions {
			if each.OldestTransaction.IsZero() || tx.began.Before(each.OldestTransaction) {
				each.OldestTransaction = tx.began
			}
		}
		for range c.blocked.sends {
			each.HeldSends++
		}
		c.mu.Unlock()
		all = append(all, each)
	}
	return all
}

// sends yields the messages that wait for space.
func (bs *blockedSends) sends(yield func(*openwire.Message) bool) {
	for _, l := range bs.queues {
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
		ID: info.ConsumerID.String(), ConnectionID: string(conn.info.ConnectionID), ClientID: conn.info.ClientID,
		Address:     conn.opts.RemoteAddress,
		Destination: info.Destination.String(), Selector: info.Selector, Subscription: info.SubscriptionName,
		Browser: info.Browser, Exclusive: info.Exclusive, Bridge: c.isBridge(), Prefetch: s.Prefetch,
		Pending: s.Pending, InFlight: s.InFlight, Dispatched: s.Dispatched, Acknowledged: s.Acknowledged, Discarded: s.Discarded,
		Slow: slow, Rate: s.WorkerRate, Info: info, PendingLimit: c.pendingLimit(),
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
					LastDestination: p.counters.lastTo.String(),
					Sent:            p.counters.sent, BlockedSends: p.counters.blocked, BlockedMs: p.counters.blockedFor.Milliseconds(),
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
	all := make([]SubscriptionView, len(o.b.durables))
	queues := slices.Collect(maps.Values(o.b.durables))
	for i, q := range queues {
		d := q.sub.durable
		all[i] = SubscriptionView{ClientID: d.clientID, Name: d.name, Topic: q.name.Name, Selector: d.selector, Active: d.active}
		all[i].NoLocal = d.noLocal
		if !d.active {
			all[i].OfflineSince = time.UnixMilli(d.offlineSince)
		}
	}
	o.b.mu.Unlock()
	for i, q := range queues {
		s := &all[i]
		var gauges DestinationStats
		q.addGauges(&gauges)
		s.Cached, s.MemoryBytes = gauges.Cached, gauges.MemoryBytes
		s.MemoryLimit = cmp.Or(q.policy().MemoryLimit, o.b.settings().Limits.Memory)
		q.mu.Lock()
		s.Pending = q.waiting + q.damaged.count()
		s.InFlight = q.inFlight
		s.Enqueued, s.Dequeued = q.enqueued, q.dequeued
		s.StoreBytes = q.bytes[inStore].Load()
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
			branch := BranchView{
				ID: branchID(xid), XID: xid.String(), Since: tx.began, Sends: tx.sendCountLocked(), Destinations: []string{},
				Transaction: xid,
			}
			for name, counts := range tx.countsLocked() {
				branch.Acks += counts.acks
				branch.Destinations = append(branch.Destinations, name.String())
			}
			slices.Sort(branch.Destinations)
			all = append(all, branch)
		}
		tx.mu.Unlock()
	}
	return all
}

type txCounts struct{ sends, acks int }

// countsLocked counts what the transaction has done to each destination.
func (tx *transaction) countsLocked() map[openwire.Destination]txCounts {
	counts := map[openwire.Destination]txCounts{}
	add := func(name openwire.Destination, sends, acks int) {
		counts[name] = txCounts{counts[name].sends + sends, counts[name].acks + acks}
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
	return counts
}

// TakesDeadLetters reports whether any policy could send dead letters to a destination.
func (o Operator) TakesDeadLetters(name openwire.Destination) bool {
	return strings.HasPrefix(name.Name, "ActiveMQ.DLQ") || slices.ContainsFunc(o.b.settings().Rules, func(r policy.Rule) bool {
		p := &r.Policy.DeadLetter
		if p.Strategy != policy.DeadLetterIndividual {
			return p.Destination == name
		}
		return p.Prefix+p.Suffix != "" && strings.HasPrefix(name.Name, p.Prefix) && strings.Contains(name.Name, p.Suffix)
	})
}

// backlogs returns every queue, those of non-durable subscribers too.
func (o Operator) backlogs() []*queue {
	queues := o.b.allQueues()
	for _, conn := range o.b.Connections() {
		for _, c := range conn.Consumers() {
			if q := c.subscriptionQueue; q != nil && q.sub.conn != nil {
				queues = append(queues, q)
			}
		}
	}
	o.b.mu.Lock()
	defer o.b.mu.Unlock()
	return slices.AppendSeq(queues, maps.Values(o.b.shared))
}

// Space lists what holds messages outside memory, the largest first.
func (o Operator) Space() (all []SpaceUse) {
	for _, q := range o.backlogs() {
		if stored, spilled := q.bytes[inStore].Load(), q.bytes[inSpill].Load(); stored+spilled > 0 {
			kind, name := q.kindAndName()
			all = append(all, SpaceUse{Kind: kind, Name: name, Messages: q.size(), StoreBytes: stored, SpillBytes: spilled})
		}
	}
	all = append(all, o.historySpace()...)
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
				staged.StoreBytes += int64(s.entries[i].diskBytes)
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

func (q *queue) kindAndName() (kind, name string) {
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

// QueueState is one queue at one moment, as far as that bears on why its messages wait.
type QueueState struct {
	Queue             string
	Waiting, InFlight int64
	Paused            bool
	Unreadable        bool  // the last read from disk failed
	Damaged           int64 // unreadable messages, which are not among the waiting

	// Limit says which limit keeps new messages out, if one does.
	Limit               string
	HeldSends           int
	RedistributionDelay *time.Duration
	RedistributionDue   time.Time // when a delay that is running ends
	Unconfirmed         int       // sent over bridges, and not answered for
	SlowThreshold       float64   // messages a second; zero is none
}

// QueueState describes a queue.
func (o Operator) QueueState(name openwire.Destination) (QueueState, error) {
	q, err := o.queue(name)
	if err != nil {
		return QueueState{}, err
	}
	p, forwarding := q.policy(), q.forwardStatus()
	s := QueueState{
		Queue: name.Name, HeldSends: o.blockedSendsTo(name),
		RedistributionDelay: p.RedistributionDelay, RedistributionDue: forwarding.due, Unconfirmed: forwarding.unconfirmed,
	}
	if p.SlowRate != nil {
		s.SlowThreshold = p.SlowRate.Threshold
	}
	err = o.do(func(*Deferred) error { // the limits ask the store
		for _, persistent := range []bool{false, true} {
			send := plan{msg: &openwire.Message{Persistent: persistent}, destinations: []*destination{q.dest}}
			if limitErr := o.b.checkLimits(send, nil); limitErr != nil {
				s.Limit = limitErr.Error()
			}
		}
		return nil
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	s.Waiting, s.InFlight = q.waiting, q.inFlight
	s.Paused = q.paused
	s.Unreadable = q.pager.failing
	s.Damaged = q.damaged.count()
	return s, err
}

func (o Operator) blockedSendsTo(name openwire.Destination) (n int) {
	for _, c := range o.b.Connections() {
		c.mu.Lock()
		for m := range c.blocked.sends {
			if slices.Contains(m.Destination.Members(), name) {
				n++
			}
		}
		c.mu.Unlock()
	}
	return n
}

// ConsumerState is one of a queue's consumers at one moment.
type ConsumerState struct {
	ConsumerView
	WindowFull bool      // its prefetch is used up or, with none, it has not asked
	SocketFull bool      // its client has not read what was sent
	Owner      bool      // it is the exclusive consumer
	Refused    bool      // it is a bridge's, whose peer has refused a message
	HeldSince  time.Time // when the first message that it holds arrived
}

// QueueConsumers describes a queue's consumers, in no order.
func (o Operator) QueueConsumers(name openwire.Destination) (all []ConsumerState, err error) {
	q, err := o.queue(name)
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	consumers, owner := slices.Clone(q.consumers), q.exclusive.owner
	q.mu.Unlock()
	for _, qc := range consumers {
		c := qc.c
		s := ConsumerState{
			ConsumerView: c.describe(), Owner: qc == owner, HeldSince: c.heldSince(),
			WindowFull: c.credit.Load() <= 0, SocketFull: c.conn.outbox.full.Load(),
		}
		q.mu.Lock()
		if qc.window != nil {
			s.Refused = qc.window.backingOff
			s.WindowFull = !qc.window.backingOff && !qc.window.hasRoomLocked(c)
		}
		q.mu.Unlock()
		all = append(all, s)
	}
	return all, nil
}

// heldSince returns when the first message that c holds reached the broker.
func (c *Consumer) heldSince() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first := c.outstanding.head; first != nil {
		return time.UnixMilli(first.msg.BrokerInTime)
	}
	return time.Time{}
}

// TransactionState is an open or prepared transaction, and what it has done to one destination.
type TransactionState struct {
	ID                     string // a BranchView.ID if Prepared
	Prepared               bool
	ConnectionID, ClientID string // empty if Prepared
	Since                  time.Time
	Sends, Acks            int
}

// Transactions describes them all, in no order, with their sends to name and their acknowledgements of its messages.
func (o Operator) Transactions(name openwire.Destination) (all []TransactionState) {
	o.eachTransaction(func(tx *transaction, c *Connection) {
		counts := tx.countsLocked()[name]
		s := TransactionState{
			ID: tx.id.String(), Prepared: tx.state == txPrepared, Since: tx.began, Sends: counts.sends, Acks: counts.acks,
		}
		if s.Prepared {
			s.ID = branchID(tx.id.(openwire.XATransactionID))
		} else if c != nil {
			s.ConnectionID, s.ClientID = string(c.info.ConnectionID), c.info.ClientID
		}
		all = append(all, s)
	})
	return all
}

// A WaitingMessage is in a queue, and not in flight.
type WaitingMessage struct {
	Message    *openwire.Message   // shared: do not change it
	GroupOwner openwire.ConsumerID // zero unless a consumer owns its message group
}

// EachWaiting shows visit a queue's waiting messages in delivery order, those that have expired too, until ctx ends.
func (o Operator) EachWaiting(ctx context.Context, name openwire.Destination, visit func(WaitingMessage)) error {
	q, err := o.queue(name)
	if err != nil {
		return err
	}
	var batch []WaitingMessage
	collect := func(e *entry) {
		if e.state == inFlight {
			return
		}
		w := WaitingMessage{Message: e.msg}
		if place, owned := q.groups.byID[q.groupOf(e)]; owned && e.msg.GroupID.Valid {
			w.GroupOwner = place.Value.(*group).owner.c.info.ConsumerID
		}
		batch = append(batch, w)
	}
	return o.do(func(*Deferred) error {
		return o.search(ctx, q, browser.Search{}, collect, func() error {
			for _, w := range batch {
				visit(w)
			}
			batch = batch[:0]
			return nil
		})
	})
}
