package network

import (
	"errors"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

// Beside commands, a bridge puts these in its outbox.
type (
	// takeForwards says that the forwarder has queue messages for the peer.
	takeForwards struct{}
	// takenForwards are those messages. They queue behind all else that waits, so
	// that none overtakes the advisory for its temporary destination.
	takenForwards []*broker.Forward
	// A retry has a topic's message sent again.
	retry struct{ *forward }
)

// wake has the writer ask the forwarder, unless the peer has yet to accept the bridge.
func (b *bridge) wake() {
	if !b.begun.Load() {
		return
	}
	alreadyQueued := b.takeQueued.Swap(true)
	if !alreadyQueued {
		b.conn.Post(takeForwards{})
	}
}

// Append implements frontend.Handler.
func (b *bridge) Append(dst []byte, out *broker.Outgoing) ([]byte, error) {
	switch out.Kind {
	case broker.Delivery:
		return b.appendDelivery(dst, out.Consumer, out.Message)
	case broker.ConsumerClosed:
		return dst, errors.New("this broker closed one of the bridge's subscriptions as too slow")
	}
	switch frame := out.Frame.(type) {
	case takeForwards:
		b.take()
	case takenForwards:
		return b.appendTaken(dst, frame)
	case retry:
		return b.appendForward(dst, frame.forward, *frame.message), nil
	case frontend.KeepAlive:
		return b.appendCommand(dst, &openwire.KeepAliveInfo{})
	case openwire.Command:
		return b.appendCommand(dst, frame)
	}
	return dst, nil
}

// AppendLast implements frontend.Handler. The peer needs no reason to dial again.
func (b *bridge) AppendLast(dst []byte, _ error) []byte { return dst }

func (b *bridge) appendCommand(dst []byte, c openwire.Command) ([]byte, error) {
	b.commandID++
	c.Head().CommandID = b.commandID
	return b.wire.Encoder.Append(dst, c)
}

// take moves the forwarder's ready messages to the end of the outbox.
func (b *bridge) take() {
	b.takeQueued.Store(false)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopping {
		return
	}
	if forwards := b.forwarder.Take(); len(forwards) > 0 {
		b.taken++
		b.conn.Post(takenForwards(forwards))
	}
}

func (b *bridge) appendTaken(dst []byte, forwards takenForwards) ([]byte, error) {
	for _, fw := range forwards {
		dst = b.appendQueued(dst, fw)
		if len(dst) < frontend.FlushSize {
			continue
		}
		if err := b.conn.Writer().Flush(dst); err != nil {
			return nil, err
		}
		dst = dst[:0]
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.taken--
	b.endIfSettledLocked()
	return dst, nil
}

// appendQueued sends a queue's message, if the bridge's login may read it now.
// Otherwise it is as if the peer had refused it: one in doubt stays so.
func (b *bridge) appendQueued(dst []byte, fw *broker.Forward) []byte {
	err := b.local.MayForward(fw)
	if err == nil {
		return b.appendForward(dst, &forward{queued: fw}, fw.Message())
	}
	b.warn("holding back a message that the bridge's user may not read", fw.Message().Destination, err)
	b.withLocal(func() { fw.Refused(b.localWork) })
	return dst
}

// appendDelivery sends a topic's message, or an advisory for the other half of a duplex bridge.
func (b *bridge) appendDelivery(dst []byte, c *broker.Consumer, m *openwire.Message) ([]byte, error) {
	if openwire.IsAdvisory(m.Destination) {
		advisory := b.readdress(*m)
		b.mu.Lock()
		b.ackLocked(c, m)
		b.mu.Unlock()
		return b.appendCommand(dst, &advisory)
	}
	if f := b.claim(c, m); f != nil {
		dst = b.appendForward(dst, f, *m)
	}
	return dst, nil
}

// appendForward treats a message that cannot be encoded as one that the peer has refused.
func (b *bridge) appendForward(dst []byte, f *forward, original openwire.Message) []byte {
	m := b.readdress(original)
	m.ResponseRequired = m.Persistent || b.settings.alwaysSync
	if b.settings.compress {
		compress(&m)
	}
	dst, err := b.appendCommand(dst, &m)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case err != nil:
		b.completeLocked(f, &openwire.Throwable{Class: "java.io.IOException", Message: err.Error()})
	case m.ResponseRequired:
		b.pending[m.CommandID] = f
	default:
		b.completeLocked(f, nil)
	}
	return dst
}
