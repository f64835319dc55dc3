package client

import (
	"context"
	"fmt"
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	defaultPriority = 4
	onlyProducer    = 1 // of a connection that does not reconnect
)

// NewText returns a text message with the defaults of JMS: persistent, of priority 4.
func NewText(text string) *openwire.Message {
	m := &openwire.Message{Persistent: true, Priority: defaultPriority}
	m.SetText(text)
	return m
}

// NewBytes is [NewText] for a body of bytes, which it does not copy.
func NewBytes(body []byte) *openwire.Message {
	return &openwire.Message{Kind: openwire.BytesMessage, Content: body, Persistent: true, Priority: defaultPriority}
}

// Send sends m and waits until the broker has accepted it, and stored it if it is
// persistent. It fills in m's ids, destination and timestamp, and keeps no part of it.
func (c *Conn) Send(ctx context.Context, to openwire.Destination, m *openwire.Message) error {
	ctx, cancel := withOptionalTimeout(ctx, c.settings.sendTimeout)
	defer cancel()
	if c.failover != nil {
		return c.failover.send(ctx, to, m)
	}
	l := c.link.Load()
	if err := c.address(l, onlyProducer, to, m, nil); err != nil {
		return err
	}
	return l.call(ctx, m)
}

// SendAsync is [Conn.Send] without the wait for the broker, and so much faster. It blocks
// only while the write buffer is full or, on a connection that reconnects, while too many
// sends are unconfirmed. A refusal shows in [Conn.Flush].
func (c *Conn) SendAsync(ctx context.Context, to openwire.Destination, m *openwire.Message) error {
	if c.failover != nil {
		return c.failover.sendAsync(ctx, to, m)
	}
	return c.post(ctx, c.link.Load(), to, m, nil)
}

// post sends m over a connection that does not reconnect.
func (c *Conn) post(ctx context.Context, l *link, to openwire.Destination, m *openwire.Message, tx openwire.TransactionID) error {
	if err := c.address(l, onlyProducer, to, m, tx); err != nil {
		return err
	}
	return l.enqueue(ctx, m, nil)
}

func (c *Conn) address(l *link, producerNumber int64, to openwire.Destination, m *openwire.Message, tx openwire.TransactionID) error {
	if err := to.Validate(); err != nil { // a Java broker would drop the connection
		return fmt.Errorf("send: %w", err)
	}
	producer := openwire.ProducerID{ConnectionID: c.id, SessionID: session, Value: producerNumber}
	l.openProducer(producer)
	m.ProducerID, m.Destination, m.TransactionID = producer, to, tx
	m.MessageID = openwire.MessageID{ProducerID: producer, ProducerSequenceID: c.lastSend.Add(1)}
	m.Timestamp, m.RedeliveryCounter = time.Now().UnixMilli(), 0
	return nil
}

// openProducer tells the broker of a producer, unless this link has.
func (l *link) openProducer(id openwire.ProducerID) {
	if _, open := l.producers.Load(id.Value); open {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.producers.Load(id.Value); !open {
		_ = l.encodeLocked(&openwire.ProducerInfo{ProducerID: id}, nil) // if this fails, so does the send
		l.producers.Store(id.Value, nil)
	}
}

// TempQueue creates a queue that only this connection can consume, and that ends with it.
func (c *Conn) TempQueue(ctx context.Context) (openwire.Destination, error) {
	return c.createTemporary(ctx, openwire.KindTempQueue)
}

// TempTopic is [Conn.TempQueue] for a topic.
func (c *Conn) TempTopic(ctx context.Context) (openwire.Destination, error) {
	return c.createTemporary(ctx, openwire.KindTempTopic)
}

func (c *Conn) createTemporary(ctx context.Context, kind openwire.DestinationKind) (openwire.Destination, error) {
	d := openwire.Destination{Kind: kind, Name: fmt.Sprintf("%s:%d", c.id, c.lastID.Add(1))}
	c.temporaries.Store(d, nil) // first, so that no failover misses it
	err := c.repeat(ctx, func(l *link) error { return l.call(ctx, &openwire.DestinationInfo{ConnectionID: c.id, Destination: d}) })
	if err != nil {
		c.temporaries.Delete(d)
		return openwire.Destination{}, err
	}
	return d, nil
}

// DeleteDestination deletes a queue or topic, temporary or not, with its messages.
func (c *Conn) DeleteDestination(ctx context.Context, d openwire.Destination) error {
	if err := d.Validate(); err != nil {
		return fmt.Errorf("delete: %w", err)
	}
	err := c.call(ctx, &openwire.DestinationInfo{ConnectionID: c.id, Destination: d, OperationType: openwire.DestinationRemove})
	if err == nil {
		c.temporaries.Delete(d)
	}
	return err
}
