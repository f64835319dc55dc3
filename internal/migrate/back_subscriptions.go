package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// Classic cannot add a message to one subscription. So the backlogs are merged, each message is
// published once, and it is then withdrawn from the subscriptions that did not have it in amqd.

// A merge reads all of amqd's subscriptions side by side.
type merge struct {
	*returnRun
	subscribers []*subscriber
	// upcoming has the messages that have been read and not yet taken, once for all who share one.
	upcoming map[importer.Digest]*sharedMessage
}

// A subscriber is one of Classic's subscriptions, and what amqd has for it.
type subscriber struct {
	backlog  // as Classic has it
	topics   []openwire.Destination
	selector *selector.Selector
	// problem says why no message may be published that it would get.
	problem string

	origin backlog // as amqd has it
	unread int64
	after  uint64
	next   []place
}

type sharedMessage struct {
	*openwire.Message
	digest  importer.Digest
	holders int
}

type place struct {
	*sharedMessage
	position uint64
}

func (s *subscriber) gets(m *openwire.Message) bool {
	if !slices.ContainsFunc(s.topics, func(topic openwire.Destination) bool { return wildcard.Match(topic.Name, m.Destination.Name) }) {
		return false
	}
	matches, _ := s.selector.Match(m) // an error is no match in Classic either
	return matches
}

func (s *subscriber) left() int64 { return s.unread + int64(len(s.next)) }

func (r *returnRun) newMerge(held *holdings) *merge {
	m := &merge{returnRun: r, upcoming: map[importer.Digest]*sharedMessage{}}
	inAmqd := map[[2]string]holding{}
	for _, h := range held.backlogs {
		inAmqd[[2]string{h.clientID, h.subscription}] = h
	}
	for _, b := range r.classic.backlogs {
		if !b.isSubscription() {
			continue
		}
		s := &subscriber{backlog: b, topics: b.destination.Members(), problem: r.classic.whyInUse(b)}
		var err error
		if s.selector, err = selector.Parse(b.selector); err != nil {
			s.problem = "amqd cannot read its selector"
		}
		if h, known := inAmqd[[2]string{b.clientID, b.subscription}]; known && h.size > 0 {
			// What it has would later have to be withdrawn from behind the others' backlogs.
			s.origin, s.problem = h.backlog, cmp.Or(s.problem, r.report.line(h.backlog).Problem)
			if s.problem == "" {
				s.unread = h.size
			}
		}
		m.subscribers = append(m.subscribers, s)
	}
	return m
}

func (r *returnRun) returnSubscriptions(ctx context.Context, held *holdings) error {
	m := r.newMerge(held)
	for {
		items, err := m.take(ctx)
		if err != nil || len(items) == 0 {
			return err
		}
		moved, err := r.deliver(ctx, items)
		if _, refused := errors.AsType[refusedError](err); !refused && err != nil {
			return err
		}
		for _, s := range m.subscribers {
			if slices.ContainsFunc(items[moved:], func(each returned) bool { return each.from[s.origin] != 0 }) {
				m.leave(s, err.Error())
			}
		}
		if err := r.to.connectionError(ctx); err != nil {
			return err
		}
	}
}

// leave gives up the rest of a subscription's messages, since to pass over one would upset their order.
func (m *merge) leave(s *subscriber, problem string) {
	for len(s.next) > 0 {
		m.pop(s)
	}
	s.unread, s.problem = 0, problem
	m.report.line(s.origin).Problem = problem
}

func (m *merge) pop(s *subscriber) {
	first := s.next[0]
	s.next[0], s.next = place{}, s.next[1:]
	if first.holders--; first.holders == 0 {
		delete(m.upcoming, first.digest)
	}
}

// take returns the next messages, or none at the end.
func (m *merge) take(ctx context.Context) (items []returned, _ error) {
	for bytes := 0; len(items) < batchCount && bytes < batchBytes; {
		for _, s := range m.subscribers {
			if err := m.read(ctx, s); err != nil {
				return nil, err
			}
		}
		holders := m.choose()
		if holders == nil {
			break
		}
		item, problem := m.address(holders)
		for _, s := range holders {
			if problem != "" {
				m.leave(s, problem)
			} else {
				m.pop(s)
			}
		}
		if problem == "" {
			items = append(items, item)
			bytes += item.msg.Size()
		}
	}
	return items, nil
}

// read keeps some of a subscription's messages in view, so that choose can tell what others share.
func (m *merge) read(ctx context.Context, s *subscriber) error {
	const few = 16
	if s.unread <= 0 || len(s.next) > few {
		return nil
	}
	maxBytes := max(maxBuffered/len(m.subscribers), 1)
	for _, each := range s.next {
		maxBytes -= each.Size()
	}
	if maxBytes <= 0 {
		return nil
	}
	records, err := m.from.export(ctx, s.origin.name(), s.after, batchCount, min(maxBytes, batchBytes))
	if err != nil {
		return err
	}
	if err := m.checkCopies(ctx, records); err != nil {
		m.leave(s, err.Error())
		return m.to.connectionError(ctx)
	}
	if s.unread -= int64(len(records)); len(records) == 0 {
		s.unread = 0
	}
	for _, record := range records {
		s.next, s.after = append(s.next, place{m.share(record.Message), record.Position}), record.Position
	}
	return nil
}

// share returns the one copy of a message. The id is not enough to know it by, as one of the copies may have been edited.
func (m *merge) share(msg *openwire.Message) *sharedMessage {
	var digest importer.Digest
	same := *msg
	same.RedeliveryCounter = 0
	digest.Add(messagejson.Record{Message: &same})
	if m.upcoming[digest] == nil {
		m.upcoming[digest] = &sharedMessage{Message: msg, digest: digest}
	}
	shared := m.upcoming[digest]
	shared.holders++
	shared.RedeliveryCounter = max(shared.RedeliveryCounter, msg.RedeliveryCounter)
	return shared
}

// choose returns the subscriptions whose next message is to be published now. Any choice keeps each
// one's order. A good one publishes a message only once, and so has less to withdraw.
func (m *merge) choose() (holders []*subscriber) {
	waiting := slices.DeleteFunc(slices.Clone(m.subscribers), func(s *subscriber) bool { return len(s.next) == 0 })
	for fallback := true; len(waiting) > 0; fallback = false {
		// Of two backlogs, the shorter is usually the end of the longer.
		earliest := slices.MinFunc(waiting, func(a, b *subscriber) int {
			return cmp.Or(cmp.Compare(a.next[0].BrokerInTime, b.next[0].BrokerInTime), cmp.Compare(b.left(), a.left()))
		}).next[0].sharedMessage
		hasItNext := func(s *subscriber) bool { return s.next[0].sharedMessage == earliest }
		these := slices.DeleteFunc(slices.Clone(waiting), func(s *subscriber) bool { return !hasItNext(s) })
		if len(these) == earliest.holders {
			return these
		}
		if fallback {
			holders = these
		}
		waiting = slices.DeleteFunc(waiting, hasItNext)
	}
	return holders
}

// address works out who will get the holders' next message, or says why it cannot be published.
func (m *merge) address(holders []*subscriber) (_ returned, problem string) {
	item := returned{msg: holders[0].next[0].Message, from: map[backlog]uint64{}}
	published := *item.msg
	published.Persistent = true
	for _, s := range holders {
		if !s.gets(&published) {
			return item, fmt.Sprintf("Classic would not give message %s to %s, whose topic or selector it does not match; export it, and delete it", item.msg.MessageID, s.backlog)
		}
		item.from[s.origin] = s.next[0].position
	}
	for _, s := range m.subscribers {
		switch {
		case item.from[s.origin] != 0 || !s.gets(&published):
		case s.problem != "":
			return item, fmt.Sprintf("it shares %s with %s, which is in the way: %s", item.msg.Destination, s.backlog, s.problem)
		default:
			item.unwanted = append(item.unwanted, s.backlog)
		}
	}
	return item, ""
}
