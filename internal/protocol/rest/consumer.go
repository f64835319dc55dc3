package rest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

// nominalPrefetch only scales a topic's pending limit. It is that of Classic's REST consumer there.
const nominalPrefetch = math.MaxInt16

// A consumer is one connection with one consumer. It has credit only during a request, so it holds no message between two.
type consumer struct {
	conn     *frontend.Local
	consumer *broker.Consumer // nil until the first request
	selector string
	count    uint32 // the consumer's delivery count, as far as the outbox has been read
}

// subscribe opens the consumer, or replaces it if it has another selector.
func (c *consumer) subscribe(to openwire.Destination, selector string) error {
	if c.consumer != nil && c.selector == selector {
		return nil
	}
	return c.conn.Do(func(conn *broker.Connection, _ *broker.Deferred) error {
		old := c.consumer
		id := openwire.ConsumerID{ConnectionID: c.conn.ID(), SessionID: 1, Value: 1}
		if old != nil {
			id.Value += old.Info().ConsumerID.Value
		}
		info := &openwire.ConsumerInfo{ConsumerID: id, Destination: to, Selector: selector, DispatchAsync: true, PrefetchSize: nominalPrefetch}
		opened, err := conn.AddConsumerWith(info, broker.ConsumerOptions{ByCredit: true})
		if err != nil {
			return err
		}
		c.consumer, c.selector, c.count = opened, selector, 0
		if old == nil {
			return nil
		}
		return conn.RemoveConsumer(old.Info().ConsumerID, broker.NoneDelivered)
	})
}

// pull waits for one delivery. It returns none, and no error, if there is no message within the time-out.
func (c *consumer) pull(ctx context.Context, timeout time.Duration) (delivery *broker.Outgoing, err error) {
	limit := c.count + 1
	if err := c.grant(limit, false); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if item, err := c.next(waiting); err == nil {
		return &item, nil
	}
	// A drain also waits for a message that is being read from disk, and always ends with a NoMessage.
	if err := c.grant(limit, true); err != nil {
		return nil, err
	}
	for {
		item, err := c.next(ctx)
		switch {
		case err != nil && delivery != nil:
			return nil, errors.Join(err, c.settle(broker.Settlement{Tag: delivery.Tag, Outcome: broker.Released}))
		case err != nil:
			return nil, err
		case item.Kind == broker.NoMessage:
			return delivery, nil
		}
		delivery = &item
	}
}

// next waits for the consumer's next Delivery or NoMessage.
func (c *consumer) next(ctx context.Context) (broker.Outgoing, error) {
	for {
		item, err := c.conn.Next(ctx)
		if err != nil {
			return item, err
		}
		if answers := c.note(item); answers {
			return item, nil
		}
	}
}

// note keeps the delivery count, and reports whether an item answers the consumer's credit.
func (c *consumer) note(item broker.Outgoing) (answers bool) {
	switch {
	case item.Consumer != c.consumer:
	case item.Kind == broker.Delivery:
		c.count++
		return true
	case item.Kind == broker.NoMessage:
		c.count += uint32(item.Amount)
		return true
	case item.Kind == broker.ConsumerClosed:
		c.conn.Abort(fmt.Errorf("%w: the consumer was closed as too slow; ask again for a new one", broker.ErrUnavailable))
	}
	return false
}

// withdraw ends a pull whose caller has gone, and returns what it has been given meanwhile.
func (c *consumer) withdraw() error {
	err := c.grant(c.count, false)
	for item, found := c.conn.Poll(); found; item, found = c.conn.Poll() {
		if answers := c.note(item); answers && item.Kind == broker.Delivery {
			err = errors.Join(err, c.settle(broker.Settlement{Tag: item.Tag, Outcome: broker.Released}))
		}
	}
	return err
}

func (c *consumer) grant(limit uint32, drain bool) error {
	return c.conn.Do(func(*broker.Connection, *broker.Deferred) error { return c.consumer.GrantUpTo(limit, drain) })
}

func (c *consumer) settle(s broker.Settlement) error {
	return c.conn.Do(func(_ *broker.Connection, work *broker.Deferred) error { return c.consumer.Settle(work, s) })
}
