package soak

import (
	"context"
	"errors"
	"time"
)

// reject gives up on each of a flow's messages, which the broker retries once and then dead-letters.
func (t *traffic) reject(ctx context.Context, c *wireConn, f *flow) error {
	if err := c.subscribe(ctx, f.destination(), ""); err != nil {
		return err
	}
	return whileStaying(ctx, func(staying context.Context) error {
		d, err := c.consumer.Receive(staying)
		if err != nil {
			return err
		}
		return d.Poison("rejected by the soak")
	})
}

// hoard takes a flow's messages and acknowledges none, until the broker closes it as slow.
func (t *traffic) hoard(ctx context.Context, c *wireConn, f *flow) error {
	outages := t.outages.Load()
	if err := c.subscribe(ctx, f.destination(), ""); err != nil {
		return err
	}
	select {
	case <-c.Done():
		if t.outages.Load() == outages {
			t.note(slowClosed)
		}
		return nil
	case <-ctx.Done():
		return errors.New("the broker did not close a consumer that acknowledges nothing")
	}
}

// stall subscribes to a topic and acknowledges nothing. The broker must evict what
// piles up for it, and no message of the durable subscribers beside it.
func (t *traffic) stall(ctx context.Context, f *flow) error {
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
