package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// QueueFacts helps to explain why one queue's messages wait.
type QueueFacts struct {
	Queue             string
	Waiting, InFlight int64
	Paused            bool
	Unreadable        bool  // the last read from disk failed
	Damaged           int64 // unreadable messages, which are not among the waiting
	Consumers         []ConsumerFacts
	Transactions      []TransactionFacts

	// Examined counts the waiting messages that were looked at, from the head.
	// Unwanted counts those that no consumer's selector matches.
	Examined, Unwanted int64
	CutShort           bool // time ran out before the end of the queue
	FirstUnwanted      *openwire.Message
	DeadLetters        int64     // among those examined
	Oldest             time.Time // the earliest arrival among them

	// Limit says which limit keeps new messages out, if one does.
	Limit               string
	HeldSends           int
	RedistributionDelay *time.Duration
	RedistributionDue   time.Time // when a delay that is running ends
	Unconfirmed         int       // sent over bridges, and not answered for
	SlowThreshold       float64   // messages a second; zero is none
}

// ConsumerFacts is what one consumer could take of a queue's waiting messages.
type ConsumerFacts struct {
	ConsumerView
	WindowFull bool      // its prefetch is used up or, with none, it has not asked
	SocketFull bool      // its client has not read what was sent
	Owner      bool      // it is the exclusive consumer
	Refused    bool      // it is a bridge's, whose peer has refused a message
	HeldSince  time.Time // when the first message that it holds arrived

	// Of the messages examined: those that its selector matches, those that it
	// may also be sent, and those that wait in its message groups.
	Matches, Eligible, Grouped int64
	Group                      string // the first such group
}

// TransactionFacts describes a transaction that has sent to a queue, or may have consumed from it.
type TransactionFacts struct {
	ID          string // a BranchView.ID if Prepared
	Prepared    bool
	ClientID    string
	Since       time.Time
	Sends, Acks int
	// Held is what its connection's consumers hold. The Java client names the
	// messages that a transaction has consumed only as it commits.
	Held int64
}

// An examination compares a queue's waiting messages with its consumers. It
// asks no consumer's Accept function, which may act on being asked.
type examination struct {
	*QueueFacts
	q          *queue
	facts      map[*queueConsumer]*ConsumerFacts
	bySelector map[string]*selectorGroup // by the selector's text
	exclusive  bool
	batch      []waitingMessage
}

// A selectorGroup is the consumers that share a selector, which is evaluated only once for each message.
type selectorGroup struct {
	filter        *filter
	matches, free int64 // messages; the free ones are in no message group that a consumer owns
	matchesLatest bool
}

type waitingMessage struct {
	msg   *openwire.Message
	owner *queueConsumer // of its group
}

// Examine gathers the facts on why a queue's messages wait. It looks at
// messages until ctx ends, which is no error.
func (o Operator) Examine(ctx context.Context, name openwire.Destination) (QueueFacts, error) {
	q, err := o.queue(name)
	if err != nil {
		return QueueFacts{}, err
	}
	f := QueueFacts{Queue: name.Name, RedistributionDelay: q.policy().RedistributionDelay}
	status := q.forwardStatus()
	f.RedistributionDue, f.Unconfirmed = status.due, status.unconfirmed
	if rule := q.policy().SlowRate; rule != nil {
		f.SlowThreshold = rule.Threshold
	}
	err = o.do(func(*Deferred) error {
		o.examineFlow(q, &f)
		x := newExamination(q, &f)
		o.examineTransactions(x)
		err := o.search(ctx, q, browser.Search{}, x.noteLocked, x.compare)
		x.conclude()
		if err != nil && ctx.Err() != nil {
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
		for m := range c.blocked.sends {
			if slices.Contains(m.Destination.Members(), q.name) {
				f.HeldSends++
			}
		}
		c.mu.Unlock()
	}
	for _, persistent := range []bool{false, true} {
		p := plan{msg: &openwire.Message{Persistent: persistent}, destinations: []*destination{q.dest}}
		if limitErr := o.b.checkLimits(p, nil); limitErr != nil {
			f.Limit = limitErr.Error()
		}
	}
}

func (o Operator) examineTransactions(x *examination) {
	f, holds := x.QueueFacts, map[*Connection]int64{}
	for qc, s := range x.facts {
		holds[qc.c.conn] += s.InFlight
	}
	o.eachTransaction(func(tx *transaction, c *Connection) {
		counts := tx.countsLocked()[x.q.name]
		each := TransactionFacts{
			ID: tx.id.String(), Prepared: tx.state == txPrepared, Since: tx.began, Sends: counts.sends, Acks: counts.acks,
		}
		if each.Prepared {
			each.ID = branchID(tx.id.(openwire.XATransactionID))
		} else if c != nil {
			each.ClientID = c.info.ClientID
			each.Held = min(holds[c], f.InFlight)
		}
		if counts != (txCounts{}) || each.Held > 0 {
			f.Transactions = append(f.Transactions, each)
		}
	})
	slices.SortFunc(f.Transactions, func(a, b TransactionFacts) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID))
	})
}

func newExamination(q *queue, f *QueueFacts) *examination {
	q.mu.Lock()
	f.Waiting, f.InFlight = q.waiting, q.inFlight
	f.Paused = q.paused
	f.Unreadable = q.pager.failing
	f.Damaged = q.damaged.count()
	consumers, owner := slices.Clone(q.consumers), q.exclusive.owner
	q.mu.Unlock()

	x := &examination{
		QueueFacts: f,
		q:          q,
		facts:      map[*queueConsumer]*ConsumerFacts{},
		bySelector: map[string]*selectorGroup{},
		exclusive:  owner != nil,
	}
	for _, qc := range consumers {
		c := qc.c
		x.facts[qc] = &ConsumerFacts{
			ConsumerView: c.describe(), Owner: qc == owner, HeldSince: c.heldSince(),
			WindowFull: c.credit.Load() <= 0, SocketFull: c.conn.outbox.full.Load(),
		}
		q.mu.Lock()
		if s := x.facts[qc]; qc.window != nil {
			s.Refused = qc.window.backingOff
			s.WindowFull = !qc.window.backingOff && !qc.window.hasRoomLocked(c)
		}
		q.mu.Unlock()
		x.bySelector[c.info.Selector] = &selectorGroup{filter: qc.filter}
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
	if e.state == inFlight {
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
		for _, g := range x.bySelector {
			g.matchesLatest = x.q.b.selects(g.filter.selector, w.msg)
			if g.matchesLatest {
				wanted = true
				g.matches++
				if w.owner == nil {
					g.free++
				}
			}
		}
		if !wanted {
			x.Unwanted++
			x.FirstUnwanted = cmp.Or(x.FirstUnwanted, w.msg)
		} else if s := x.facts[w.owner]; s != nil {
			s.Grouped++
			s.Group = cmp.Or(s.Group, w.msg.GroupID.String)
			if x.bySelector[s.Selector].matchesLatest {
				s.Eligible++
			}
		}
	}
	x.batch = x.batch[:0]
	return nil
}

func (x *examination) count(m *openwire.Message) {
	x.Examined++
	if IsDeadLetter(m) {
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
	x.Waiting = max(x.Waiting+x.Damaged-damaged, 0)
	x.Damaged = damaged
	for _, s := range x.facts {
		g := x.bySelector[s.Selector]
		s.Matches = g.matches
		if s.Owner || !x.exclusive {
			s.Eligible += g.free
		}
		x.Consumers = append(x.Consumers, *s)
	}
	slices.SortFunc(x.Consumers, func(a, b ConsumerFacts) int { return cmp.Compare(a.ID, b.ID) })
}
