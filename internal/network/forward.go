package network

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

const (
	// flushSize is how much is gathered for one write while more waits.
	flushSize = 64 << 10
	// topicBytes bounds the bytes that one subscription has in flight, so that a topic that
	// is full on the peer cannot fill the link. The broker does the same for queues.
	topicBytes = 2 << 20
	// durableRetry is the pause before a durable subscription's refused message is sent again.
	durableRetry = 5 * time.Second
)

// A forward is a message on its way to the peer: from a queue if queued is set, or else from a topic.
type forward struct {
	queued *broker.Forward

	message *openwire.Message
	// consumers are the subscriptions that got the message. It is sent once for them all.
	consumers []*broker.Consumer
}

// A writer encodes what a bridge has to send, and writes when there is no more.
type writer struct {
	*bridge
	writeWork *broker.Deferred
	buffer    []byte
	commandID int32
}

func (b *bridge) write() error {
	w := writer{bridge: b, writeWork: b.broker.NewDeferred()}
	var batch []broker.Outgoing
	for {
		// Queue messages are taken first and written last, so that none overtakes the
		// advisory for its temporary destination.
		var forwards []*broker.Forward
		if b.mayForward() {
			forwards = b.forwarder.Take()
		}
		batch = b.outbox.Take(w.writeWork, batch)
		w.writeWork.Flush()
		for i := range batch {
			if err := w.flushIfFull(w.outgoing(&batch[i])); err != nil {
				return err
			}
		}
		for _, fw := range forwards {
			if err := w.flushIfFull(w.forwardQueued(fw)); err != nil {
				return err
			}
		}
		if len(batch)+len(forwards) > 0 {
			b.withLocal(func() {})
			continue
		}
		if err := w.flush(); err != nil {
			return err
		}
		select {
		case <-b.woken:
		case <-b.outbox.Done():
			return nil
		}
	}
}

// mayForward reports whether the peer has accepted the bridge, and shutdown has not begun.
func (b *bridge) mayForward() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.begun.Load() && b.settled == nil
}

// flushIfFull returns err if there is one, and otherwise writes the buffer if it is full.
func (w *writer) flushIfFull(err error) error {
	if err != nil || len(w.buffer) < flushSize {
		return err
	}
	return w.flush()
}

func (w *writer) flush() error {
	if len(w.buffer) == 0 {
		return nil
	}
	if w.writeTimeout > 0 {
		// A deadline could undo the one by which the bridge is ended.
		stalled := time.AfterFunc(w.writeTimeout, func() {
			w.outbox.Abort(fmt.Errorf("a write took longer than the soWriteTimeout of %v", w.writeTimeout))
		})
		defer stalled.Stop()
	}
	_, err := w.wire.Conn.Write(w.buffer)
	w.buffer = w.buffer[:0]
	if cap(w.buffer) > 4*flushSize {
		w.buffer = nil
	}
	return err
}

func (w *writer) encode(c openwire.Command) (err error) {
	w.commandID++
	c.Head().CommandID = w.commandID
	w.buffer, err = w.wire.Encoder.Append(w.buffer, c)
	if _, isKeepAlive := c.(*openwire.KeepAliveInfo); !isKeepAlive {
		w.wrote.Store(true)
	}
	return err
}

func (w *writer) outgoing(item *broker.Outgoing) error {
	switch item.Kind {
	case broker.Delivery:
		return w.deliver(item.Consumer, item.Message)
	case broker.ConsumerClosed:
		return errors.New("this broker closed one of the bridge's subscriptions as too slow")
	}
	switch frame := item.Frame.(type) {
	case *retry:
		return w.forward(frame.forward, *frame.message)
	case *openwire.ShutdownInfo:
		return errors.Join(errStopping, w.encode(frame), w.flush())
	case openwire.Command:
		return w.encode(frame)
	}
	return nil
}

// deliver sends a topic's message, or an advisory for the other half of a duplex bridge.
func (w *writer) deliver(c *broker.Consumer, m *openwire.Message) error {
	if openwire.IsAdvisory(m.Destination) {
		advisory := w.readdress(*m)
		w.mu.Lock()
		w.ackLocked(c, m)
		w.mu.Unlock()
		return w.encode(&advisory)
	}
	f := w.claim(c, m)
	if f == nil {
		return nil
	}
	return w.forward(f, *m)
}

// claim returns the forward for a delivery, or nil if the message need not be sent for this subscription.
func (b *bridge) claim(c *broker.Consumer, m *openwire.Message) *forward {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch earlier, seen := b.recent.find(m); {
	case b.settled != nil: // a durable subscription keeps it
	case earlier != nil:
		earlier.consumers = append(earlier.consumers, c)
		b.addInFlightLocked(c, m.Size())
	case seen, !b.shouldForward(c.Info().Destination, m): // a durable subscription collects unfiltered after a restart
		b.ackLocked(c, m)
	default:
		f := &forward{message: m, consumers: []*broker.Consumer{c}}
		b.addInFlightLocked(c, m.Size())
		if b.topics.Count(m.Destination.Name) > 1 {
			b.recent.add(m, f)
		}
		return f
	}
	return nil
}

// addInFlightLocked adjusts a subscription's bytes in flight, and pauses it at topicBytes or more.
func (b *bridge) addInFlightLocked(c *broker.Consumer, bytes int) {
	before := b.inFlightBytes[c]
	b.inFlightBytes[c] = before + bytes
	if before+bytes == 0 {
		delete(b.inFlightBytes, c)
	}
	if full := before+bytes >= topicBytes; full != (before >= topicBytes) {
		prefetch := c.Info().PrefetchSize
		if full {
			prefetch = 0
		}
		_ = b.local.SetPrefetch(c.Info().ConsumerID, prefetch) // only a closed connection refuses
	}
}

func (b *bridge) readdress(m openwire.Message) openwire.Message {
	m.Header = openwire.Header{}
	m.Arrival = 0
	m.BrokerPath = append(slices.Clip(m.BrokerPath), b.broker.ID())
	m.ProducerID = b.producerID()
	m.TargetConsumerID = openwire.ConsumerID{}
	if m.OriginalTransactionID == nil {
		m.OriginalTransactionID = m.TransactionID
	}
	m.TransactionID = nil
	return m
}

func (w *writer) forward(f *forward, original openwire.Message) error {
	m := w.readdress(original)
	m.ResponseRequired = m.Persistent || w.settings.alwaysSync
	if w.settings.compress {
		compress(&m)
	}
	err := w.encode(&m)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err != nil:
		w.completeLocked(f, &openwire.Throwable{Class: "java.io.IOException", Message: err.Error()})
	case m.ResponseRequired:
		w.pending[m.CommandID] = f
	default:
		w.completeLocked(f, nil)
	}
	return nil
}

// compress deflates a body as a Java client would, if that makes it smaller.
func compress(m *openwire.Message) {
	if m.Compressed || m.Kind == openwire.PlainMessage || m.Kind == openwire.BlobMessage {
		return
	}
	var out bytes.Buffer
	if m.Kind == openwire.BytesMessage {
		out.Write(binary.BigEndian.AppendUint32(nil, uint32(len(m.Content))))
	}
	deflater := zlib.NewWriter(&out)
	_, _ = deflater.Write(m.Content) // a Buffer takes everything
	if deflater.Close() == nil && out.Len() < len(m.Content) {
		m.Content = out.Bytes()
		m.Compressed = true
	}
}

// settle ends a forward that the peer has answered. It reports false if id names none.
func (b *bridge) settle(id int32, refusal *openwire.Throwable) bool {
	b.mu.Lock()
	f, ok := b.pending[id]
	if ok {
		delete(b.pending, id)
		b.completeLocked(f, refusal)
		b.noteSettledLocked()
	}
	b.mu.Unlock()
	if ok && f.queued == nil && b.drainingCount.Load() > 0 {
		b.n.mu.Lock()
		defer b.n.mu.Unlock()
		b.closeDrained()
	}
	return ok
}

func (b *bridge) noteSettledLocked() {
	if b.settled == nil || len(b.pending) > 0 {
		return
	}
	select {
	case <-b.settled:
	default:
		close(b.settled)
	}
}

func (b *bridge) completeLocked(f *forward, refusal *openwire.Throwable) {
	if refusal != nil {
		b.refusedLocked(f, refusal)
		return
	}
	b.forwarded.Add(1)
	if f.queued != nil {
		f.queued.Delivered(b.localWork)
	} else {
		b.releaseLocked(f)
	}
}

// refusedLocked deals with one message that the peer will not take. The bridge goes on.
func (b *bridge) refusedLocked(f *forward, refusal *openwire.Throwable) {
	m := f.message
	if f.queued != nil {
		m = new(f.queued.Message())
	}
	gone := strings.HasSuffix(refusal.Class, ".DestinationDoesNotExistException") && m.Destination.IsTemporary()
	if !gone {
		b.warn("the peer refuses a message", m.Destination, refusal)
	}
	if b.settings.announceFailures {
		b.n.opts.Advisories.ForwardFailed(b.localWork, m, refusal)
	}
	switch {
	case f.queued != nil && gone:
		f.queued.Undeliverable(b.localWork, refusal)
	case f.queued != nil:
		f.queued.Refused(b.localWork)
	case slices.ContainsFunc(f.consumers, func(c *broker.Consumer) bool { return c.Info().SubscriptionName != "" }):
		time.AfterFunc(durableRetry, func() { b.withLocal(func() { b.outbox.Send(b.localWork, &retry{forward: f}, 0) }) })
	default:
		b.releaseLocked(f)
	}
}

// A retry, in the outbox, has a forward sent again.
type retry struct {
	*forward
}

func (b *bridge) releaseLocked(f *forward) {
	b.recent.confirm(f)
	for _, c := range f.consumers {
		b.ackLocked(c, f.message)
		b.addInFlightLocked(c, -f.message.Size())
	}
}

func (b *bridge) ackLocked(c *broker.Consumer, m *openwire.Message) {
	ack := openwire.MessageAck{
		AckType: openwire.AckIndividual, ConsumerID: c.Info().ConsumerID, LastMessageID: m.MessageID, MessageCount: 1,
	}
	_ = b.local.Ack(&ack) // outside a transaction, only a closed connection refuses
}
