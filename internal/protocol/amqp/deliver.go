package amqp

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp/mapping"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

// largeCopy is the size from which a message is not converted without asking the memory budget.
const largeCopy = 2 * frontend.FlushSize

// A delivery is a message on its way to the client, in as many frames as it takes.
type delivery struct {
	consumer *consumer
	item     broker.Outgoing

	// These are set once it has begun.
	id       uint32
	encoding *mapping.Encoding
	parts    [][]byte // that are left of it
	size     int      // likewise
}

// deliver writes a message, or else holds it until its session's window opens.
// The writer may not wait for that, since the client's other sessions go on.
func (w *writer) deliver(l *consumer, item *broker.Outgoing) error {
	s := l.session
	d := delivery{consumer: l, item: *item}
	if len(s.held) == 0 {
		if ended, err := w.transfer(&d); ended || err != nil {
			return err
		}
	}
	l.Hold(item)
	l.held++
	s.held = append(s.held, d)
	return nil
}

// transferHeld goes on with a session's held deliveries, as far as its window allows.
func (w *writer) transferHeld(s *session) error {
	for len(s.held) > 0 && s.clientWindow > 0 {
		d := s.held[0]
		l := d.consumer
		ended, err := w.transfer(&d)
		switch {
		case err != nil:
			return err
		case l.detached.Load(): // which has removed its deliveries
			continue
		case !ended:
			s.held[0] = d
			return nil
		}
		s.held[0] = delivery{}
		s.held = s.held[1:]
		l.held--
		if l.held > 0 {
			continue
		}
		if due := l.dueFlow; due != nil {
			l.dueFlow = nil
			_ = due.write(w) // which cannot fail
		}
		l.Release(w.out.Work())
	}
	return nil
}

// transfer writes as many frames of d as the window allows, and reports whether it needs no more.
func (w *writer) transfer(d *delivery) (ended bool, err error) {
	s := d.consumer.session
	if s.clientWindow <= 0 {
		return false, nil
	}
	isFirst := d.encoding == nil
	if isFirst {
		if size := mapping.CopySize(d.item.Message); size > largeCopy {
			release, err := w.reserveCopy(d.consumer, size)
			if err != nil {
				return false, err
			}
			defer release()
		}
		begun, err := w.beginDelivery(d)
		if !begun {
			w.recycle(d)
			return true, err
		}
	}
	for ; isFirst || d.size > 0; isFirst = false {
		if s.clientWindow <= 0 {
			return false, nil
		}
		if err := w.writeTransferFrame(d, isFirst); err != nil {
			return false, err
		}
	}
	w.recycle(d)
	return true, nil
}

func (w *writer) reserveCopy(l *consumer, size int) (release func(), err error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	return l.Connection().ReserveCopy(size)
}

func (w *writer) recycle(d *delivery) {
	d.encoding.Reset()
	w.spare = d.encoding
}

// beginDelivery encodes a message, and tells the broker that it is being written. It
// reports false if the broker has taken the message back, or is about to.
func (w *writer) beginDelivery(d *delivery) (begun bool, err error) {
	l, s := d.consumer, d.consumer.session
	d.encoding, w.spare = w.spare, nil
	if d.encoding == nil {
		d.encoding = new(mapping.Encoding)
	}
	now := w.out.TakenAt()
	if d.item.Message.Expiration > 0 {
		now = time.Now() // it may have been held
	}
	d.encoding.Encode(d.item.Message, mapping.EncodeOptions{Now: now.UnixMilli(), OnlyStampedUserID: w.principal.StampsUserID()})
	d.parts, d.size = d.encoding.Parts, d.encoding.Size
	if l.maxMessageSize > 0 && uint64(d.size) > l.maxMessageSize {
		err := failure(messageSizeExceeded, "the next message has %d bytes, and the link's max-message-size is %d", d.size, l.maxMessageSize)
		return false, (&detachFrame{link: l.link, err: err}).write(w)
	}
	if l.presettled {
		begun = w.conn.Err() == nil && l.Settle(w.out.Work(), broker.Settlement{Tag: d.item.Tag}) == nil
	} else {
		begun = l.MarkWritten(&d.item)
	}
	if !begun {
		return false, nil
	}
	d.id = s.nextDeliveryID
	s.nextDeliveryID++
	l.count++
	if !l.presettled {
		s.unsettled.put(sent{consumer: l, id: d.id, tag: d.item.Tag})
	}
	return true, nil
}

// writeTransferFrame builds the next frame of d. It writes a large one at once, to spare its payload a copy.
func (w *writer) writeTransferFrame(d *delivery, isFirst bool) error {
	const overhead = 64 // more than a frame's header and performative take
	l, s, b := d.consumer, d.consumer.session, &w.frames
	size := min(d.size, w.frameSize-overhead)
	d.size -= size
	s.nextOutgoingID++
	s.clientWindow--

	frame := b.Frame(s.channel, wire.Transfer)
	b.Uint(l.handle)
	b.Uint(d.id)
	if isFirst {
		b.Head(wire.Binary, 4) // delivery-tag
		b.Bytes = binary.BigEndian.AppendUint32(b.Bytes, d.id)
	} else {
		b.Null(1)
	}
	b.Uint(d.encoding.Format)
	b.Bool(l.presettled)
	b.Bool(d.size > 0) // more
	b.EndFrame(frame, size)

	if size < frontend.FlushSize {
		for size > 0 {
			b.Bytes = append(b.Bytes, d.takePart(&size)...)
		}
		if len(b.Bytes) < frontend.FlushSize {
			return nil
		}
		return w.flush()
	}
	parts := [][]byte{b.Bytes}
	for size > 0 {
		parts = append(parts, d.takePart(&size))
	}
	b.Bytes = b.Bytes[:0]
	return cmp.Or(w.out.WriteParts(parts...), w.flush())
}

// takePart removes up to so many of the next bytes, and counts them off.
func (d *delivery) takePart(wanted *int) []byte {
	part := d.parts[0]
	if len(part) > *wanted {
		part, d.parts[0] = part[:*wanted], part[*wanted:]
	} else {
		d.parts = d.parts[1:]
	}
	*wanted -= len(part)
	return part
}
