package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/loadtest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	unreadEvery = 32_000_000
	// diskSlack is what "near the live data" allows for the store's reusable log files.
	diskSlack = 256 << 20
)

var orders = openwire.Queue("bench.orders")

type depthCommand struct {
	Parts    []string      `default:"queue,disk" enum:"queue,disk" help:"What to measure."`
	Depths   []int         `default:"1000000,10000000" help:"Numbers of messages to queue."`
	Duration time.Duration `default:"3s" help:"The measured time of the lookups."`
	Flow     byteCount     `default:"10GB" help:"What flows past the unread messages."`
	Settle   time.Duration `default:"1m" help:"How long disk use may take to fall."`
}

func (dc *depthCommand) Validate() error {
	if slices.ContainsFunc(dc.Depths, func(depth int) bool { return depth < 10 }) {
		return errors.New("a depth must be 10 or more, since the drain is timed by tenths")
	}
	return nil
}

func (dc *depthCommand) Run(ctx context.Context, r *rig) error {
	return r.runParts(ctx, dc.Parts, map[string]part{"queue": dc.queues, "disk": dc.disk}, "depth.md")
}

func (dc *depthCommand) queues(ctx context.Context, r *rig, l *checklist) error {
	for _, depth := range dc.Depths {
		err := r.withAmqd(ctx, func(c *cluster) error {
			q := &deepQueue{cluster: c, list: l, depth: depth, lookupTime: dc.Duration}
			for _, step := range []func(context.Context) error{q.fill, q.restart, q.lookUp, q.search, q.storeIndex, q.drain} {
				if err := step(ctx); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%d queued: %w", depth, err)
		}
	}
	return nil
}

// A deepQueue is one queue's life: filled, restarted, searched and drained.
type deepQueue struct {
	cluster    *cluster
	list       *checklist
	depth      int
	lookupTime time.Duration
}

func (q *deepQueue) label(what string) string {
	return humanize.Comma(int64(q.depth)) + " queued: " + what
}

func (q *deepQueue) checkPeak(while string, bytes float64) {
	limit := 200 << 20
	if q.depth > 1_000_000 {
		limit = 300 << 20
	}
	q.list.atMost(q.label("peak memory "+while), bytes, float64(limit), size)
}

func fill(ctx context.Context, c *cluster, count int) error {
	return loadtest.Fill(ctx, loadtest.Options{Brokers: c.addresses(), Destination: orders.Name, Depth: count, Size: bodySize})
}

func (q *deepQueue) fill(ctx context.Context) error {
	began := time.Now()
	g, err := q.cluster.measureUsage(func() error { return fill(ctx, q.cluster, q.depth) })
	if err == nil {
		q.list.note(q.label("filled, in transactions, at"), rate.format(float64(q.depth)/time.Since(began).Seconds()))
		q.checkPeak("while filling", g.after.peak)
	}
	return err
}

func (q *deepQueue) restart(ctx context.Context) error {
	if err := q.cluster.killAndRestart(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	all, err := connect(ctx, q.cluster.nodes[0].address, 1)
	if err != nil {
		return err
	}
	defer all.close() // which hands the message back
	consumer, err := all[0].Consume(ctx, orders, client.ConsumerOptions{Ack: client.ClientAck, Prefetch: 1})
	if err != nil {
		return err
	}
	if _, err := consumer.Receive(ctx); err != nil {
		return fmt.Errorf("first message after the restart: %w", err)
	}
	q.list.atMost(q.label("launch after SIGKILL to first delivery"), time.Since(q.cluster.processes[0].launched).Seconds(), 1, seconds)
	return nil
}

func (q *deepQueue) lookUp(ctx context.Context) error {
	g, err := q.firstLookup(ctx, "first lookup, which builds the index", max(firstLookupEach*float64(q.depth), 1))
	if err != nil {
		return err
	}
	f, err := measureFaultless(ctx, q.cluster, loadtest.Options{
		Workload: deepBrowse, Destination: orders.Name, Depth: q.depth, Filled: true,
		WarmUp: settleTime, Duration: q.lookupTime, Timeout: indexLimit,
	})
	if err != nil {
		return err
	}
	q.list.atMost(q.label("indexed lookup, p50"), f[p50], 0.002, seconds)
	q.list.atMost(q.label("indexed lookup, p99"), f[p99], 0.002, seconds)
	q.list.note(q.label("peak memory with the index"), size(max(g.after.peak, f[peak])))
	return nil
}

func (q *deepQueue) drain(ctx context.Context) error {
	// Without the index, as a queue that nobody searches would be.
	if err := q.cluster.killAndRestart(ctx); err != nil {
		return err
	}
	var rates []float64
	g, err := q.cluster.measureUsage(func() (err error) {
		rates, err = drain(ctx, q.cluster, q.depth)
		return err
	})
	if err != nil {
		return err
	}
	var tenths []string
	for _, r := range rates {
		tenths = append(tenths, number(r/1000))
	}
	q.list.check(q.label("drain by tenth, thousands a second"), strings.Join(tenths, " "),
		"none under half the median", slices.Min(rates) >= median(rates)/2)
	q.checkPeak("while draining", g.after.peak)
	return nil
}

// drain consumes what fill stored, checks its order, and returns the rate of each tenth.
func drain(ctx context.Context, c *cluster, count int) (rates []float64, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	all, err := connect(ctx, c.nodes[0].address, 1)
	if err != nil {
		return nil, err
	}
	defer all.close()
	var got deliveryCount
	tenth := count / 10
	since := time.Now()
	_, err = all[0].Consume(ctx, orders, client.ConsumerOptions{Handler: func(d client.Delivery) {
		n := int(got.Load())
		if id, _ := d.Property("orderId"); id != "order-"+strconv.Itoa(n) {
			fail(fmt.Errorf("message %d of the drain is %v", n, id))
		}
		if n < 10*tenth && (n+1)%tenth == 0 {
			rates = append(rates, float64(tenth)/time.Since(since).Seconds())
			since = time.Now()
		}
		got.Add(1)
	}})
	if err == nil {
		err = got.await(ctx, int64(count))
	}
	if err == nil {
		err = all[0].Flush(ctx) // and so the last ack has left
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return rates, nil
}

// disk leaves one message unread for each 32 MB that flows, which would pin every file of a journal.
func (dc *depthCommand) disk(ctx context.Context, r *rig, l *checklist) error {
	return r.withAmqd(ctx, func(c *cluster) error {
		all, err := connect(ctx, c.nodes[0].address, 1)
		if err != nil {
			return err
		}
		defer all.close()
		empty := diskUse(c.dir)
		most := 0.0
		unread := 0
		for ; unread*unreadEvery < int(dc.Flow); unread++ {
			if err := all[0].Send(ctx, openwire.Queue("bench.unread"), client.NewBytes(make([]byte, bodySize))); err != nil {
				return err
			}
			if err := fill(ctx, c, unreadEvery/bodySize); err != nil {
				return err
			}
			most = max(most, diskUse(c.dir))
			if _, err := drain(ctx, c, unreadEvery/bodySize); err != nil {
				return err
			}
		}
		limit := empty + float64(unread*bodySize+diskSlack)
		ended := time.Now()
		for diskUse(c.dir) > limit && time.Since(ended) < dc.Settle && ctx.Err() == nil {
			sleep(ctx, time.Second)
		}
		label := fmt.Sprintf("%s past %d unread messages: ", humanize.Bytes(uint64(unread*unreadEvery)), unread)
		l.note(label+"disk use at the start, and at most", size(empty)+", "+size(most))
		l.atMost(fmt.Sprintf("%sdisk use %v after the flow", label, time.Since(ended).Round(time.Second)), diskUse(c.dir), limit, size)
		return nil
	})
}

// diskUse counts the blocks under dir, preallocated ones too. Files may vanish as it looks.
func diskUse(dir string) (bytes float64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += 512 * float64(info.Sys().(*syscall.Stat_t).Blocks)
		}
		return nil
	})
	return bytes
}
