package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	defaultPrefetch = 1000
	browserPrefetch = 500
)

var (
	errClosedByBroker = errors.New("the broker closed the consumer")
	errEndOfBrowse    = errors.New("the browse has ended") // not io.EOF, which a lost connection wraps
)

// ConsumerOptions configure a consumer. The zero value takes every message, and
// acknowledges each as it is received.
type ConsumerOptions struct {
	Selector    string  // such as "region = 'eu' AND total > 100"
	Ack         AckMode // when a message counts as consumed
	Prefetch    int     // messages that the broker may send ahead; by default 1000
	Pull        bool    // send none ahead: each Receive asks for one
	Durable     string  // names a topic subscription that outlives the consumer
	NoLocal     bool    // on a topic, leave out this connection's own messages
	Exclusive   bool    // on a queue, one such consumer gets all the messages
	Retroactive bool    // on a topic, begin with those that the broker has retained
	Priority    int8    // on a queue, a higher one is served first

	// Handler, if set, is given each message in place of Receive, possibly before Consume
	// returns. It runs on the goroutine that reads the connection, so it may acknowledge
	// but must not wait for the broker, as Send, Commit and Close do.
	Handler func(Delivery)
}

// A Consumer receives the messages of a queue or topic.
type Consumer struct {
	conn     *Conn
	id       openwire.ConsumerID
	from     openwire.Destination
	mode     AckMode
	prefetch int // 0 when pulling
	browser  bool
	handler  func(Delivery)
	changed  chan struct{} // wakes one Receive, which wakes the next if there is more

	// mu guards the fields below, and keeps acks in the order of their messages.
	mu            sync.Mutex
	waiting       []*openwire.MessageDispatch // prefetched, oldest first
	unacked       []receipt                   // handed to the caller, oldest first
	handedOver    uint64                      // how many ever were
	reported      uint64                      // the broker knows of those up to this number
	lastDelivered int64                       // the newest one's BrokerSequenceID
	ack           openwire.MessageAck         // reused
	err           error
}

// Consume starts a consumer. The context bounds only the starting.
func (c *Conn) Consume(ctx context.Context, from openwire.Destination, options ConsumerOptions) (*Consumer, error) {
	return c.consume(ctx, from, options, false)
}

func (c *Conn) consume(ctx context.Context, from openwire.Destination, o ConsumerOptions, browser bool) (*Consumer, error) {
	if err := cmp.Or(from.Validate(), o.validate()); err != nil {
		return nil, fmt.Errorf("consume: %w", err)
	}
	consumer := &Consumer{
		conn:          c,
		id:            openwire.ConsumerID{ConnectionID: c.id, SessionID: session, Value: c.lastID.Add(1)},
		from:          from,
		mode:          o.Ack,
		browser:       browser,
		handler:       o.Handler,
		changed:       make(chan struct{}, 1),
		lastDelivered: -1,
	}
	if !o.Pull {
		consumer.prefetch = cmp.Or(o.Prefetch, defaultPrefetch)
	}
	c.consumers.Store(consumer.id.Value, consumer) // messages may overtake the response
	err := c.call(ctx, &openwire.ConsumerInfo{
		ConsumerID: consumer.id, Destination: from, Browser: browser, Selector: o.Selector,
		PrefetchSize: int32(consumer.prefetch), DispatchAsync: true, ClientID: c.clientID,
		SubscriptionName: o.Durable, NoLocal: o.NoLocal, Exclusive: o.Exclusive,
		Retroactive: o.Retroactive, Priority: o.Priority,
	})
	if err != nil {
		if remove := consumer.end(err); remove != nil && ctx.Err() != nil {
			_ = c.post(remove) // the broker may have started it all the same
		}
		return nil, err
	}
	return consumer, nil
}

func (o ConsumerOptions) validate() error {
	switch {
	case o.Prefetch < 0 || o.Prefetch > math.MaxInt32:
		return fmt.Errorf("a Prefetch of %d is out of range", o.Prefetch)
	case o.Pull && (o.Handler != nil || o.Prefetch != 0):
		return errors.New("a consumer with Pull cannot have a Handler or a Prefetch")
	case o.Ack > IndividualAck:
		return fmt.Errorf("there is no ack mode %d", o.Ack)
	}
	return nil
}

// Browse lists the messages on a queue that match selector, which may be empty, without
// consuming them. An error is the last thing it yields.
func (c *Conn) Browse(ctx context.Context, queue openwire.Destination, selector string) iter.Seq2[*openwire.Message, error] {
	return func(yield func(*openwire.Message, error) bool) {
		browser, err := c.consume(ctx, queue, ConsumerOptions{Selector: selector, Prefetch: browserPrefetch}, true)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() {
			if remove := browser.end(ErrClosed); remove != nil {
				_ = c.post(remove) // fails only if the connection has ended, and the browser with it
			}
		}()
		for {
			d, err := browser.Receive(ctx)
			if errors.Is(err, errEndOfBrowse) || !yield(d.Message, err) || err != nil {
				return
			}
		}
	}
}

// Unsubscribe deletes a durable subscription of this ClientID, which must have no consumer.
func (c *Conn) Unsubscribe(ctx context.Context, name string) error {
	return c.call(ctx, &openwire.RemoveSubscriptionInfo{ConnectionID: c.id, ClientID: c.clientID, SubscriptionName: name})
}

// ID returns the consumer's id, as advisories show it.
func (c *Consumer) ID() openwire.ConsumerID { return c.id }

// Receive waits for the next message.
func (c *Consumer) Receive(ctx context.Context) (Delivery, error) {
	if c.handler != nil {
		return Delivery{}, errors.New("receive: the consumer's messages go to its Handler")
	}
	for ctx.Err() == nil {
		if d, err := c.next(); d.Message != nil || err != nil {
			return d, err
		}
		if err := c.pull(ctx); err != nil {
			return Delivery{}, err
		}
		select {
		case <-c.changed:
		case <-c.conn.done:
			return Delivery{}, c.conn.Err()
		case <-ctx.Done():
		}
	}
	c.signal() // this call may have taken a wake-up that another needs
	return Delivery{}, ctx.Err()
}

// next hands over the oldest prefetched message, if there is one.
func (c *Consumer) next() (Delivery, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		c.signal()
		return Delivery{}, c.err
	}
	// What was prefetched over a lost connection is already on its way to someone else.
	if err := cmp.Or(c.conn.Err(), c.reportLocked()); err != nil {
		return Delivery{}, err
	}
	if len(c.waiting) == 0 {
		select {
		case <-c.changed: // stale, and would cause a second pull
		default:
		}
		return Delivery{}, nil
	}
	dispatch := c.waiting[0]
	c.waiting[0], c.waiting = nil, c.waiting[1:]
	if len(c.waiting) > 0 || c.prefetch == 0 { // pulls do not add up, so the next receiver asks again
		c.signal()
	}
	if dispatch.Message == nil {
		return Delivery{}, errEndOfBrowse
	}
	d := c.handOverLocked(dispatch)
	if c.mode == AutoAck {
		if err := c.sendAckLocked(openwire.AckStandard, d.receipt, d.id, 1); err != nil {
			return Delivery{}, err
		}
	}
	return d, nil
}

// pull asks for one message, for no longer than the caller will wait.
func (c *Consumer) pull(ctx context.Context) error {
	if c.prefetch > 0 {
		return nil
	}
	pull := &openwire.MessagePull{ConsumerID: c.id, Destination: c.from}
	if deadline, ok := ctx.Deadline(); ok {
		pull.Timeout = max(0, time.Until(deadline).Milliseconds()) + 1
	}
	return c.conn.post(pull)
}

// dispatch takes a message from the connection's reader.
func (c *Consumer) dispatch(dispatch *openwire.MessageDispatch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.err != nil:
	case dispatch.Message == nil && !c.browser: // a pull ran out; whoever still waits repeats it
		c.signal()
	case c.handler == nil:
		c.waiting = append(c.waiting, dispatch)
		c.signal()
	default:
		d := c.handOverLocked(dispatch)
		c.mu.Unlock()
		c.handler(d)
		c.mu.Lock()
		// These fail only once the consumer or the connection has ended.
		if c.mode == AutoAck {
			_ = c.sendAckLocked(openwire.AckStandard, d.receipt, d.id, 1)
		} else {
			_ = c.reportLocked()
		}
	}
}

func (c *Consumer) signal() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Close ends the consumer. The broker takes back the messages not acknowledged.
func (c *Consumer) Close(ctx context.Context) error {
	remove := c.end(ErrClosed)
	if remove == nil {
		return nil
	}
	err := c.conn.call(ctx, remove)
	if err != nil && !remove.ResponseRequired { // the context ended before it could be sent
		_ = c.conn.post(remove)
	}
	return err
}

// end stops the consumer, and returns the command that tells the broker, or nil if it had ended.
func (c *Consumer) end(reason error) *openwire.RemoveInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return nil
	}
	if n := len(c.unacked); n > 0 { // Classic counts no redeliveries if given one that it no longer holds
		c.lastDelivered = c.unacked[n-1].id.BrokerSequenceID
	}
	c.err, c.waiting, c.unacked = reason, nil, nil
	c.conn.consumers.Delete(c.id.Value)
	c.signal()
	return &openwire.RemoveInfo{ObjectID: c.id, LastDeliveredSequenceID: c.lastDelivered}
}
