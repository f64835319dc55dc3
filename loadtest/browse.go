package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	idleQueues = 100
	// A fill commits about this much at a time: every broker syncs once for a transaction.
	fillBatchBytes = 1 << 20
)

func startChurn(r *run) error {
	err := r.addBrowsers(func(c *client.Conn) error {
		_, err := r.browse(c, "key", "val")
		return err
	})
	if err != nil || r.Consumers == 0 {
		return err
	}
	idle, err := r.connect()
	for i := 0; err == nil && i < r.Consumers; i++ {
		queue := openwire.Queue("loadtest.idle." + strconv.Itoa(i%idleQueues))
		err = r.consume(idle, queue, func(client.Delivery) { r.faults.foreign.Add(1) })
	}
	return err
}

func startLookups(r *run) error {
	if !r.Filled {
		if err := r.requireEmpty(); err != nil {
			return err
		}
		if err := r.fill(); err != nil {
			return err
		}
	}
	return r.addBrowsers(func(c *client.Conn) error {
		found, err := r.browse(c, "orderId", orderID(rand.IntN(r.Depth)))
		if found == 0 {
			r.faults.missed.Add(1)
		} else {
			r.faults.duplicated.Add(found - 1)
		}
		return err
	})
}

// requireEmpty keeps what an earlier run left from being counted as the broker's duplicates.
func (r *run) requireEmpty() error {
	if r.Destination == "" {
		return nil
	}
	c, err := r.connect()
	if err != nil {
		return err
	}
	for _, err := range c.Browse(r.ctx, r.destination, "") {
		return cmp.Or(err, fmt.Errorf("%v holds messages already; name an empty queue, or say that it is filled", r.destination))
	}
	return nil
}

func orderID(n int) string { return "order-" + strconv.Itoa(n) }

// browse counts the messages whose property has value. Any other that it is shown is a fault.
func (r *run) browse(c *client.Conn, property, value string) (found int64, err error) {
	for m, err := range c.Browse(r.ctx, r.destination, property+"='"+value+"'") {
		if err != nil {
			return found, fmt.Errorf("browse %v: %w", r.destination, err)
		}
		if got, _ := m.Property(property); got == value {
			found++
		} else {
			r.faults.foreign.Add(1)
		}
	}
	return found, nil
}

func (r *run) addBrowsers(browse func(*client.Conn) error) error {
	for range r.Connections {
		c, err := r.connect()
		if err != nil {
			return err
		}
		meter := r.meters.take()
		r.workers = append(r.workers, worker{meter: meter, operate: func(from time.Duration) error {
			err := browse(c)
			meter.completed(r.now() - from)
			return err
		}})
	}
	return nil
}

// Fill sends Destination the Depth persistent messages that deep-browse searches, so that several
// runs with Filled can share them. Their orderId properties count up from "order-0".
func Fill(ctx context.Context, o Options) error {
	if o.Destination == "" {
		return errors.New("fill needs a destination")
	}
	o.Workload = "deep-browse"
	r, err := newRun(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()
	r.report(Progress{Phase: Preparing})
	return r.waitWhileMoving(Preparing, r.fill)
}

func (r *run) fill() error {
	c, err := r.connect()
	if err != nil {
		return err
	}
	m := client.NewBytes(randomBody(r.Size))
	batch := max(1, fillBatchBytes/max(r.Size, 1024))
	for first := 0; first < r.Depth; first += batch {
		if err := r.storeOrders(c, m, first, min(first+batch, r.Depth)); err != nil {
			return fmt.Errorf("fill %v: %w", r.destination, err)
		}
	}
	return nil
}

func (r *run) storeOrders(c *client.Conn, m *openwire.Message, first, end int) error {
	tx, err := c.Begin(r.ctx)
	if err != nil {
		return err
	}
	for n := first; n < end; n++ {
		if err := m.SetProperties(map[string]any{"orderId": orderID(n)}); err != nil {
			return err
		}
		if err := tx.Send(r.ctx, r.destination, m); err != nil {
			return err
		}
		r.prepared.Add(1)
	}
	return tx.Commit(r.ctx)
}
