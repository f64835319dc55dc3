package rest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

// A consumer is one connection with one consumer. It has no prefetch, so it holds no message between requests.
type consumer struct {
	conn     *frontend.Local
	consumer *broker.Consumer // nil until the first request
	selector string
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
		opened, err := conn.AddConsumer(&openwire.ConsumerInfo{ConsumerID: id, Destination: to, Selector: selector, DispatchAsync: true}, nil)
		if err != nil {
			return err
		}
		c.consumer, c.selector = opened, selector
		if old == nil {
			return nil
		}
		return conn.RemoveConsumer(old.Info().ConsumerID, broker.NoneDelivered)
	})
}

// pull waits for one delivery. It returns none, and no error, if there is no message within the time-out.
func (c *consumer) pull(ctx context.Context, timeout time.Duration) (delivery *broker.Outgoing, err error) {
	request := &openwire.MessagePull{ConsumerID: c.consumer.Info().ConsumerID, Timeout: timeout.Milliseconds()}
	if request.Timeout == 0 {
		request.Timeout = -1 // zero would wait for ever
	}
	if err := c.conn.Do(func(conn *broker.Connection, _ *broker.Deferred) error { return conn.Pull(request) }); err != nil {
		return nil, err
	}
	for {
		item, err := c.conn.Next(ctx)
		switch {
		case err != nil:
			return nil, err
		case item.Consumer != c.consumer:
		case item.Kind == broker.Delivery:
			return &item, nil
		case item.Kind == broker.NoMessage:
			return nil, nil
		case item.Kind == broker.ConsumerClosed:
			c.conn.Abort(fmt.Errorf("%w: the consumer was closed as too slow; ask again for a new one", broker.ErrUnavailable))
		}
	}
}

// withdraw ends a pull whose caller has gone, and returns what it has been given meanwhile.
func (c *consumer) withdraw() error {
	err := c.conn.Do(func(*broker.Connection, *broker.Deferred) error { return c.consumer.Grant(0, false) })
	for item, found := c.conn.Poll(); found; item, found = c.conn.Poll() {
		if item.Kind == broker.Delivery {
			err = errors.Join(err, c.settle(broker.Settlement{Tag: item.Tag, Outcome: broker.Released}))
		}
	}
	return err
}

func (c *consumer) settle(s broker.Settlement) error {
	return c.conn.Do(func(_ *broker.Connection, work *broker.Deferred) error { return c.consumer.Settle(work, s) })
}
