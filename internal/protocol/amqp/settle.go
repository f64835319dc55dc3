package amqp

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// unsettled has a session's deliveries that the client has yet to settle. The broker bounds them by broker.MaxUnsettled for each link.
type unsettled struct {
	mu   sync.Mutex // also guards each enlistment's settled
	byID map[uint32]sent
}

// A sent is a delivery that has been written.
type sent struct {
	consumer *consumer
	id       uint32
	tag      uint64      // the broker's
	enlisted *enlistment // set while a transaction has its outcome
}

func (u *unsettled) put(d sent) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byID == nil {
		u.byID = map[uint32]sent{}
	}
	u.byID[d.id] = d
}

func (u *unsettled) removeAllOf(l *consumer) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.byID, func(_ uint32, d sent) bool { return d.consumer == l })
}

// take removes the deliveries from first to last, and appends them in order. Of those that a transaction has, it only notes if they are settled.
func (u *unsettled) take(taken []sent, first, last uint32, settled bool) []sent {
	u.mu.Lock()
	defer u.mu.Unlock()
	take := func(d sent) {
		if d.enlisted == nil {
			taken = append(taken, d)
		} else if settled {
			d.enlisted.settled = true
		} else {
			return
		}
		delete(u.byID, d.id)
	}
	if span := last - first; uint64(span) < uint64(len(u.byID)) {
		for i := range span + 1 {
			if d, ok := u.byID[first+i]; ok {
				take(d)
			}
		}
		return taken
	}
	for id, d := range u.byID { // a range may name billions
		if id-first <= last-first {
			take(d)
		}
	}
	slices.SortFunc(taken, func(a, b sent) int { return cmp.Compare(a.id-first, b.id-first) })
	return taken
}

// A verdict is the outcome that a client gives a delivery.
type verdict struct {
	outcome broker.Outcome
	cause   *openwire.Throwable // of a rejection
}

// verdictOf reads a delivery state, and reports whether it is an outcome. As in Classic,
// a message that is undeliverable here counts as rejected.
func verdictOf(state wire.Value) (_ verdict, ok bool) {
	const class = "java.lang.Throwable"
	switch f := state.Fields(); f.Descriptor {
	case wire.Accepted:
		return verdict{outcome: broker.Accepted}, true
	case wire.Released:
		return verdict{outcome: broker.Released}, true
	case wire.Rejected:
		reason := f.Any().Fields()
		text := strings.Join([]string{"an AMQP client rejected the message", reason.Any().Text(), reason.Any().Text()}, ": ")
		return verdict{broker.Rejected, &openwire.Throwable{Class: class, Message: strings.TrimRight(text, ": ")}}, true
	case wire.Modified:
		switch failed, undeliverable := f.Bool(), f.Bool(); {
		case undeliverable:
			return verdict{broker.Rejected, &openwire.Throwable{Class: class, Message: "an AMQP client found the message undeliverable"}}, true
		case failed:
			return verdict{outcome: broker.Failed}, true
		}
		return verdict{outcome: broker.Released}, true
	}
	return verdict{}, false
}

// apply fails only if the consumer has closed, which has returned the message.
func (d sent) apply(work *broker.Deferred, v verdict) {
	if d.consumer.Info().Browser {
		v.outcome = broker.Accepted
	}
	_ = d.consumer.Settle(work, broker.Settlement{Tag: d.tag, Outcome: v.outcome, Cause: v.cause})
}

func (c *conn) disposition(s *session, f *wire.Frame) error {
	clientReceives, first := f.Required(wire.Bool).Bool(), f.Uint()
	last, settled, state := f.UintOr(first), f.Bool(), f.Optional(wire.Described)
	if f.Err() != nil || !clientReceives { // the broker has settled, or will settle, what the client sends
		return f.Err()
	}
	txID, state := transactionOf(state)
	v, isOutcome := verdictOf(state)
	if !isOutcome && !settled {
		return nil
	}
	var tx *transaction
	if txID != 0 && isOutcome {
		var err error
		if tx, err = c.transaction(txID); err != nil {
			return err
		}
	}
	c.settlements.canDefer = settled && tx == nil
	var few [8]sent
	deliveries := s.unsettled.take(few[:0], first, last, settled)
	for _, d := range deliveries {
		switch {
		case tx != nil:
			tx.enlist(c.work, d, v, settled)
		case isOutcome:
			d.apply(c.work, v)
		default:
			d.apply(c.work, verdict{outcome: d.consumer.defaultOutcome})
		}
	}
	if !settled && tx == nil && len(deliveries) > 0 {
		c.confirm(s, deliveries, v.outcome)
	}
	return nil
}

// confirm settles the deliveries that the client has left to the broker, once their outcome is on disk.
func (c *conn) confirm(s *session, deliveries []sent, outcome broker.Outcome) {
	answer := &settlement{session: s, outcome: outcome}
	for _, d := range deliveries {
		answer.ids = append(answer.ids, d.id)
	}
	c.client.SyncAcks(func(work *broker.Deferred, err error) { c.front.Reply(work, answer, err) })
}

// A settlement, in the outbox, settles deliveries to the client.
type settlement struct {
	session *session
	ids     []uint32
	outcome broker.Outcome
}

var outcomeStates = [...]wire.Descriptor{
	broker.Accepted: wire.Accepted, broker.Released: wire.Released, broker.Failed: wire.Modified, broker.Rejected: wire.Rejected,
}

func (s *settlement) write(w *writer) error {
	for ids := s.ids; len(ids) > 0 && !s.session.ended; {
		run := 1
		for run < len(ids) && ids[run] == ids[run-1]+1 {
			run++
		}
		frame := w.beginDisposition(s.session, false, ids[0], ids[run-1])
		w.frames.Empty(outcomeStates[s.outcome])
		w.frames.EndFrame(frame, 0)
		ids = ids[run:]
	}
	return nil
}

// beginDisposition builds a frame that settles deliveries, up to their state.
func (w *writer) beginDisposition(s *session, brokerReceives bool, first, last uint32) wire.FrameMark {
	b := &w.frames
	frame := b.Frame(s.channel, wire.Disposition)
	b.Bool(brokerReceives)
	b.Uint(first)
	b.Uint(last)
	b.Bool(true)
	return frame
}
