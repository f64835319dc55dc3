package network

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

const (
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

// claim returns the forward for a delivery, or nil if the message need not be sent for this subscription.
func (b *bridge) claim(c *broker.Consumer, m *openwire.Message) *forward {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch earlier, seen := b.recent.find(m); {
	case b.stopping: // a durable subscription keeps it
	case earlier != nil:
		earlier.consumers = append(earlier.consumers, c)
		b.addInFlightLocked(c, m.Size())
	case seen:
		b.ackLocked(c, m)
	case !b.shouldForward(c.Info().Destination, m): // a durable subscription collects unfiltered after a restart
		c.NotForwarded(&m.MessageID)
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
	b.broker.NoteCopies(&m)
	m.BrokerPath = append(slices.Clip(m.BrokerPath), b.broker.ID())
	m.ProducerID = b.producerID()
	m.TargetConsumerID = openwire.ConsumerID{}
	if m.OriginalTransactionID == nil {
		m.OriginalTransactionID = m.TransactionID
	}
	m.TransactionID = nil
	return m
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
		b.endIfSettledLocked()
	}
	b.mu.Unlock()
	if ok && f.queued == nil && b.drainingCount.Load() > 0 {
		b.n.mu.Lock()
		defer b.n.mu.Unlock()
		b.closeDrained()
	}
	return ok
}

func (b *bridge) completeLocked(f *forward, refusal *openwire.Throwable) {
	if refusal != nil {
		b.refusedLocked(f, refusal)
		return
	}
	b.forwarded.Add(1)
	if f.queued != nil {
		b.broker.CountForward(f.queued.Source())
		f.queued.Delivered(b.localWork)
	} else {
		b.broker.CountForward(f.message.Destination)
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
		time.AfterFunc(durableRetry, func() { b.conn.Post(retry{f}) })
	default:
		for _, c := range f.consumers {
			c.NotForwarded(&m.MessageID)
		}
		b.releaseLocked(f)
	}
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
