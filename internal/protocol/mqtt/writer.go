package mqtt

import (
	"errors"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

// A control is a packet in the outbox that is neither a PUBLISH nor an ack.
type control struct{ *packet.Packet }

// Size counts against the limit on unread replies.
func (c control) Size() int {
	const packetBytes = 384
	return packetBytes + len(c.Reasons)
}

var pingResponse = &ack{kind: packet.Pingresp}

// writer is the part of a conn that belongs to its writer.
type writer struct {
	c         *conn
	out       *frontend.Writer
	connacked bool

	// held has the deliveries that wait for the window, or to share a commit with those that follow.
	held   []delivery
	lent   *[]delivery // from deliveryLists, while held is not empty
	paused bool        // the outbox is, so that held stays short
	run    run
	named  namedTopic // of the last delivery
}

// Append implements frontend.Handler.
func (w *writer) Append(dst []byte, item *broker.Outgoing) ([]byte, error) {
	switch item.Kind {
	case broker.Delivery:
		w.hold(item)
		if next := w.out.Waiting()[1:]; len(next) > 0 && next[0].Kind == broker.Delivery {
			return dst, nil
		}
		return w.appendHeld(dst)
	case broker.ConsumerClosed:
		return dst, errSlow // no packet ends one subscription
	case broker.Frame:
		switch frame := item.Frame.(type) {
		case windowOpened:
			return w.appendHeld(dst)
		case *ack:
			return w.appendAck(dst, frame), nil
		case control:
			w.connacked = true // as that comes first
			return w.appendControl(dst, frame.Packet), nil
		}
	}
	return dst, nil
}

func (w *writer) appendAck(dst []byte, a *ack) []byte {
	p := packet.Packet{Type: a.kind, ID: a.id, Reason: a.reason}
	if a.err != nil {
		p.Reason, p.Properties.ReasonString = refusalIn(a.kind, a.err), reasonString(a.err)
	}
	return w.appendControl(dst, &p)
}

// appendControl leaves out a reason string that the client does not want, or has no room for.
func (w *writer) appendControl(dst []byte, p *packet.Packet) []byte {
	peer := &w.c.peer
	whole := p.Append(dst, peer.version)
	unwanted := peer.noProblemInfo && p.Type != packet.Disconnect
	if p.Properties.ReasonString == "" || !unwanted && len(whole)-len(dst) <= peer.maxPacketSize {
		return whole
	}
	p.Properties.ReasonString = ""
	return p.Append(dst, peer.version)
}

// AppendLast implements frontend.Handler. Before version 5 only a CONNECT can be refused in words.
func (w *writer) AppendLast(dst []byte, cause error) []byte {
	switch {
	case errors.Is(cause, frontend.ErrGoodbye):
		return dst
	case !w.connacked:
		return appendRefusal(dst, packet.Version(w.c.knownVersion.Load()), cause)
	case w.c.peer.version < packet.V5:
		return dst
	}
	p := packet.Packet{Type: packet.Disconnect, Reason: refusalIn(packet.Disconnect, cause)}
	p.Properties.ReasonString = reasonString(cause)
	return w.appendControl(dst, &p)
}

// appendRefusal appends the CONNACK that refuses a client, unless it sent no CONNECT that its version lets the broker answer.
func appendRefusal(dst []byte, version packet.Version, cause error) []byte {
	p := packet.Packet{Type: packet.Connack, Reason: refusalIn(packet.Connack, cause)}
	switch {
	case version == packet.V5:
		p.Properties.ReasonString = reasonString(cause)
	case p.Reason == packet.UnsupportedVersion:
	case version == 0 || p.Reason == packet.Malformed || p.Reason == packet.ProtocolError:
		return dst
	case p.Reason == packet.BadLogin:
		p.Reason = packet.NotAuthorized // as Classic says
	}
	return p.Append(dst, version)
}
