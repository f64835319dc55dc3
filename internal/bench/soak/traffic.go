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
	browsed  *flow
	accounts accounts

	// outages counts each stop and each start that follows, so it is odd while the broker is away.
	outages atomic.Int64
	// The producers stop first, and the consumers once they have had every message.
	producers, consumers *clientGroup

	mu     sync.Mutex
	events map[string]int
}

// A clientGroup is clients that stop together.
type clientGroup struct {
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup
}

func newClientGroup(ctx context.Context) *clientGroup {
	c := new(clientGroup)
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *clientGroup) stop() {
	c.cancel()
	c.working.Wait()
}

// A clientRun is what a client does between connecting and disconnecting.
type clientRun func(context.Context) error

func newTraffic(ctx context.Context, ports Ports, out io.Writer) *traffic {
	t := &traffic{
		ports: ports, api: api(ports.HTTP), out: out, flows: newFlows(), browsed: newBrowsedFlow(),
		producers: newClientGroup(ctx), consumers: newClientGroup(ctx), events: map[string]int{},
	}
	for _, f := range append(t.flows, t.browsed) {
		t.accounts = append(t.accounts, f.openAccounts()...)
	}
	return t
}

func (t *traffic) start(ctx context.Context) error {
	if err := withTimeout(t.overOpenWire(t.fillBrowsed))(ctx); err != nil {
		return err
	}
	for _, f := range t.flows {
		if err := t.startFlow(ctx, f); err != nil {
			return err
		}
	}
	t.repeat(t.producers, "OpenWire churn", withTimeout(func(ctx context.Context) error {
		awaitTick(ctx)
		return t.overOpenWire(t.churn)(ctx)
	}))
	t.repeat(t.producers, "STOMP churn", withTimeout(func(ctx context.Context) error {
		return errors.Join(t.churnSTOMP(ctx, dialSTOMP, t.ports.STOMP), t.churnSTOMP(ctx, dialWebSocket, t.ports.WebSocket))
	}))
	t.repeat(t.producers, "passing advisory listener", withTimeout(t.overOpenWire(func(ctx context.Context, c *openWireConn) error {
		return forRandomTime(ctx, func(limited context.Context) error {
			return t.listen(limited, c, "Consumer.>", "TempQueue", "Queue")
		})
	})))
	// These never disconnect, nor does the transacted sender, so that what a connection leaks can add up.
	t.repeat(t.producers, "browser", t.overOpenWire(t.keepBrowsing))
	t.repeat(t.consumers, "lasting advisory listener", t.overOpenWire(func(ctx context.Context, c *openWireConn) error {
		return t.listen(ctx, c, "Connection", "Consumer.>", "SlowConsumer.>", "MessageDLQd.>")
	}))
	t.repeat(t.consumers, "responder", t.overOpenWire(t.echoRequests))
	return nil
}

func (t *traffic) startFlow(ctx context.Context, f *flow) error {
	for i, p := range f.receivers {
		// A durable subscription must exist before the first send.
		err := withTimeout(func(ctx context.Context) error {
			c, _, err := t.attach(ctx, f, i)
			if err == nil {
				c.disconnect()
			}
			return err
		})(ctx)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%s receiver over %s", f.name, p)
		t.repeat(t.consumers, name, withTimeout(func(ctx context.Context) error { return t.consume(ctx, f, i) }))
	}
	add := func(c *clientGroup, role string, play func(context.Context, *openWireConn, *flow) error) {
		t.repeat(c, f.name+" "+role, withTimeout(t.overOpenWire(func(ctx context.Context, c *openWireConn) error {
			return play(ctx, c, f)
		})))
	}
	switch f.name {
	case "transacted":
		t.repeat(t.producers, "transacted sender", t.overOpenWire(func(ctx context.Context, c *openWireConn) error {
			return t.produceTransacted(ctx, c, f)
		}))
		add(t.consumers, "relay", t.relay)
		return nil
	case "rejected":
		add(t.consumers, "rejecter", t.reject)
	case "slow":
		add(t.producers, "hoarder", t.consumeWithoutAck)
	case "durable":
		t.repeat(t.producers, "stalled subscriber", withTimeout(func(ctx context.Context) error { return t.subscribeWithoutAck(ctx, f) }))
	}
	t.repeat(t.producers, f.name+" sender", withTimeout(func(ctx context.Context) error { return t.produce(ctx, f) }))
	return nil
}

func (t *traffic) overOpenWire(use func(context.Context, *openWireConn) error) clientRun {
	return func(ctx context.Context) error {
		c, err := dialOpenWire(ctx, t.ports.OpenWire, "")
		if err != nil {
			return err
		}
		defer c.disconnect()
		return use(ctx, c)
	}
}

// withTimeout turns a run that hangs into one that fails.
func withTimeout(v clientRun) clientRun {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
		defer cancel()
		return v(ctx)
	}
}

// repeat runs a client again and again, until its group stops. Only an outage excuses an error.
func (t *traffic) repeat(c *clientGroup, name string, v clientRun) {
	c.working.Go(func() {
		for c.ctx.Err() == nil {
			outages := t.outages.Load()
			if outages%2 == 1 {
				awaitTick(c.ctx)
				continue
			}
			err := v(c.ctx)
			excused := c.ctx.Err() != nil || t.outages.Load() != outages
			if err != nil && !excused {
				t.countEvent(clientErrors)
				fmt.Fprintf(t.out, "%s %s: %v\n", time.Now().Format(time.TimeOnly), name, err)
				sleep(c.ctx, time.Second)
			}
		}
	})
}

func (t *traffic) countEvent(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events[event]++
}

// finish stops the senders, drains the broker, and checks that it then holds nothing.
func (t *traffic) finish(ctx context.Context) error {
	t.producers.stop()
	t.repeat(t.consumers, "stock receiver", withTimeout(func(ctx context.Context) error { return t.consume(ctx, t.browsed, 0) }))
	isDrained := func(h brokerState) bool {
		h.Store.Bytes = 0 // MQTT's sessions are still there
		return h.backlog == backlog{} && t.accounts.total().missing == 0
	}
	if err := t.await(ctx, isDrained); err != nil {
		t.stop()
		return fmt.Errorf("drain the broker: %w", err)
	}
	t.stop()
	if err := t.endMQTTSessions(ctx); err != nil {
		return err
	}
	isEmpty := func(h brokerState) bool { return h.Connections+h.Consumers+h.Producers == 0 && h.backlog == backlog{} }
	if err := t.await(ctx, isEmpty); err != nil {
		return fmt.Errorf("after the last client left: %w", err)
	}
	return nil
}

func (t *traffic) await(ctx context.Context, done func(brokerState) bool) error {
	for began := time.Now(); ; sleep(ctx, time.Second) {
		h, err := t.api.brokerState(ctx)
		if err != nil || done(h) {
			return err
		}
		if time.Since(began) > brokerTimeout {
			return fmt.Errorf("gave up after %v, when it had %+v", brokerTimeout, h)
		}
	}
}

func (t *traffic) stop() {
	t.producers.stop()
	t.consumers.stop()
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
