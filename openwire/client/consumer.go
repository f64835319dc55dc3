package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire"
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
	// returns. A connection calls one at a time. Unless it reconnects, it reads nothing meanwhile,
	// so a Handler may acknowledge but must not wait for the broker, as Send, Commit and Close do.
	Handler func(Delivery)
}

// A Consumer receives the messages of a queue or topic.
type Consumer struct {
	conn    *Conn
	info    openwire.ConsumerInfo // PrefetchSize is 0 when pulling
	mode    AckMode
	handler func(Delivery)
	changed chan struct{} // wakes one Receive, which wakes the next if there is more
	started atomic.Bool   // Consume has returned it

	// mu guards the fields below, and keeps acks in the order of their messages.
	mu            sync.Mutex
	link          *link                       // over which it has subscribed
	waiting       []*openwire.MessageDispatch // prefetched, oldest first
	unacked       []receipt                   // handed to the caller, oldest first
	stale         []receipt                   // with ClientAck, those that earlier links left unacknowledged
	reordered     bool                        // unacked is not in the broker's order, so an ack names no range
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
		conn: c, mode: o.Ack, handler: o.Handler, changed: make(chan struct{}, 1),
		info: openwire.ConsumerInfo{
			ConsumerID:  openwire.ConsumerID{ConnectionID: c.id, SessionID: session, Value: c.lastID.Add(1)},
			Destination: from, Browser: browser, Selector: o.Selector,
			PrefetchSize: int32(c.settings.prefetch(from, o)), DispatchAsync: true, ClientID: c.settings.ClientID,
			SubscriptionName: o.Durable, NoLocal: o.NoLocal, Priority: o.Priority,
			Exclusive:   o.Exclusive || c.settings.exclusive && !browser,
			Retroactive: o.Retroactive || c.settings.retroactive,
		},
	}
	c.consumers.Store(consumer.ID().Value, consumer) // messages may overtake the response
	err := c.repeat(ctx, func(l *link) error {
		r, err := consumer.subscribe(l)
		if r != nil {
			_, err = l.await(ctx, r)
		}
		return err
	})
	if _, refused := errors.AsType[*openwire.Throwable](err); refused {
		consumer.end(err)
	} else if err != nil {
		consumer.abandon(err) // the broker may have started it all the same
	}
	if err != nil {
		return nil, err
	}
	consumer.started.Store(true)
	return consumer, nil
}

func (s *settings) prefetch(from openwire.Destination, o ConsumerOptions) int {
	prefetch := s.queuePrefetch
	switch {
	case o.Pull || o.Prefetch > 0:
		return o.Prefetch
	case o.Durable != "":
		prefetch = s.durablePrefetch
	case from.IsTopic():
		prefetch = s.topicPrefetch
	}
	if o.Handler != nil {
		return max(prefetch, 1) // it never asks
	}
	return prefetch
}

// subscribe moves the consumer to l, and returns the broker's reply. That is nil
// after an error, and if a failover has moved it already.
func (c *Consumer) subscribe(l *link) (reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || c.link != nil && c.link.number >= l.number {
		return nil, cmp.Or(c.err, l.failure())
	}
	if c.mode == ClientAck {
		c.stale = append(c.stale, slices.DeleteFunc(c.unacked, func(r receipt) bool { return r.tx != nil })...)
	}
	// The broker has taken back all that it sent over the last link.
	c.link, c.waiting, c.unacked, c.reordered, c.lastDelivered = l, nil, nil, false, -1
	info, r := c.info, newReply()
	if err := l.postFor(&info, r.take); err != nil {
		return nil, err
	}
	c.signal() // a Receive that pulls must ask again
	return r, nil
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
		browser, err := c.consume(ctx, queue, ConsumerOptions{Selector: selector, Prefetch: max(c.settings.browserPrefetch, 1)}, true)
		if err != nil {
			yield(nil, err)
			return
		}
		defer browser.abandon(ErrClosed)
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
	return c.call(ctx, &openwire.RemoveSubscriptionInfo{ConnectionID: c.id, ClientID: c.settings.ClientID, SubscriptionName: name})
}

// ID returns the consumer's id, as advisories show it.
func (c *Consumer) ID() openwire.ConsumerID { return c.info.ConsumerID }

// Receive waits for the next message.
func (c *Consumer) Receive(ctx context.Context) (Delivery, error) {
	if c.handler != nil {
		return Delivery{}, errors.New("receive: the consumer's messages go to its Handler")
	}
	ended := c.conn.Done()
	if c.info.Browser {
		ended = c.link.done // a browser stays on its link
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
		case <-ended: // next says why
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
	err := cmp.Or(c.conn.Err(), c.reportLocked())
	if err == nil && c.info.Browser {
		err = c.link.failure() // another browse would begin again
	}
	if err != nil {
		return Delivery{}, err
	}
	dispatch := c.takeLocked()
	if dispatch == nil {
		select {
		case <-c.changed: // stale, and would cause a second pull
		default:
		}
		return Delivery{}, nil
	}
	if len(c.waiting) > 0 || c.info.PrefetchSize == 0 { // pulls do not add up, so the next receiver asks again
		c.signal()
	}
	if dispatch.Message == nil {
		return Delivery{}, errEndOfBrowse
	}
	d := c.handOverLocked(dispatch)
	if c.mode == AutoAck {
		if err := c.autoAckLocked(d.receipt); err != nil {
			return Delivery{}, err
		}
	}
	return d, nil
}

// takeLocked removes the oldest prefetched message that the caller is to see, or returns nil.
func (c *Consumer) takeLocked() *openwire.MessageDispatch {
	// What was prefetched over a lost link is already on its way to someone else.
	for len(c.waiting) > 0 && c.link.failure() == nil {
		dispatch := c.waiting[0]
		c.waiting[0], c.waiting = nil, c.waiting[1:]
		repeated := c.ackIfConsumedLocked(dispatch)
		if !repeated {
			return dispatch
		}
	}
	return nil
}

// pull asks for one message, for no longer than the caller will wait.
func (c *Consumer) pull(ctx context.Context) error {
	if c.info.PrefetchSize > 0 {
		return nil
	}
	pull := &openwire.MessagePull{ConsumerID: c.ID(), Destination: c.info.Destination}
	if deadline, ok := ctx.Deadline(); ok {
		pull.Timeout = max(0, time.Until(deadline).Milliseconds()) + 1
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return unlessInterrupted(c.link.post(pull))
}

// dispatch takes a message from the reader of l.
func (c *Consumer) dispatch(l *link, dispatch *openwire.MessageDispatch) {
	direct := c.handler != nil && c.conn.failover == nil
	if direct {
		c.conn.callbacks.running.Lock()
		defer c.conn.callbacks.running.Unlock()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.err != nil || l != c.link:
	case dispatch.Message == nil && !c.info.Browser: // a pull ran out; whoever still waits repeats it
		c.signal()
	case direct:
		c.handleLocked(dispatch)
	default:
		c.addLocked(dispatch)
	}
}

// addLocked leaves a message for Receive, or for the Handler on another goroutine.
func (c *Consumer) addLocked(dispatch *openwire.MessageDispatch) {
	c.waiting = append(c.waiting, dispatch)
	if c.handler == nil {
		c.signal()
		return
	}
	c.conn.callbacks.later(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if next := c.takeLocked(); next != nil {
			c.handleLocked(next)
		}
	})
}

// handleLocked unlocks while the Handler runs.
func (c *Consumer) handleLocked(dispatch *openwire.MessageDispatch) {
	d := c.handOverLocked(dispatch)
	c.mu.Unlock()
	c.handler(d)
	c.mu.Lock()
	// These fail only once the consumer or the connection has ended.
	if c.mode == AutoAck {
		_ = c.autoAckLocked(d.receipt)
	} else {
		_ = c.reportLocked()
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
	l, remove := c.end(ErrClosed)
	if l == nil {
		return nil
	}
	err := l.call(ctx, remove)
	if err != nil && !remove.ResponseRequired { // the context ended before it could be sent
		_ = l.post(remove)
	}
	return unlessInterrupted(err)
}

// abandon is Close without the wait.
func (c *Consumer) abandon(reason error) {
	if l, remove := c.end(reason); l != nil {
		_ = l.post(remove) // fails only if the link has ended, and the broker's consumer with it
	}
}

// end stops the consumer, and returns the command that tells the broker, with its link.
// They are nil if it had ended, or never reached a broker.
func (c *Consumer) end(reason error) (*link, *openwire.RemoveInfo) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return nil, nil
	}
	if n := len(c.unacked); n > 0 { // Classic counts no redeliveries if given one that it no longer holds
		c.lastDelivered = c.unacked[n-1].id.BrokerSequenceID
	}
	if c.reordered {
		c.lastDelivered = c.latestSeenLocked()
	}
	for _, dispatch := range c.waiting {
		c.ackIfConsumedLocked(dispatch)
	}
	c.err, c.waiting, c.unacked, c.stale = reason, nil, nil, nil
	c.conn.consumers.Delete(c.ID().Value)
	c.signal()
	return c.link, &openwire.RemoveInfo{ObjectID: c.ID(), LastDeliveredSequenceID: c.lastDelivered}
}
