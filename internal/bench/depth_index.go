package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	// indexLimit bounds the first lookup, which reads the whole queue.
	indexLimit = 10 * time.Minute
	// firstLookupEach is the target of that lookup, in seconds for each message.
	firstLookupEach = 780e-9
)

// An orderSearch is a selector that finds an order, and few others.
type orderSearch struct {
	name     string
	selector func(order *openwire.Message, id any) string
}

var orderSearches = []orderSearch{
	{"IN", func(_ *openwire.Message, id any) string { return fmt.Sprintf("orderId IN ('a', '%s', 'z')", id) }},
	{"LIKE", func(_ *openwire.Message, id any) string { return fmt.Sprintf("orderId LIKE '%s%%'", id) }},
	{"BETWEEN, which reads one millisecond's sends", func(order *openwire.Message, id any) string {
		return fmt.Sprintf("JMSTimestamp BETWEEN %d AND %[1]d AND orderId + '' = '%s'", order.Timestamp, id)
	}},
}

// withConn calls use with a new connection, and bounds the time that it may take.
func (q *deepQueue) withConn(ctx context.Context, use func(context.Context, *client.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, indexLimit)
	defer cancel()
	all, err := connect(ctx, q.cluster.nodes[0].address, 1)
	if err != nil {
		return err
	}
	defer all.close()
	return use(ctx, all[0])
}

// findOne browses for the one message that a selector matches.
func findOne(ctx context.Context, c *client.Conn, selector string) (found *openwire.Message, err error) {
	count := 0
	for m, err := range c.Browse(ctx, orders, selector) {
		if err != nil {
			return nil, fmt.Errorf("browse for %s: %w", selector, err)
		}
		found = m
		count++
	}
	if count != 1 {
		return nil, fmt.Errorf("%s found %d messages, not one", selector, count)
	}
	return found, nil
}

func orderNumbered(n int) string { return fmt.Sprintf("orderId = 'order-%d'", n) }

// firstLookup looks for the last message, and returns what that cost the broker.
func (q *deepQueue) firstLookup(ctx context.Context, what string, limit float64) (*usageMeter, error) {
	var took time.Duration
	g, err := q.cluster.measureUsage(func() error {
		return q.withConn(ctx, func(ctx context.Context, c *client.Conn) error {
			began := time.Now()
			_, err := findOne(ctx, c, orderNumbered(q.depth-1))
			took = time.Since(began)
			return err
		})
	})
	if err == nil {
		q.list.atMost(q.label(what), took.Seconds(), limit, seconds)
		q.list.note(q.label("the CPU of that lookup"), seconds(g.cpuEach(1)))
	}
	return g, err
}

// search times the other kinds of selector that use an index.
func (q *deepQueue) search(ctx context.Context) error {
	return q.withConn(ctx, func(ctx context.Context, c *client.Conn) error {
		for _, s := range orderSearches {
			var times []float64
			for range 200 {
				// In the later half, no id is the start of another.
				order, err := findOne(ctx, c, orderNumbered(q.depth-1-rand.IntN(q.depth/2)))
				if err != nil {
					return err
				}
				id, _ := order.Property("orderId")
				began := time.Now()
				if _, err := findOne(ctx, c, s.selector(order, id)); err != nil {
					return err
				}
				times = append(times, time.Since(began).Seconds())
			}
			q.list.note(q.label("indexed lookup with "+s.name+", p50"), seconds(median(times)))
		}
		return nil
	})
}

// storeIndex names the property in the settings, lets the broker store its index, and searches right after a crash.
func (q *deepQueue) storeIndex(ctx context.Context) error {
	n := &q.cluster.nodes[0]
	n.settings = fmt.Sprintf("destinations: [{queue: %q, index: {properties: [orderId]}}]\n", orders.Name)
	defer func() { n.settings = "" }()
	if err := q.cluster.killAndRestart(ctx); err != nil {
		return err
	}
	findLast := func(ctx context.Context, c *client.Conn) error {
		_, err := findOne(ctx, c, orderNumbered(q.depth-1))
		return err
	}
	if err := q.withConn(ctx, findLast); err != nil {
		return err
	}
	q.cluster.awaitIdle(ctx)
	if err := q.cluster.killAndRestart(ctx); err != nil {
		return err
	}
	if err := q.withConn(ctx, findLast); err != nil {
		return err
	}
	took := time.Since(q.cluster.processes[0].launched)
	used, err := q.cluster.usage()
	q.list.atMost(q.label("launch after SIGKILL to the end of a lookup by a stored index"), took.Seconds(), 1, seconds)
	q.list.note(q.label("the CPU of that launch and lookup"), seconds(used.cpu.Seconds()))
	return err
}
