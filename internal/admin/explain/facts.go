package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// Facts are what is known of why one queue's messages wait.
type Facts struct {
	broker.QueueState
	Delayed
	Consumers    []ConsumerFacts    // by id
	Transactions []TransactionFacts // the oldest first

	// These are the queue's, which Gather leaves to its caller.
	SlowEpisodes []broker.SlowEpisode
	Trouble      []trouble.Entry

	// Examined counts the waiting messages that were looked at, from the head.
	// Unwanted counts those that no consumer's selector matches.
	Examined, Unwanted int64
	CutShort           bool // time ran out before the end of the queue
	FirstUnwanted      *openwire.Message
	DeadLetters        int64     // among those examined
	Oldest             time.Time // the earliest arrival among them
}

// ConsumerFacts is what one consumer could take of a queue's waiting messages.
type ConsumerFacts struct {
	broker.ConsumerState
	// Of the messages examined: those that its selector matches, those that it
	// may also be sent, and those that wait in its message groups.
	Matches, Eligible, Grouped int64
	Group                      string // the first such group
}

// TransactionFacts describes a transaction that has sent to a queue, or may have consumed from it.
type TransactionFacts struct {
	broker.TransactionState
	// Held is what its connection's consumers hold. The Java client names the
	// messages that a transaction has consumed only as it commits.
	Held int64
}

// Gather finds the facts about a queue. It looks at messages until ctx ends, which is no error.
func Gather(ctx context.Context, op broker.Operator, queue openwire.Destination) (Facts, error) {
	state, err := op.QueueState(queue)
	if err != nil {
		return Facts{}, err
	}
	consumers, err := op.QueueConsumers(queue)
	if err != nil {
		return Facts{}, err
	}
	f := Facts{QueueState: state}
	for _, c := range consumers {
		f.Consumers = append(f.Consumers, ConsumerFacts{ConsumerState: c})
	}
	slices.SortFunc(f.Consumers, func(a, b ConsumerFacts) int { return cmp.Compare(a.ID, b.ID) })
	f.addTransactions(op.Transactions(queue))
	if f.Delayed, err = gatherDelayed(ctx, op, queue); err != nil {
		return Facts{}, err
	}

	x, err := newExamination(&f)
	if err != nil {
		return Facts{}, err
	}
	err = op.EachWaiting(ctx, queue, x.compare)
	if err != nil && ctx.Err() == nil {
		return Facts{}, err
	}
	f.CutShort = err != nil
	x.conclude()

	// The examination itself may have come upon more damage.
	after, err := op.QueueState(queue)
	if err != nil {
		return Facts{}, err
	}
	f.Waiting = max(f.Waiting+f.Damaged-after.Damaged, 0)
	f.Damaged = after.Damaged
	return f, nil
}

// addTransactions keeps those that have to do with the queue.
func (f *Facts) addTransactions(all []broker.TransactionState) {
	held := map[string]int64{} // by connection
	for _, c := range f.Consumers {
		held[c.ConnectionID] += c.InFlight
	}
	for _, tx := range all {
		facts := TransactionFacts{TransactionState: tx, Held: min(held[tx.ConnectionID], f.InFlight)}
		if tx.Sends > 0 || tx.Acks > 0 || facts.Held > 0 {
			f.Transactions = append(f.Transactions, facts)
		}
	}
	slices.SortFunc(f.Transactions, func(a, b TransactionFacts) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID))
	})
}

// An examination compares a queue's waiting messages with its consumers' selectors.
type examination struct {
	*Facts
	byID       map[openwire.ConsumerID]*ConsumerFacts
	bySelector map[string]*selectorGroup // by the selector's text
	exclusive  bool                      // one consumer gets every message, whatever its group
}

// A selectorGroup is the consumers that share a selector, which is evaluated only once for each message.
type selectorGroup struct {
	selector      *selector.Selector
	matches, free int64 // messages; the free ones are in no message group that a consumer owns
	matchesLatest bool
}

func newExamination(f *Facts) (*examination, error) {
	x := &examination{Facts: f, byID: map[openwire.ConsumerID]*ConsumerFacts{}, bySelector: map[string]*selectorGroup{}}
	for i := range f.Consumers {
		c := &f.Consumers[i]
		x.byID[c.Info.ConsumerID] = c
		x.exclusive = x.exclusive || c.Owner
		if x.bySelector[c.Selector] != nil {
			continue
		}
		sel, err := selector.Parse(c.Selector)
		if err != nil {
			return nil, fmt.Errorf("the selector of consumer %s: %w", c.ID, err)
		}
		x.bySelector[c.Selector] = &selectorGroup{selector: sel}
	}
	return x, nil
}

func (x *examination) compare(w broker.WaitingMessage) {
	m := w.Message
	x.count(m)
	inOwnedGroup := w.GroupOwner != (openwire.ConsumerID{}) && !x.exclusive
	wanted := false
	for _, g := range x.bySelector {
		matches, err := g.selector.Match(m)
		g.matchesLatest = matches && err == nil // as in dispatch
		if !g.matchesLatest {
			continue
		}
		wanted = true
		g.matches++
		if !inOwnedGroup {
			g.free++
		}
	}
	switch owner := x.byID[w.GroupOwner]; {
	case !wanted:
		x.Unwanted++
		x.FirstUnwanted = cmp.Or(x.FirstUnwanted, m)
	case inOwnedGroup && owner != nil:
		owner.Grouped++
		owner.Group = cmp.Or(owner.Group, m.GroupID.String)
		if x.bySelector[owner.Selector].matchesLatest {
			owner.Eligible++
		}
	}
}

func (x *examination) count(m *openwire.Message) {
	x.Examined++
	if broker.IsDeadLetter(m) {
		x.DeadLetters++
	}
	if arrived := time.UnixMilli(m.BrokerInTime); x.Oldest.IsZero() || arrived.Before(x.Oldest) {
		x.Oldest = arrived
	}
}

// conclude gives each consumer the counts of its selector.
func (x *examination) conclude() {
	for _, c := range x.byID {
		g := x.bySelector[c.Selector]
		c.Matches = g.matches
		if c.Owner || !x.exclusive {
			c.Eligible += g.free
		}
	}
}
