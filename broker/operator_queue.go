package broker

import (
	"context"
	"slices"
	"time"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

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
