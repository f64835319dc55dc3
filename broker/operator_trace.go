package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// As returns an Operator whose changes history puts down to a user.
func (o Operator) As(user string) Operator {
	o.user = user
	return o
}

// A StayState says where a Stay has got to. Its values are the API's.
type StayState string

// The states.
const (
	Waiting   StayState = "waiting"
	InFlight  StayState = "in_flight"
	Scheduled StayState = "scheduled"
	Left      StayState = "left"
)

// A Stay is the time that one message spends in one queue or subscription, or in the scheduler.
type Stay struct {
	Message      *openwire.Message // shared: do not change it
	NoBody       bool              // history has not kept its body
	Destination  openwire.Destination
	Subscription string // as in a history.Step
	Sequence     uint64 // orders the stays of all destinations by their beginning
	State        StayState
	Due          time.Time      // if it is Scheduled
	Steps        []history.Step // as far as they are known; the last is its end if it has Left
}

// A Trace looks for messages wherever they are or were.
type Trace struct {
	PastSelection // whose times apply only to messages that have left
	// Covers says which destinations to search. It must not block.
	Covers func(openwire.Destination) bool
}

// Trace shows visit the stays that t finds, until it returns false: first those that go on, and then those that
// have ended. One that ends meanwhile may be shown twice. damaged counts the histories that could not be read in full.
func (o Operator) Trace(ctx context.Context, t Trace, visit func(Stay) bool) (damaged int, err error) {
	more := true
	show := func(s Stay) bool {
		more = more && visit(s)
		return more
	}
	err = o.do(func(work *Deferred) error {
		for _, q := range append(o.b.allQueues(), o.b.subscriptions.nonDurable()...) {
			if err := o.tracePresent(ctx, q, t, show); err != nil || !more {
				return err
			}
		}
		if o.b.storage.Store == nil {
			return nil
		}
		// What has left meanwhile may still be on its way to the disk.
		if err := work.wait(func(done Reply) { o.b.sync(work, done) }); err != nil {
			return err
		}
		for _, kind := range []store.QueueKind{store.KindDeleted, store.KindHistory} { // in the order that messages pass them
			for _, h := range o.b.storage.Store.Histories() {
				if h.Kind != kind {
					continue
				}
				err := o.tracePast(ctx, h, t, show)
				if exceptSkipped(err) != nil || !more {
					return exceptSkipped(err)
				}
				if err != nil {
					damaged++
				}
			}
		}
		return nil
	})
	return damaged, err
}

func (o Operator) tracePresent(ctx context.Context, q *queue, t Trace, visit func(Stay) bool) error {
	isQueue := q.sub == nil && !q.internal
	if isQueue && !t.Covers(q.name) || openwire.IsAdvisory(q.name) || q.size() == 0 {
		return nil
	}
	var found []Stay
	search := browser.Search{Selection: browser.Selection{Selector: t.Selector}}
	return o.search(ctx, q, search, func(e *entry) { found = append(found, e.stay()) }, func() error {
		for _, s := range found {
			if s.State == Scheduled {
				s.Message = withoutJobProperties(s.Message)
			}
			if openwire.IsAdvisory(s.Destination) || !slices.ContainsFunc(s.Destination.Members(), t.Covers) {
				continue
			}
			if more := visit(s); !more {
				return browser.ErrStop
			}
		}
		found = found[:0]
		return nil
	})
}

// stay needs the lock of e's queue.
func (e *entry) stay() Stay {
	s := Stay{
		Message: e.msg, Destination: e.msg.Destination, Subscription: e.q.subscriptionName(),
		Sequence: e.seq, State: Waiting, Steps: trailOf(e.trail).Steps(),
	}
	switch {
	case e.q.isScheduler():
		s.State, s.Due = Scheduled, time.UnixMilli(e.deadline)
	case e.state == inFlight:
		s.State = InFlight
	}
	return s
}

// tracePast searches a queue of store.KindHistory or store.KindDeleted.
func (o Operator) tracePast(ctx context.Context, h store.QueueState, t Trace, visit func(Stay) bool) error {
	b := o.b
	if h.Kind == store.KindHistory {
		if !t.Covers(h.Destination) {
			return nil
		}
		return b.eachPast(ctx, h, t.PastSelection, func(past pastMessage) bool {
			return visit(Stay{
				Message: past.Message, NoBody: past.end.NoBody, Destination: h.Destination, Subscription: past.end.Subscription,
				Sequence: past.end.Sequence, State: Left, Steps: history.Trail(past.Ref.Trail).Steps(),
			})
		})
	}
	end := deletionOf(h.Queue)
	if !t.includes(end) {
		return nil
	}
	return b.eachStored(ctx, b.storage.Store, wholeQueue(h.ID), func(it store.Item) bool {
		d := b.storedDeparture(h.Destination, it, end)
		if d.policy == nil || !t.Covers(d.of) || !b.selects(t.Selector, b.routes().consumerView(d.msg)) {
			return true
		}
		return visit(Stay{
			Message: d.msg, Destination: d.of, Subscription: end.Subscription,
			Sequence: it.Ref.Sequence, State: Left, Steps: history.Trail(it.Ref.Trail).With(end).Steps(),
		})
	})
}

// HistoryPatterns returns the patterns whose policies have history. It returns an error if this broker can keep none.
func (o Operator) HistoryPatterns() (patterns []openwire.Destination, err error) {
	for _, rule := range o.b.settings().Rules {
		if rule.Policy.History != nil {
			patterns = append(patterns, rule.Pattern.Members()...)
		}
	}
	switch {
	case len(patterns) == 0:
	case o.b.storage.Store == nil:
		return nil, Refusef(ErrInvalid, "this broker keeps its messages in memory only")
	case !o.b.canStoreHistory():
		return nil, Refusef(ErrInvalid, "a node of this group has yet to be upgraded")
	}
	return patterns, nil
}

// KeepsHistory reports whether a destination keeps the messages that leave it. For a pattern it reports whether any may.
func (o Operator) KeepsHistory(name openwire.Destination) bool {
	return o.b.canStoreHistory() && o.b.settings().table.MayKeepHistory(name)
}

// historySpace lists the histories for Space. A body that several of them share counts in each.
func (o Operator) historySpace() (all []SpaceUse) {
	if o.b.storage.Store == nil {
		return nil
	}
	for _, h := range o.b.storage.Store.Histories() {
		if h.Kind == store.KindHistory && h.Bytes > 0 {
			all = append(all, SpaceUse{Kind: "history", Name: h.Destination.String(), Messages: h.Counts[store.PastPriority], StoreBytes: h.Bytes})
		}
	}
	return all
}

// endOf returns what history says of a message that a BulkOp takes out of its queue.
func (x *bulkRun) endOf(m *openwire.Message) history.Step {
	if x.Action == Purge {
		return history.Step{Kind: history.Purged, User: x.user}
	}
	return history.Step{Kind: history.Moved, User: x.user, Other: cmp.Or(x.To, m.OriginalDestination).String()}
}

var arrivalsBy = map[Action]string{Move: history.ByMove, Copy: history.ByCopy, Retry: history.ByRetry}
