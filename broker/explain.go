package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/amqd/amqd/openwire"
)

// An examination compares a queue's waiting messages with its consumers. It
// asks no consumer's Accept function, which may act on being asked.
type examination struct {
	*QueueFacts
	q         *queue
	standings map[*attachment]*ConsumerFacts
	audiences map[string]*audience // by selector
	exclusive bool
	batch     []waitingMessage
}

// An audience is the consumers that share a selector, which is so evaluated once a message.
type audience struct {
	filter        *filter
	matches, free int64 // free ones are in no consumer's group
	matchesLatest bool
}

type waitingMessage struct {
	msg   *openwire.Message
	owner *attachment // of its group
}

// Examine gathers the facts on why a queue's messages wait. It looks at
// messages until ctx ends, which is no error.
func (o Operator) Examine(ctx context.Context, name openwire.Destination) (QueueFacts, error) {
	q, err := o.queue(name)
	if err != nil {
		return QueueFacts{}, err
	}
	f := QueueFacts{Queue: name.Name, RedistributionDelay: q.policy.RedistributionDelay}
	moves := q.moves()
	f.RedistributionDue, f.Unconfirmed = moves.due, moves.unconfirmed
	if rule := q.policy.SlowRate; rule != nil {
		f.SlowThreshold = rule.Threshold
	}
	err = o.do(func(*Turn) error {
		o.examineFlow(q, &f)
		x := newExamination(q, &f)
		o.examineTransactions(x)
		err := o.survey(ctx, q, survey{visit: x.noteLocked, pause: x.compare})
		if x.conclude(); err != nil && ctx.Err() != nil {
			f.CutShort = true
			return nil
		}
		return err
	})
	return f, err
}

func (o Operator) examineFlow(q *queue, f *QueueFacts) {
	for _, c := range o.b.Connections() {
		c.mu.Lock()
		for m := range c.parking.sends {
			if slices.Contains(m.Destination.Members(), q.name) {
				f.HeldSends++
			}
		}
		c.mu.Unlock()
	}
	for _, persistent := range []bool{false, true} {
		p := plan{msg: &openwire.Message{Persistent: persistent}, destinations: []*destination{q.dest}}
		if obstacle := o.b.obstacle(p, nil); obstacle != nil {
			f.Limit = obstacle.Error()
		}
	}
}

func (o Operator) examineTransactions(x *examination) {
	f, holds := x.QueueFacts, map[*Connection]int64{}
	for a, s := range x.standings {
		holds[a.c.conn] += s.InFlight
	}
	o.eachTransaction(func(tx *transaction, c *Connection) {
		work := tx.workLocked()[x.q.name]
		each := TransactionFacts{ID: tx.id.String(), Prepared: tx.state == txPrepared, Since: tx.began, Sends: work.sends, Acks: work.acks}
		if each.Prepared {
			each.ID = branchID(tx.id.(openwire.XATransactionID))
		} else if c != nil {
			each.ClientID, each.Held = c.info.ClientID, min(holds[c], f.InFlight)
		}
		if work != (txWork{}) || each.Held > 0 {
			f.Transactions = append(f.Transactions, each)
		}
	})
	slices.SortFunc(f.Transactions, func(a, b TransactionFacts) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
}

func newExamination(q *queue, f *QueueFacts) *examination {
	q.mu.Lock()
	f.Waiting, f.InFlight, f.Paused, f.Unreadable = q.waiting, q.inFlight, q.paused, q.pager.failing
	f.Damaged = q.damaged.count()
	attachments, owner := slices.Clone(q.attachments), q.exclusive.owner
	q.mu.Unlock()

	x := &examination{QueueFacts: f, q: q, standings: map[*attachment]*ConsumerFacts{}, audiences: map[string]*audience{}, exclusive: owner != nil}
	for _, a := range attachments {
		c := a.c
		x.standings[a] = &ConsumerFacts{
			ConsumerView: c.describe(), Owner: a == owner, HeldSince: c.heldSince(),
			WindowFull: c.credit.Load() <= 0, SocketFull: c.conn.outbox.full.Load(),
		}
		q.mu.Lock()
		if s := x.standings[a]; a.leg != nil {
			s.Refused, s.WindowFull = a.leg.resting, !a.leg.resting && !a.leg.hasRoomLocked(c)
		}
		q.mu.Unlock()
		x.audiences[c.info.Selector] = &audience{filter: a.filter}
	}
	return x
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

func (x *examination) noteLocked(e *entry) {
	if e.state == held {
		return
	}
	w := waitingMessage{msg: e.msg}
	if place, owned := x.q.groups.byID[x.q.groupOf(e)]; owned && e.msg.GroupID.Valid && !x.exclusive {
		w.owner = place.Value.(*group).owner
	}
	x.batch = append(x.batch, w)
}

func (x *examination) compare() error {
	for _, w := range x.batch {
		x.count(w.msg)
		wanted := false
		for _, a := range x.audiences {
			if a.matchesLatest = x.q.b.selects(a.filter.selector, w.msg); a.matchesLatest {
				wanted = true
				if a.matches++; w.owner == nil {
					a.free++
				}
			}
		}
		if !wanted {
			x.Unwanted++
			x.FirstUnwanted = cmp.Or(x.FirstUnwanted, w.msg)
		} else if s := x.standings[w.owner]; s != nil {
			s.Grouped++
			s.Group = cmp.Or(s.Group, w.msg.GroupID.String)
			if x.audiences[s.Selector].matchesLatest {
				s.Eligible++
			}
		}
	}
	x.batch = x.batch[:0]
	return nil
}

func (x *examination) count(m *openwire.Message) {
	if x.Examined++; IsDeadLetter(m) {
		x.DeadLetters++
	}
	if arrived := time.UnixMilli(m.BrokerInTime); x.Oldest.IsZero() || arrived.Before(x.Oldest) {
		x.Oldest = arrived
	}
}

func (x *examination) conclude() {
	x.q.mu.Lock()
	damaged := x.q.damaged.count() // the examination itself may have come upon more
	x.q.mu.Unlock()
	x.Waiting, x.Damaged = max(x.Waiting+x.Damaged-damaged, 0), damaged
	for _, s := range x.standings {
		a := x.audiences[s.Selector]
		if s.Matches = a.matches; s.Owner || !x.exclusive {
			s.Eligible += a.free
		}
		x.Consumers = append(x.Consumers, *s)
	}
	slices.SortFunc(x.Consumers, func(a, b ConsumerFacts) int { return cmp.Compare(a.ID, b.ID) })
}
