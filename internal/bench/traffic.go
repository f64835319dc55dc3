package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	bodySize = 1024
	// stallLimit is how long a broker may deliver nothing before it counts as stuck.
	stallLimit = 30 * time.Second
)

// connections are closed together.
type connections []*client.Conn

func connect(ctx context.Context, address string, count int) (connections, error) {
	var all connections
	for len(all) < count {
		c, err := client.Dial(ctx, address, client.Options{})
		if err != nil {
			all.close()
			return nil, fmt.Errorf("connection %d of %d: %w", len(all)+1, count, err)
		}
		all = append(all, c)
	}
	return all, nil
}

func (all connections) close() {
	var closing sync.WaitGroup
	for _, c := range all {
		closing.Go(func() { _ = c.Close() }) // the figures are taken by now
	}
	closing.Wait()
}

// gatherCrowd opens the idle consumers of churn-crowded: on 100 queues and one connection.
func gatherCrowd(ctx context.Context, address string, count int) (connections, error) {
	const queues = 100
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	crowd, err := connect(ctx, address, 1)
	if err != nil {
		return nil, err
	}
	errs := make([]error, queues)
	var opening sync.WaitGroup
	for q := range queues { // side by side, since one at a time is mostly waiting
		opening.Go(func() {
			for i := q; i < count && errs[q] == nil; i += queues {
				_, errs[q] = crowd[0].Consume(ctx, openwire.Queue(fmt.Sprintf("bench.idle.%d", q)), client.ConsumerOptions{})
			}
		})
	}
	opening.Wait()
	return crowd, cmp.Or(errs...)
}

func transientMessage() *openwire.Message {
	m := client.NewBytes(make([]byte, bodySize))
	m.Persistent = false
	return m
}

// A deliveryCount counts deliveries.
type deliveryCount struct{ atomic.Int64 }

func (d *deliveryCount) count(client.Delivery) { d.Add(1) }

// await waits for want deliveries in all, for as long as they keep coming.
func (d *deliveryCount) await(ctx context.Context, want int64) error {
	last := int64(-1)
	moved := time.Now()
	for ; ctx.Err() == nil; sleep(ctx, time.Millisecond) {
		switch got := d.Load(); {
		case got >= want:
			return nil
		case got != last:
			last = got
			moved = time.Now()
		case time.Since(moved) > stallLimit:
			return fmt.Errorf("%d of %d deliveries came", got, want)
		}
	}
	return ctx.Err()
}

// awaitBridge returns once a message sent to one broker has reached a consumer on the other.
func awaitBridge(ctx context.Context, from, to string) error {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	sender, err1 := connect(ctx, from, 1)
	defer sender.close()
	receiver, err2 := connect(ctx, to, 1)
	defer receiver.close()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	var arrived deliveryCount
	queue := openwire.Queue("bench.bridge")
	_, err1 = receiver[0].Consume(ctx, queue, client.ConsumerOptions{Handler: arrived.count})
	err2 = sender[0].Send(ctx, queue, transientMessage())
	if err := errors.Join(err1, err2, arrived.await(ctx, 1)); err != nil {
		return fmt.Errorf("no message crossed the bridge: %w", err)
	}
	return nil
}
