package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	// maxBuffered bounds the bytes of bodies that a reader holds in memory.
	maxBuffered = 64 << 20
	// openingPrefetch is more than a reader ever holds later. Classic puts what a
	// consumer gives back behind what an earlier one did, so a reader must first
	// take all that the last one left, or its own death would upset the order.
	// Every prefetch is odd, as a policy replaces those that look like a default.
	openingPrefetch = 4*batchCount + 1
	// batchPause is the pause in dispatch after which a batch goes as it is.
	batchPause = 10 * time.Millisecond
)

var errNoDispatch = fmt.Errorf("nothing came from Classic in %v; is the queue paused, or waiting for more consumers?",
	answerTimeout)

func (b backlog) consumerInfo(prefetch int) openwire.ConsumerInfo {
	// With any other topic, selector or noLocal, Classic would replace the subscription.
	return openwire.ConsumerInfo{
		Destination: b.destination, PrefetchSize: int32(prefetch),
		ClientID: b.clientID, SubscriptionName: b.subscription, Selector: b.selector, NoLocal: b.noLocal,
	}
}

// holds reports whether a message is the backlog's own, and not that of a queue which its name matches.
func (b backlog) holds(d *openwire.MessageDispatch) bool {
	return b.isSubscription() || !b.destination.IsWildcard() || d.Destination == b.destination
}

// isMemoryFull sends a message to itself, which Classic holds back or refuses for want of
// memory. Policies cannot turn that off for a temporary topic.
func (c *Classic) isMemoryFull(ctx context.Context) (bool, error) {
	topic, err := c.main.TempTopic(ctx)
	if err != nil {
		return false, fmt.Errorf("make a temporary topic in Classic: %w", err)
	}
	defer c.main.DeleteDestination(ctx, topic) //nolint:errcheck // it ends with the connection anyway
	send := func() error {
		// A Classic that is merely slow still delivers it before collect returns.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		err := c.main.Send(ctx, topic, new(openwire.Message))
		if errors.Is(err, context.DeadlineExceeded) || isRefusal(err, "ResourceAllocationException") {
			return nil
		}
		return err
	}
	heard := false
	if err := c.main.collect(ctx, topic, send, func(*openwire.Message) { heard = true }); err != nil {
		return false, fmt.Errorf("send to a temporary topic in Classic: %w", err)
	}
	return !heard, nil
}

func (c *Classic) count(ctx context.Context, b backlog) (int64, error) {
	if !b.isSubscription() {
		return c.countQueue(ctx, b, unlimited)
	}
	l, err := c.connect(ctx, b.clientID)
	if err != nil {
		return 0, err
	}
	defer l.Close()
	var n int64
	id, err := l.listen(ctx, b.consumerInfo(unlimited), func(*openwire.MessageDispatch) { n++ })
	if err == nil {
		err = l.closeConsumer(ctx, id)
	}
	return n, err
}

// countQueue browses, and stops at a limit.
func (c *Classic) countQueue(ctx context.Context, b backlog, limit int) (int64, error) {
	info := b.consumerInfo(limit)
	info.Browser = true
	if b.destination.IsWildcard() {
		info.PrefetchSize = unlimited
	}
	var own, seen atomic.Int64
	ended := make(chan struct{})
	end := sync.OnceFunc(func() { close(ended) })
	id, err := c.main.listen(ctx, info, func(d *openwire.MessageDispatch) {
		seen.Add(1)
		if d.Message != nil && b.holds(d) {
			own.Add(1)
		}
		if d.Message == nil || own.Load() >= int64(limit) {
			end()
		}
	})
	if err != nil {
		return 0, err
	}
	for before := int64(0); ; before = seen.Load() {
		select {
		case <-ended:
			return own.Load(), c.main.closeConsumer(ctx, id)
		case <-c.main.Done():
			return 0, c.main.Err()
		case <-time.After(answerTimeout):
		}
		if seen.Load() == before {
			return 0, cmp.Or(c.main.closeConsumer(ctx, id), errNoDispatch)
		}
	}
}

// A consumer is a reader of one of Classic's backlogs.
type consumer struct {
	classic  *Classic
	backlog  backlog
	conn     *conn // a subscription has its own, for the client id
	id       openwire.ConsumerID
	prefetch int
	batch    []*openwire.MessageAck // for what next returned

	buffer spool // conn.mu guards it
}

func (c *Classic) open(ctx context.Context, b backlog) (reader, error) {
	r := &consumer{classic: c, backlog: b, conn: c.main, prefetch: openingPrefetch, buffer: spool{limit: maxBuffered}}
	if !b.isSubscription() {
		return r, nil
	}
	var err error
	if r.conn, err = c.connect(ctx, b.clientID); err != nil {
		return nil, err
	}
	return r, nil
}

func (c *consumer) receiveLocked(d *openwire.MessageDispatch) {
	if d.Message != nil {
		c.buffer.push(d)
	}
}

func (c *consumer) buffered() int {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	return len(c.buffer.items)
}

func (c *consumer) next(ctx context.Context) ([]*openwire.Message, error) {
	start := time.Now()
	for before, wait := 0, batchPause/2; ; time.Sleep(wait) {
		switch n := c.buffered(); {
		case n > 0 && (n == before || n >= min(c.prefetch, batchCount)):
			return c.take()
		case n > 0:
			before, wait = n, batchPause
		case time.Since(start) > answerTimeout:
			return nil, errNoDispatch
		default:
			if empty, err := c.ensureConsumer(ctx); empty || err != nil {
				return nil, err
			}
			wait = min(2*wait, time.Second)
		}
	}
}

// ensureConsumer is called when no message has come. It reports whether the backlog is empty,
// and otherwise opens a consumer if there is none. An empty queue never gets one, which
// spares a network of brokers the demand.
func (c *consumer) ensureConsumer(ctx context.Context) (empty bool, err error) {
	if !c.backlog.isSubscription() {
		if n, err := c.classic.countQueue(ctx, c.backlog, 1); n == 0 || err != nil {
			return c.buffered() == 0, err
		}
	}
	if c.id == (openwire.ConsumerID{}) {
		id, err := c.conn.listen(ctx, c.backlog.consumerInfo(c.prefetch), c.receiveLocked)
		if err != nil {
			return false, err
		}
		c.id = id
	}
	// Classic fills a subscriber's prefetch before it answers its opening or its commit.
	return c.backlog.isSubscription() && c.buffered() == 0, c.conn.Err()
}

func (c *consumer) take() ([]*openwire.Message, error) {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	var messages []*openwire.Message
	c.batch = nil
	for size := 0; len(c.buffer.items) > 0 && len(messages) < batchCount && size < batchBytes; {
		d, err := c.buffer.pop()
		if err != nil {
			return nil, err
		}
		if !c.backlog.holds(d) {
			return nil, fmt.Errorf("its name matches %s, which must be empty first", d.Destination)
		}
		m := d.Message
		size += m.Size()
		m.RedeliveryCounter = d.RedeliveryCounter
		if m.Destination != d.Destination {
			m.OriginalDestination, m.Destination = m.Destination, d.Destination
		}
		messages = append(messages, m)
		c.batch = append(c.batch, &openwire.MessageAck{
			AckType: openwire.AckIndividual, ConsumerID: c.id, Destination: d.Destination,
			FirstMessageID: m.MessageID, LastMessageID: m.MessageID, MessageCount: 1,
		})
	}
	return messages, nil
}

// release uses a transaction, as Classic answers a commit only once it is on disk.
func (c *consumer) release(ctx context.Context) error {
	if err := c.fitPrefetch(ctx); err != nil {
		return err
	}
	tx, err := c.conn.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // it has nothing to undo after a commit
	for _, ack := range c.batch {
		ack.TransactionID = tx.ID()
		if err := c.conn.Post(ctx, ack); err != nil {
			return err
		}
	}
	if err := c.conn.Flush(ctx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// fitPrefetch asks for two batches like the last, so large messages come few at a time.
func (c *consumer) fitPrefetch(ctx context.Context) error {
	prefetch := 2*min(len(c.batch), batchCount/2) + 1
	if prefetch == c.prefetch {
		return nil
	}
	// One thread serves a queue's consumers and then its browsers, so an answer shows that the opening is over.
	if c.prefetch == openingPrefetch && !c.backlog.isSubscription() {
		if _, err := c.classic.countQueue(ctx, c.backlog, 1); err != nil {
			return err
		}
	}
	c.prefetch = prefetch
	return c.conn.Post(ctx, &openwire.ConsumerControl{
		ConsumerID: c.id, Destination: c.batch[0].Destination, Prefetch: int32(prefetch),
	})
}

// close ignores errors: Classic takes everything back from a broken connection too.
func (c *consumer) close() {
	if c.id != (openwire.ConsumerID{}) {
		_ = c.conn.closeConsumer(context.Background(), c.id)
	}
	if c.conn != c.classic.main {
		_ = c.conn.Close()
	}
	c.buffer.close()
}
