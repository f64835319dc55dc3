package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
)

// A Replacement is an edited message, and the queue that has its original.
type Replacement struct {
	Queue openwire.Destination
	At    browser.Position // of the original, or zero for the first that has Message's id
	// Message goes to its Destination, if that is not Queue. Otherwise it goes back
	// to where it failed if Retry is set, and to the end of Queue if not.
	Message *openwire.Message
	Retry   bool
}

// Replace takes a message out of a queue and sends its edited form, in one commit. It returns where that went.
func (o Operator) Replace(ctx context.Context, r Replacement) (to openwire.Destination, err error) {
	q, err := o.queue(r.Queue)
	if err != nil {
		return to, err
	}
	m := new(*r.Message)
	to, m.Destination = cmp.Or(m.Destination, r.Queue), r.Queue
	op := BulkOp{Action: Move, Queue: r.Queue, To: to}
	switch {
	case to != r.Queue:
	case !r.Retry:
		m.Destination = m.OriginalDestination // which a move then leaves as it is
	case m.OriginalDestination.IsZero():
		return to, Refusef(ErrInvalid, "message %s has no original destination to go back to; change its destination", m.MessageID)
	default:
		op.Action, to = Retry, m.OriginalDestination
	}
	if err := cmp.Or(o.checkName(to), o.b.checkSize(r.Message, 0)); err != nil {
		return to, err
	}
	return to, o.do(func(work *Deferred) error {
		settle, err := o.b.reserveLarge(int64(m.Size()))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNoSpace, err)
		}
		defer settle()
		x := &bulkRun{BulkOp: op, b: o.b, work: work, q: q, user: o.user, progress: new(Progress)}
		original, err := o.takeOriginal(ctx, x, m.MessageID.String(), r.At)
		if err != nil {
			return err
		}
		ch := &change{b: o.b, atomic: true, source: q}
		delivered, err := x.deliver(ch, selectedMessage{msg: m}) // with no entry, whose stored body is the old one
		if !delivered {
			requeue(work, []returned{{entry: original}})
			return cmp.Or(err, Refusef(ErrInvalid, "nothing would receive the message at %s, so it stays as it was", to))
		}
		ch.remove(original)
		ch.ended(original, history.Step{Kind: history.Moved, User: o.user, Other: to.String(), Detail: "it was edited on the way"})
		return x.apply(ch)
	})
}

// takeOriginal returns the entry of one message, which is then in flight.
func (o Operator) takeOriginal(ctx context.Context, x *bulkRun, id string, at browser.Position) (*entry, error) {
	var taken *entry
	refusal := Refusef(ErrNotFound, "message %.200s is not in %s, or no longer in the same place", id, x.Queue)
	search := browser.Search{Selection: browser.Selection{IDs: []string{id}, At: at}}
	err := o.search(ctx, x.q, search, func(e *entry) {
		switch {
		case e.state == inFlight:
			refusal = Refusef(ErrInUse, "message %.200s is in use: a consumer holds it", id)
		case x.Action == Retry && !IsDeadLetter(e.msg): // its original destination may be a topic whose subscribers have had it
			refusal = Refusef(ErrInvalid, "message %.200s is no dead letter; change its destination, or have it stay in its queue", id)
		default:
			x.q.markInFlightLocked(e)
			taken = e
		}
	}, func() error { return nil })
	if taken == nil {
		return nil, cmp.Or(err, refusal)
	}
	return taken, nil
}

// Reissue gives m the id that bulkRun.reissue would, or a new JMSMessageID if it has none.
func (o Operator) Reissue(m *openwire.Message) {
	old := m.MessageID
	switch {
	case old == openwire.MessageID{}:
		m.ProducerID, m.MessageID = o.b.producer, o.b.newMessageID()
	case strings.HasPrefix(old.String(), "ID:"): // a text view could not show any other
		m.MessageID = o.b.newMessageID()
		m.MessageID.TextView = old.String()
	}
}

// A BacklogName names a queue, a durable subscription or, if it is zero, the scheduler.
type BacklogName struct {
	Queue                  openwire.Destination
	ClientID, Subscription string
}

// IsScheduler reports whether b stands for the jobs.
func (b BacklogName) IsScheduler() bool { return b == BacklogName{} }

func (o Operator) backlog(b BacklogName) (*queue, error) {
	switch {
	case b.IsScheduler():
		return o.b.scheduler, nil
	case b.Queue.IsZero():
		return o.subscription(b.ClientID, b.Subscription)
	}
	return o.queue(b.Queue)
}

// Places has the JMSMessageID of the message at each position. Neither alone is
// enough: messages may share an id, and a position means nothing on another broker.
type Places map[browser.Position]string

// visitPlaces calls visit, under the queue's lock, with each of those messages that is still there.
func (o Operator) visitPlaces(ctx context.Context, q *queue, places Places, visit func(*entry)) error {
	positions := slices.Sorted(maps.Keys(places))
	if len(positions) == 0 {
		return nil
	}
	var reached browser.Position
	return o.search(ctx, q, browser.Search{After: max(positions[0], 1) - 1}, func(e *entry) {
		reached = e.position()
		if id, chosen := places[reached]; chosen && id == e.msg.MessageID.String() {
			visit(e)
		}
	}, func() error {
		if reached >= positions[len(positions)-1] {
			return browser.ErrStop
		}
		return nil
	})
}

// Remove deletes exactly the messages in those places, in one commit. It passes over those that have gone.
func (o Operator) Remove(ctx context.Context, from BacklogName, places Places, progress *Progress) error {
	q, err := o.backlog(from)
	if err != nil {
		return err
	}
	return o.do(func(work *Deferred) error {
		x := &bulkRun{BulkOp: BulkOp{Action: Purge}, b: o.b, work: work, q: q, user: o.user, progress: progress}
		err := o.visitPlaces(ctx, q, places, x.selectLocked)
		return errors.Join(err, x.commit())
	})
}
