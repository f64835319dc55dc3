package amqp

import (
	"math"
	"sync/atomic"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

// incomingWindow is how many transfer frames a client may send ahead. It is renewed as they
// are read, and a frame is read only once the memory budget has room for its message.
const incomingWindow = 2048

// A session has the same channel in both directions.
type session struct {
	channel uint16
	id      int64

	links          map[uint32]*link // the reader's
	nextIncomingID atomic.Uint32    // only the reader changes it
	unsettled      unsettled

	// The writer owns these.
	ended          bool
	nextOutgoingID uint32
	nextDeliveryID uint32
	clientWindow   int64      // how many more transfer frames the client takes
	held           []delivery // these wait for that window
}

func (c *conn) begin(f *wire.Frame) error {
	f.Skip(1) // remote-channel
	nextID, window := f.Uint(), f.Uint()
	switch {
	case f.Err() != nil:
		return f.Err()
	case f.Channel >= maxSessions:
		return failure(framingError, "channel %d is beyond the %d sessions that a connection may have", f.Channel, maxSessions)
	case c.sessions[f.Channel] != nil:
		return failure(illegalState, "channel %d has a session already", f.Channel)
	}
	s := &session{channel: f.Channel, id: c.nextSerial(), links: map[uint32]*link{}, clientWindow: int64(window)}
	s.nextIncomingID.Store(nextID)
	c.sessions[s.channel] = s
	c.front.Send(beginFrame{s})
	return nil
}

type beginFrame struct{ *session }

func (s beginFrame) write(w *writer) error {
	b := &w.frames
	frame := b.Frame(s.channel, wire.Begin)
	b.Ushort(s.channel)
	b.Uint(s.nextOutgoingID)
	b.Uint(incomingWindow)
	b.Uint(math.MaxInt32)
	b.Uint(maxLinks - 1)
	b.EndFrame(frame, 0)
	return nil
}

func (c *conn) end(s *session) {
	delete(c.sessions, s.channel)
	e := &endFrame{session: s}
	for _, l := range s.links {
		if l.consumer != nil {
			l.consumer.Halt() // or it would be sent what the others return
		}
	}
	for _, l := range s.links {
		c.closeLink(l)
		e.links = append(e.links, l)
	}
	c.client.SyncAcks(c.front.ReplyFirst(e))
}

type endFrame struct {
	*session
	links []*link
}

func (e *endFrame) write(w *writer) error {
	e.ended, e.held = true, nil
	for _, l := range e.links {
		w.forget(l)
	}
	w.frames.EndFrame(w.frames.Frame(e.channel, wire.End), 0)
	return nil
}

// countTransfer notes a transfer frame, and renews the window when half of it is used.
func (c *conn) countTransfer(s *session) {
	if next := s.nextIncomingID.Add(1); next%(incomingWindow/2) == 0 {
		c.front.Send(sessionFlow{s})
	}
}

// flow takes the client's window, and its credit for a link if it names one.
func (c *conn) flow(s *session, f *wire.Frame) error {
	window := &windowUpdate{session: s, nextID: f.UintOr(0), size: f.Uint()}
	f.Skip(2) // its outgoing id and window
	handle, count, credit := f.Optional(wire.Uint), f.UintOr(0), f.Optional(wire.Uint)
	f.Skip(1) // available
	drain, echo, properties := f.Bool(), f.Bool(), f.Optional(wire.Map)
	if f.Err() != nil {
		return f.Err()
	}
	c.front.Send(window)
	if handle == nil {
		if echo {
			c.front.Send(sessionFlow{s})
		}
		return nil
	}
	l, err := s.link(uint32(handle.Uint()))
	switch {
	case err != nil:
		return err
	case l.detached.Load():
	case l.producer != nil && echo:
		c.front.Send(producerFlow{l.producer})
	case l.consumer != nil && !properties.Get("txn-id").IsNull():
		l.consumer.Halt()
		c.front.Send(&detachFrame{link: l, err: failure(notImplemented, "a transaction can settle messages, but not acquire them")})
	case l.consumer != nil:
		c.settlements.canDefer = !drain && !echo && min(credit.Uint(), uint64(window.size)) >= ampleCredit
		return c.grant(l.consumer, count, credit, drain, echo)
	}
	return nil
}

// A windowUpdate, in the outbox, says that the client takes size transfer frames from nextID on.
type windowUpdate struct {
	*session
	nextID, size uint32
}

func (u *windowUpdate) write(w *writer) error {
	onTheirWay := u.nextOutgoingID - u.nextID
	u.clientWindow = int64(u.size) - int64(onTheirWay)
	return w.transferHeld(u.session)
}

type sessionFlow struct{ *session }

func (s sessionFlow) write(w *writer) error {
	if !s.ended {
		w.frames.EndFrame(w.beginFlow(s.session), 0)
	}
	return nil
}

// beginFlow builds a flow frame up to the fields of its link.
func (w *writer) beginFlow(s *session) wire.FrameMark {
	b := &w.frames
	frame := b.Frame(s.channel, wire.Flow)
	b.Uint(s.nextIncomingID.Load())
	b.Uint(incomingWindow)
	b.Uint(s.nextOutgoingID)
	b.Uint(math.MaxInt32)
	return frame
}

func (w *writer) buildLinkFlow(l *link, count, credit uint32, drain bool) {
	if l.detached.Load() {
		return
	}
	b := &w.frames
	frame := w.beginFlow(l.session)
	b.Uint(l.handle)
	b.Uint(count)
	b.Uint(credit)
	b.Null(1) // available
	b.Bool(drain)
	b.EndFrame(frame, 0)
}
