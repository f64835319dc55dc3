package amqp

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// unreservedBytes is how much of a connection's unfinished messages is kept without asking the memory budget.
const unreservedBytes = wire.MaxFrameSize

// A producer is a link on which the client sends. Its credit returns as the broker is done with
// each message, so one that waits for space or for the disk holds the client back.
type producer struct {
	*link
	front         *frontend.Conn
	id            openwire.ProducerID
	destination   openwire.Destination // zero if each message names its own
	isCoordinator bool                 // its messages begin and end transactions
	credit        uint32

	// These count deliveries, from the link's initial-delivery-count.
	begun, done atomic.Uint32

	// The reader owns these.
	sent     int64
	arriving *outcome // of the message whose last frame has yet to come
	format   uint32
	parts    [][]byte
}

func (c *conn) openProducer(l *link, r *attachRequest) (target wire.Value, err error) {
	p := &producer{
		link: l, front: c.front, credit: uint32(c.settings.ProducerCredit),
		id: openwire.ProducerID{ConnectionID: c.client.Info().ConnectionID, SessionID: l.session.id, Value: c.nextSerial()},
	}
	p.begun.Store(r.deliveryCount)
	p.done.Store(r.deliveryCount)
	if kind, _ := r.target.Open(); kind == wire.Coordinator {
		p.isCoordinator, l.producer = true, p
		return coordinatorTarget(), nil
	}
	t, err := readTerminus(r.target, wire.Target)
	if err == nil && (t.dynamic || t.address != "") {
		p.destination, err = c.resolve(l, &t)
	}
	if err == nil {
		err = c.client.AddProducer(&openwire.ProducerInfo{ProducerID: p.id, Destination: p.destination})
	}
	if err != nil {
		return nil, err
	}
	l.producer = p
	var b wire.Builder
	fields := t.begin(&b, wire.Target)
	b.Value(t.capabilities)
	b.End(fields)
	return b.Bytes, nil
}

// transfer takes one frame of a message.
func (c *conn) transfer(s *session, f *wire.Frame) error {
	handle, id := f.Uint(), f.Optional(wire.Uint)
	f.Skip(1) // delivery-tag
	format, settled, more := f.UintOr(0), f.Bool(), f.Bool()
	f.Skip(1) // rcv-settle-mode
	state := f.Optional(wire.Described)
	resumed, aborted := f.Bool(), f.Bool()
	if f.Err() != nil {
		return f.Err()
	}
	c.countTransfer(s)
	l, err := s.link(handle)
	switch {
	case err != nil:
		return err
	case l.consumer != nil:
		return failure(illegalState, "a transfer came on a link on which the client receives")
	case l.producer == nil || l.detached.Load():
		return nil // the client has yet to hear that the link has ended
	}
	p := l.producer
	if err := p.continueDelivery(id, format); err != nil {
		return err
	}
	o := p.arriving
	o.settled = o.settled || settled
	if state != nil {
		o.transaction, _ = transactionOf(state)
	}
	switch {
	case aborted || resumed && !more: // the broker knows no delivery to resume, and the specification has it ignore one
		c.takeParts(p)
		o.settled = true
		o.finish(c.work, nil)
		return nil
	case more:
		return c.keepPart(p, f.Payload)
	}
	encoded := f.Payload
	if len(p.parts) > 0 {
		if err := c.keepPart(p, f.Payload); err != nil {
			return err
		}
		encoded = bytes.Join(c.takeParts(p), nil)
	}
	p.arriving = nil
	if p.isCoordinator {
		c.control(o, encoded)
	} else {
		c.send(o, encoded)
	}
	return nil
}

// continueDelivery begins a delivery, unless one is arriving.
func (p *producer) continueDelivery(id wire.Value, format uint32) error {
	switch {
	case p.arriving != nil && id != nil && uint32(id.Uint()) != p.arriving.id:
		return failure(illegalState, "delivery %d began before the last frame of delivery %d", id.Uint(), p.arriving.id)
	case p.arriving != nil:
		return nil
	case id == nil:
		return failure(invalidField, "the first frame of a delivery needs a delivery-id")
	case p.begun.Load()-p.done.Load() >= p.credit:
		return failure(transferLimitExceeded, "the client sent more than the %d messages that it had credit for", p.credit)
	}
	p.begun.Add(1)
	p.arriving, p.format = &outcome{producer: p, id: uint32(id.Uint())}, format
	return nil
}

// keepPart copies a part of a message, once the memory budget allows. A message does not state
// its size, so a medium one is reserved first, and the limit once it outgrows that.
func (c *conn) keepPart(p *producer, part []byte) (err error) {
	switch total := c.partBytes + len(part); {
	case total > c.messageLimit:
		return failure(messageSizeExceeded, "a message, or all that are arriving at once, may have %d bytes; raise max_frame_size", c.messageLimit)
	case total > broker.MediumFrameBytes:
		err = c.front.ReserveFrame(c.messageLimit)
	case total > unreservedBytes:
		err = c.front.ReserveFrame(min(broker.MediumFrameBytes, c.messageLimit))
	}
	if err != nil {
		return err
	}
	c.partBytes += len(part)
	c.client.KeepFrame(c.partBytes > unreservedBytes)
	const smallPart = 4 << 10 // which would cost more to list than to hold
	if last := len(p.parts) - 1; last >= 0 && len(p.parts[last]) < smallPart {
		p.parts[last] = append(p.parts[last], part...)
	} else {
		p.parts = append(p.parts, bytes.Clone(part))
	}
	return nil
}

// takeParts ends the delivery that is arriving, if there is one. Its reservation lasts until this frame has been handled.
func (c *conn) takeParts(p *producer) [][]byte {
	parts := p.parts
	p.arriving, p.parts = nil, nil
	for _, part := range parts {
		c.partBytes -= len(part)
	}
	c.client.KeepFrame(c.partBytes > unreservedBytes)
	return parts
}

func (c *conn) send(o *outcome, encoded []byte) {
	p := o.producer
	p.sent++
	m := &openwire.Message{
		MessageID:  openwire.MessageID{ProducerID: p.id, ProducerSequenceID: p.sent},
		ProducerID: p.id, Destination: p.destination, Timestamp: c.readAt,
	}
	if o.transaction != 0 {
		tx, err := c.transaction(o.transaction)
		if err != nil {
			o.finish(c.work, err)
			return
		}
		m.TransactionID = tx.id
	}
	if err := c.decoder.Decode(m, encoded, p.format); err != nil {
		c.client.Refuse(m, fmt.Errorf("%w: %w", broker.ErrInvalidMessage, err), o.finish) // so that its transaction cannot commit without it
		return
	}
	c.client.Send(m, o.finish)
}

// An outcome is that of a message which the client has sent. In the outbox, it is the disposition.
type outcome struct {
	producer    *producer
	id          uint32
	settled     bool  // the client wants no answer
	reported    bool  // the disposition of an earlier one has covered it
	transaction int64 // that the message is part of, or 0
	declared    int64 // the transaction that it has begun, or 0
	committed   *transaction
	err         error
}

// finish is the broker.Reply: for a persistent message, it is called after the sync.
func (o *outcome) finish(work *broker.Deferred, err error) {
	p := o.producer
	o.err = err
	done := p.done.Add(1)
	if !o.settled || err != nil || o.committed != nil {
		p.front.Reply(work, o, err)
	}
	if done%max(p.credit/2, 1) == 0 {
		p.front.Reply(work, producerFlow{p}, nil)
	}
}

func (o *outcome) isPlainAcceptance() bool {
	return o.err == nil && !o.producer.isCoordinator
}

func (o *outcome) write(w *writer) error {
	s := o.producer.session
	if o.committed != nil {
		w.finishTransaction(o.committed, o.err == nil)
	}
	switch {
	case o.settled && o.err != nil: // there is no other way to say that the message was refused
		return (&detachFrame{link: o.producer.link, err: o.err}).write(w)
	case o.settled, o.reported, s.ended:
		return nil
	}
	b := &w.frames
	frame := w.beginDisposition(s, true, o.id, o.lastOfRun(w.out.Waiting()[1:]))
	var inTransaction wire.Mark
	if o.transaction != 0 {
		inTransaction = b.Fields(wire.TransactionalState)
		buildTransactionID(b, o.transaction)
	}
	switch {
	case o.err != nil:
		rejected := b.Fields(wire.Rejected)
		w.buildError(o.err)
		b.End(rejected)
	case o.declared != 0:
		declared := b.Fields(wire.Declared)
		buildTransactionID(b, o.declared)
		b.End(declared)
	default:
		b.Empty(wire.Accepted)
	}
	if o.transaction != 0 {
		b.End(inTransaction)
	}
	b.EndFrame(frame, 0)
	return nil
}

// lastOfRun returns the last delivery that o's disposition can cover, of those whose outcomes follow it.
func (o *outcome) lastOfRun(following []broker.Outgoing) uint32 {
	last := o.id
	for i := 0; i < len(following) && o.isPlainAcceptance(); i++ {
		next, ok := following[i].Frame.(*outcome)
		if !ok || !next.isPlainAcceptance() || next.producer != o.producer || next.transaction != o.transaction || next.id != last+1 {
			break
		}
		next.reported, last = true, next.id
	}
	return last
}

// A producerFlow, in the outbox, tells the client how much it may send.
type producerFlow struct{ *producer }

func (p producerFlow) write(w *writer) error {
	begun := p.begun.Load()
	w.buildLinkFlow(p.link, begun, p.done.Load()+p.credit-begun, false)
	return nil
}
