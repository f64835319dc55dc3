package amqp

import (
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// The capabilities that clients look for on a connection or a link.
const (
	capabilityDelayedDelivery     = "DELAYED_DELIVERY"
	capabilitySharedSubscriptions = "SHARED-SUBS"
)

// sendsSettled is the snd-settle-mode of a link whose messages are settled as they are sent.
const sendsSettled = 1

// A link has the same handle in both directions. It is a producer or a consumer, or neither if it was refused.
type link struct {
	session  *session
	handle   uint32
	producer *producer
	consumer *consumer
	dynamic  openwire.Destination // made for it, and deleted with it
	// detached is set by the writer. If the broker has detached the link first, it stays until the client has too.
	detached atomic.Bool
}

func (s *session) link(handle uint32) (*link, error) {
	if l := s.links[handle]; l != nil {
		return l, nil
	}
	return nil, failure(unattachedHandle, "no link has the handle %d", handle)
}

// An attachRequest is the client's attach frame, and is valid only while that is handled.
type attachRequest struct {
	name                  wire.Value
	clientReceives        bool
	sendMode, receiveMode wire.Value
	source, target        wire.Value
	deliveryCount         uint32
	maxMessageSize        uint64
	desired               wire.Value
}

func (c *conn) attach(s *session, f *wire.Frame) error {
	r := attachRequest{name: f.Required(wire.String)}
	l := &link{session: s, handle: f.Uint()}
	r.clientReceives = f.Required(wire.Bool).Bool()
	r.sendMode, r.receiveMode = f.Optional(wire.Ubyte), f.Optional(wire.Ubyte)
	r.source, r.target = f.Optional(wire.Described), f.Optional(wire.Described)
	f.Skip(2) // unsettled deliveries: the broker resumes none, and its answer says so by having none
	r.deliveryCount, r.maxMessageSize = f.UintOr(0), f.Optional(wire.Ulong).Uint()
	f.Skip(1) // offered-capabilities
	r.desired = f.Any()
	switch {
	case f.Err() != nil:
		return f.Err()
	case s.links[l.handle] != nil:
		return failure(handleInUse, "a link has the handle %d already", l.handle)
	case c.links >= maxLinks:
		return failure(resourceLimitExceeded, "the connection has %d links, and may have no more", maxLinks)
	}
	s.links[l.handle] = l
	c.links++

	open := c.openProducer
	if r.clientReceives {
		open = c.openConsumer
	}
	terminus, err := open(l, &r)
	answer := &attachFrame{l, c.buildAttach(l, &r, terminus)}
	switch {
	case err != nil:
		c.deleteDynamic(l)
		c.front.Send(answer)
		c.front.Reply(c.work, &detachFrame{link: l, err: err}, err)
	case l.consumer != nil && l.consumer.durableName != "":
		c.client.Sync(c.front.ReplyFirst(answer))
	default:
		c.front.Send(answer)
	}
	return nil
}

// buildAttach answers r. terminus is the broker's end of the link, and null refuses it.
func (c *conn) buildAttach(l *link, r *attachRequest, terminus wire.Value) []byte {
	var b wire.Builder
	frame := b.Frame(l.session.channel, wire.Attach)
	b.Value(r.name)
	b.Uint(l.handle)
	b.Bool(!r.clientReceives)
	b.Value(r.sendMode)
	if r.clientReceives {
		b.Value(r.receiveMode)
		b.Value(terminus)
		b.Value(r.target)
		b.Null(2)
		b.Uint(0) // initial-delivery-count
		b.Null(1)
		b.Symbols(capabilitySharedSubscriptions)
	} else {
		b.Ubyte(0) // the broker settles first
		b.Value(r.source)
		b.Value(terminus)
		b.Null(3)
		b.Ulong(uint64(c.messageLimit))
		b.Symbols(capabilityDelayedDelivery)
	}
	b.EndFrame(frame, 0)
	return b.Bytes
}

type attachFrame struct {
	*link
	bytes []byte
}

// Size is what the front end counts.
func (a *attachFrame) Size() int { return len(a.bytes) }

func (a *attachFrame) write(w *writer) error {
	if len(a.bytes) > w.frameSize {
		return failure("amqp:frame-size-too-small", "the answer to an attach takes %d bytes, and the client's frames may have %d", len(a.bytes), w.frameSize)
	}
	w.frames.Bytes = append(w.frames.Bytes, a.bytes...)
	switch {
	case a.producer != nil:
		return producerFlow{a.producer}.write(w)
	case a.consumer != nil:
		w.consumers[a.consumer.Consumer] = a.consumer
	}
	return nil
}

// detach ends a link. Closing it, and not merely detaching it, deletes its durable subscription.
func (c *conn) detach(s *session, f *wire.Frame) error {
	handle, closed := f.Uint(), f.Bool()
	if f.Err() != nil {
		return f.Err()
	}
	l, err := s.link(handle)
	if err != nil {
		return err
	}
	delete(s.links, handle)
	c.closeLink(l)
	answer := &detachFrame{link: l, closed: closed, byClient: true}
	switch {
	case l.consumer == nil:
		c.front.Send(answer)
	case l.consumer.durableName != "" && closed && !l.detached.Load():
		answer.err = c.unsubscribe(l.consumer)
		c.client.Sync(c.front.ReplyFirst(answer))
	default:
		c.client.SyncAcks(c.front.ReplyFirst(answer))
	}
	return nil
}

// closeLink lets go of all that a link has in the broker. That fails only once the connection is closed.
func (c *conn) closeLink(l *link) {
	c.links--
	switch {
	case l.consumer != nil:
		_ = c.client.RemoveConsumer(l.consumer.Info().ConsumerID, broker.NoneDelivered)
	case l.producer != nil && l.producer.isCoordinator:
		c.takeParts(l.producer)
		c.rollBackAll(l.producer)
	case l.producer != nil:
		c.takeParts(l.producer)
		_ = c.client.RemoveProducer(l.producer.id)
	}
	c.deleteDynamic(l)
}

// A detachFrame, in the outbox, answers the client's, or else ends a link because of an error.
type detachFrame struct {
	*link
	byClient, closed bool
	err              error
}

func (d *detachFrame) write(w *writer) error {
	if d.byClient && d.consumer != nil {
		d.session.unsettled.removeAllOf(d.consumer)
	}
	if d.detached.Load() {
		return nil
	}
	w.forget(d.link)
	b := &w.frames
	frame := b.Frame(d.session.channel, wire.Detach)
	b.Uint(d.handle)
	// To close a durable subscription's link would say that the subscription is gone.
	b.Bool(d.closed || !d.byClient && (d.consumer == nil || d.consumer.durableName == ""))
	w.buildError(d.err)
	b.EndFrame(frame, 0)
	return nil
}
