package soak

import (
	"context"
	"errors"
	"time"
)

// reject gives up on each of a flow's messages, which the broker retries once and then dead-letters.
func (t *traffic) reject(ctx context.Context, c *openWireConn, f *flow) error {
	if err := c.subscribe(ctx, f.destination(), ""); err != nil {
		return err
	}
	return forRandomTime(ctx, func(limited context.Context) error {
		d, err := c.consumer.Receive(limited)
		if err != nil {
			return err
		}
		return d.Poison("rejected by the soak")
	})
}

// consumeWithoutAck takes a flow's messages and acknowledges none, until the broker closes it as slow.
func (t *traffic) consumeWithoutAck(ctx context.Context, c *openWireConn, f *flow) error {
	outages := t.outages.Load()
	if err := c.subscribe(ctx, f.destination(), ""); err != nil {
		return err
	}
	select {
	case <-c.Done():
		if t.outages.Load() == outages {
			t.countEvent(slowClosed)
		}
		return nil
	case <-ctx.Done():
		return errors.New("the broker did not close a consumer that acknowledges nothing")
	}
}

// subscribeWithoutAck subscribes to a topic and acknowledges nothing. The broker must evict what
// piles up for it, and no message of the durable subscribers beside it.
func (t *traffic) subscribeWithoutAck(ctx context.Context, f *flow) error {
	c, err := dialSTOMP(ctx, t.ports.STOMP, "")
	if err != nil {
		return err
	}
	defer c.Close()
	c.Post("SUBSCRIBE", "id", "1", "destination", stompName(f.destination()), "ack", "client", "activemq.prefetchSize", "10")
	select {
	case <-time.After(100 * time.Second): // long enough to pass the pending limit
	case <-c.Done():
	}
	return nil
}
