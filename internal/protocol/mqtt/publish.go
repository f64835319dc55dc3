package mqtt

import (
	"math"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// freeReceipts is how many PUBRELs a session may owe before each further one must fit in the budget of sessions.
const freeReceipts = 64

// An ack is a PUBACK, PUBREC, PUBREL or PUBCOMP to write.
type ack struct {
	kind   packet.Type
	id     uint16
	reason packet.Reason
	done   bool  // its send has an outcome
	err    error // which replaces reason
}

// inbound follows the messages that a client has published at QoS 1 and 2.
type inbound struct {
	mu sync.Mutex // guards the rest
	// waiting keeps acks in the order of their messages, although a send that stores nothing ends before an earlier one.
	waiting []*ack
	// received has the ids whose PUBREL has not come, and whether each counts in unfinished.
	received   map[uint16]bool
	unfinished int // on this connection, against the Receive Maximum
}

func (in *inbound) resume(records []broker.Record) {
	for _, r := range records {
		if kind, id := splitKey(r.Key); kind == receivedRecord {
			in.noteReceivedLocked(uint16(id), false) // nobody else has in yet
		}
	}
}

func (in *inbound) noteReceivedLocked(id uint16, counts bool) {
	if in.received == nil {
		in.received = map[uint16]bool{}
	}
	in.received[id] = counts
}

// publish sends a client's message, and answers once that is on disk.
func (c *conn) publish(p *packet.Packet) error {
	if p.Properties.SubscriptionID != 0 {
		return packet.Errorf(packet.ProtocolError, "a client's PUBLISH cannot have a subscription id")
	}
	if err := c.resolveAlias(p); err != nil {
		return err
	}
	to, err := c.destination(p.Topic)
	if reasonOf(err) == packet.ProtocolError {
		return err
	}
	done := c.onQoS0
	opts := broker.SendOptions{MustRetain: p.Retain, NeverRepeated: true}
	if p.QoS > 0 {
		a, isRepeat, owed, overrun := c.expectAck(p)
		if overrun != nil {
			return overrun
		}
		if isRepeat {
			c.finishAck(c.work, a, nil)
			return nil
		}
		done = func(work *broker.Deferred, err error) { c.finishAck(work, a, err) }
		if p.QoS == 2 && c.session.stored {
			opts.Records = []broker.Record{c.session.record(receivedRecord, uint32(p.ID), []byte{})}
			if err == nil && owed > freeReceipts {
				err = c.broker.AdmitRecords()
			}
		}
	}
	var m *openwire.Message
	if err == nil {
		m, err = newMessage(p, to, c.reader.TakePayload(), c.readAt)
	}
	if err != nil {
		done(c.work, err)
		return nil
	}
	if c.settings.VirtualTopics {
		m.ReplyTo = withVirtualPrefix(m.ReplyTo)
	}
	m.ProducerID, m.MessageID = c.producer, c.nextMessageID()
	c.client.SendWith(m, opts, done)
	return nil
}

func (c *conn) nextMessageID() openwire.MessageID {
	c.sent++
	return openwire.MessageID{ProducerID: c.producer, ProducerSequenceID: c.sent}
}

// resolveAlias notes the topic of an alias, or gives p the topic that was noted.
func (c *conn) resolveAlias(p *packet.Packet) error {
	alias := int(p.Properties.TopicAlias)
	switch {
	case alias == 0:
	case alias > maxAliases:
		return packet.Errorf(packet.InvalidAlias, "the topic alias is %d, and may be %d at most", alias, maxAliases)
	case p.Topic != "":
		if c.aliases == nil {
			c.aliases = new([maxAliases]string)
		}
		c.aliases[alias-1] = p.Topic
	case c.aliases == nil || c.aliases[alias-1] == "":
		return packet.Errorf(packet.ProtocolError, "the topic alias %d stands for no topic yet", alias)
	default:
		p.Topic = c.aliases[alias-1]
	}
	return nil
}

// finishUnacknowledged takes the outcome of a send at QoS 0, which no packet reports.
func (c *conn) finishUnacknowledged(work *broker.Deferred, err error) {
	if err != nil {
		c.front.Reply(work, nil, err)
		c.warnRefused("message at QoS 0", err)
	}
}

// expectAck gives p's ack its place. It reports whether p is a repeat of a QoS 2 message, and how many PUBRELs the client owes.
func (c *conn) expectAck(p *packet.Packet) (a *ack, isRepeat bool, owed int, err error) {
	in := &c.inbound
	in.mu.Lock()
	defer in.mu.Unlock()
	a = &ack{kind: packet.Puback, id: p.ID}
	if p.QoS == 2 {
		a.kind = packet.Pubrec
		_, isRepeat = in.received[p.ID]
	}
	limit := math.MaxUint16 // before version 5 a client cannot be told of any other
	if c.peer.version == packet.V5 {
		limit = maxInFlight
	}
	if !isRepeat && in.unfinished >= limit || len(in.waiting) >= math.MaxUint16 {
		return nil, false, 0, packet.Errorf(packet.ReceiveMaximumReached, "the client has more than %d messages unacknowledged", limit)
	}
	if !isRepeat {
		in.unfinished++
	}
	if !isRepeat && p.QoS == 2 {
		in.noteReceivedLocked(p.ID, true)
	}
	in.waiting = append(in.waiting, a)
	return a, isRepeat, len(in.received), nil
}

// finishAck notes the outcome of a send, and queues the acks that no earlier one keeps waiting. Any goroutine may call it.
func (c *conn) finishAck(work *broker.Deferred, a *ack, outcome error) {
	in := &c.inbound
	in.mu.Lock()
	defer in.mu.Unlock()
	a.done, a.err = true, outcome
	if a.kind == packet.Puback {
		in.unfinished--
	} else if outcome != nil {
		in.forgetReceivedLocked(a.id)
	}
	for len(in.waiting) > 0 && in.waiting[0].done {
		next := in.waiting[0]
		in.waiting[0] = nil
		if len(in.waiting) == 1 {
			in.waiting = in.waiting[:0]
		} else {
			in.waiting = in.waiting[1:]
		}
		if next.err != nil && c.peer.version < packet.V5 {
			c.front.End(work, next.err) // its only other answer would say that the message is safe
		} else {
			c.front.Reply(work, next, next.err)
		}
	}
}

func (in *inbound) forgetReceivedLocked(id uint16) (found bool) {
	counts, found := in.received[id]
	if counts {
		in.unfinished--
	}
	delete(in.received, id)
	return found
}

// release answers a PUBREL. The client may then use the id for another message, so a crash must not bring its record back.
func (c *conn) release(id uint16) {
	c.inbound.mu.Lock()
	found := c.inbound.forgetReceivedLocked(id)
	c.inbound.mu.Unlock()
	a := &ack{kind: packet.Pubcomp, id: id}
	if !found {
		a.reason = packet.IDNotFound
	}
	reply := func(work *broker.Deferred, err error) { c.front.Reply(work, a, err) }
	switch {
	case !c.session.stored:
		reply(c.work, nil)
	case found:
		c.broker.WriteRecords(c.work, []broker.Record{c.session.record(receivedRecord, uint32(id), nil)}, reply)
	default:
		c.client.Sync(reply) // an earlier PUBREL's write may be under way
	}
}
