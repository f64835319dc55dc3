package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Events that a soak must have seen, or a part of it did not run.
const (
	browses    = "browses"
	replies    = "replies on temporary queues"
	slowClosed = "slow consumers closed"
)

var expected = []string{browses, replies, slowClosed, "Consumer advisories", "SlowConsumer advisories", "MessageDLQd advisories"}

const clientErrors = "client errors"

// traffic is all the clients of a soak.
type traffic struct {
	ports    Ports
	api      api
	out      io.Writer
	flows    []*flow
	stock    *flow
	accounts accounts

	// outages counts each stop and each start that follows, so it is odd while the broker is away.
	outages atomic.Int64
	// The makers of messages stop first, and the takers once they have had them all.
	makers, takers *crew

	mu     sync.Mutex
	events map[string]int
}

// A crew is clients that stop together.
type crew struct {
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := new(crew)
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *crew) stop() {
	c.cancel()
	c.working.Wait()
}

// A visit is what a client does between connecting and leaving.
type visit func(context.Context) error

func newTraffic(ctx context.Context, ports Ports, out io.Writer) *traffic {
	t := &traffic{
		ports: ports, api: api(ports.HTTP), out: out, flows: newFlows(), stock: newStock(),
		makers: newCrew(ctx), takers: newCrew(ctx), events: map[string]int{},
	}
	for _, f := range append(t.flows, t.stock) {
		t.accounts = append(t.accounts, f.openAccounts()...)
	}
	return t
}

func (t *traffic) start(ctx context.Context) error {
	if err := bounded(t.overOpenWire(t.fillStock))(ctx); err != nil {
		return err
	}
	for _, f := range t.flows {
		if err := t.startFlow(ctx, f); err != nil {
			return err
		}
	}
	t.keep(t.makers, "OpenWire churn", bounded(func(ctx context.Context) error {
		awaitBeat(ctx)
		return t.overOpenWire(t.churn)(ctx)
	}))
	t.keep(t.makers, "STOMP churn", bounded(func(ctx context.Context) error {
		return errors.Join(t.churnSTOMP(ctx, dialSTOMP, t.ports.STOMP), t.churnSTOMP(ctx, dialWebSocket, t.ports.WebSocket))
	}))
	t.keep(t.makers, "passing advisory listener", bounded(t.overOpenWire(func(ctx context.Context, c *wireConn) error {
		return whileStaying(ctx, func(staying context.Context) error { return t.listen(staying, c, "Consumer.>", "TempQueue", "Queue") })
	})))
	// These never leave, nor does the transacted sender, so that what a connection leaks can add up.
	t.keep(t.makers, "browser", t.overOpenWire(t.browseStock))
	t.keep(t.takers, "lasting advisory listener", t.overOpenWire(func(ctx context.Context, c *wireConn) error {
		return t.listen(ctx, c, "Connection", "Consumer.>", "SlowConsumer.>", "MessageDLQd.>")
	}))
	t.keep(t.takers, "responder", t.overOpenWire(t.answer))
	return nil
}

func (t *traffic) startFlow(ctx context.Context, f *flow) error {
	for i, p := range f.receivers {
		// A durable subscription must exist before the first send.
		err := bounded(func(ctx context.Context) error {
			c, _, err := t.attach(ctx, f, i)
			if err == nil {
				c.leave()
			}
			return err
		})(ctx)
		if err != nil {
			return err
		}
		t.keep(t.takers, fmt.Sprintf("%s receiver over %s", f.name, p), bounded(func(ctx context.Context) error { return t.consume(ctx, f, i) }))
	}
	add := func(c *crew, role string, play func(context.Context, *wireConn, *flow) error) {
		t.keep(c, f.name+" "+role, bounded(t.overOpenWire(func(ctx context.Context, c *wireConn) error { return play(ctx, c, f) })))
	}
	switch f.name {
	case "transacted":
		t.keep(t.makers, "transacted sender", t.overOpenWire(func(ctx context.Context, c *wireConn) error { return t.produceTransacted(ctx, c, f) }))
		add(t.takers, "relay", t.relay)
		return nil
	case "rejected":
		add(t.takers, "rejecter", t.reject)
	case "slow":
		add(t.makers, "hoarder", t.hoard)
	case "durable":
		t.keep(t.makers, "stalled subscriber", bounded(func(ctx context.Context) error { return t.stall(ctx, f) }))
	}
	t.keep(t.makers, f.name+" sender", bounded(func(ctx context.Context) error { return t.produce(ctx, f) }))
	return nil
}

func (t *traffic) overOpenWire(use func(context.Context, *wireConn) error) visit {
	return func(ctx context.Context) error {
		c, err := dialOpenWire(ctx, t.ports.OpenWire, "")
		if err != nil {
			return err
		}
		defer c.leave()
		return use(ctx, c)
	}
}

// bounded turns a visit that hangs into one that fails.
func bounded(v visit) visit {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
		defer cancel()
		return v(ctx)
	}
}

// keep repeats a visit until its crew stops. Only an outage excuses an error.
func (t *traffic) keep(c *crew, name string, v visit) {
	c.working.Go(func() {
		for c.ctx.Err() == nil {
			outages := t.outages.Load()
			if outages%2 == 1 {
				awaitBeat(c.ctx)
			} else if err := v(c.ctx); err != nil && c.ctx.Err() == nil && t.outages.Load() == outages {
				t.note(clientErrors)
				fmt.Fprintf(t.out, "%s %s: %v\n", time.Now().Format(time.TimeOnly), name, err)
				pause(c.ctx, time.Second)
			}
		}
	})
}

func (t *traffic) note(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events[event]++
}

// finish stops the senders, drains the broker, and checks that it then holds nothing.
func (t *traffic) finish(ctx context.Context) error {
	t.makers.stop()
	t.keep(t.takers, "stock receiver", bounded(func(ctx context.Context) error { return t.consume(ctx, t.stock, 0) }))
	if err := t.await(ctx, func(h holdings) bool { return h.backlog == backlog{} && t.accounts.total().missing == 0 }); err != nil {
		t.stop()
		return fmt.Errorf("drain the broker: %w", err)
	}
	t.stop()
	if err := t.await(ctx, func(h holdings) bool { return h.Connections+h.Consumers+h.Producers == 0 }); err != nil {
		return fmt.Errorf("after the last client left: %w", err)
	}
	return nil
}

func (t *traffic) await(ctx context.Context, done func(holdings) bool) error {
	for began := time.Now(); ; pause(ctx, time.Second) {
		h, err := t.api.holdings(ctx)
		if err != nil || done(h) {
			return err
		}
		if time.Since(began) > brokerTimeout {
			return fmt.Errorf("gave up after %v, when it had %+v", brokerTimeout, h)
		}
	}
}

func (t *traffic) stop() {
	t.makers.stop()
	t.takers.stop()
}

// report lists the events, and fails if a client met an error or a part did not run.
func (t *traffic) report(out io.Writer, expected ...string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, event := range slices.Sorted(maps.Keys(t.events)) {
		fmt.Fprintf(out, "%8d %s\n", t.events[event], event)
	}
	var faults []error
	if n := t.events[clientErrors]; n > 0 {
		faults = append(faults, fmt.Errorf("clients met %d errors while the broker was up", n))
	}
	for _, event := range expected {
		if t.events[event] == 0 {
			faults = append(faults, fmt.Errorf("there were no %s", event))
		}
	}
	return errors.Join(faults...)
}
