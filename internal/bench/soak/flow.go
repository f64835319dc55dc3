package soak

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	// A flow sends a batch at each tick. Batches keep the CPU low, as each shares a sync.
	tick      = 500 * time.Millisecond
	batchSize = 10
	prefetch  = 50
)

type protocol string

const (
	overOpenWire  protocol = "OpenWire"
	overSTOMP     protocol = "STOMP"
	overAMQP      protocol = "AMQP"
	overMQTT      protocol = "MQTT"
	overWebSocket protocol = "WebSocket"
	overHTTP      protocol = "HTTP" // for sending only
)

// A flow is a stream of numbered messages, sent to the destination of its name.
type flow struct {
	name       string
	sender     protocol
	batch      int // if not batchSize
	transient  bool
	delay, ttl time.Duration

	receivers []protocol
	topic     bool          // each receiver is then a durable subscriber
	arrivesAt string        // another queue, to which the messages are moved
	absence   time.Duration // the longest that a receiver stays away between connections

	accounts []*account // one for a queue, or one for each subscriber
}

func newFlows() []*flow {
	wire := []protocol{overOpenWire}
	all := []protocol{overOpenWire, overSTOMP, overAMQP, overMQTT, overWebSocket}
	return []*flow{
		{name: "openwire", sender: overOpenWire, receivers: all},
		{name: "stomp", sender: overSTOMP, receivers: wire},
		{name: "amqp", sender: overAMQP, receivers: all},
		{name: "mqtt", sender: overMQTT, topic: true, receivers: all, absence: 10 * time.Second},
		{name: "websocket", sender: overWebSocket, receivers: []protocol{overSTOMP}},
		{name: "http", sender: overHTTP, batch: 1, receivers: []protocol{overWebSocket}},
		{name: "non-persistent", sender: overOpenWire, transient: true, receivers: all},
		{name: "spilled", sender: overSTOMP, transient: true, receivers: wire, absence: 30 * time.Second},
		{name: "durable", sender: overOpenWire, topic: true, receivers: all, absence: 30 * time.Second},
		{name: "transacted", sender: overOpenWire, receivers: wire, arrivesAt: "relayed"},
		{name: "scheduled", sender: overOpenWire, delay: 5 * time.Second, receivers: wire},
		{name: "expired", sender: overOpenWire, ttl: 2 * time.Second, receivers: wire, arrivesAt: "ActiveMQ.DLQ.Queue.expired"},
		{name: "rejected", sender: overOpenWire, batch: 3, receivers: wire, arrivesAt: "ActiveMQ.DLQ.Queue.rejected"},
		{name: "slow", sender: overSTOMP, receivers: wire},
	}
}

func (f *flow) destination() openwire.Destination {
	if f.topic {
		return openwire.Topic(f.name)
	}
	return openwire.Queue(f.name)
}

// subscriber returns the client id of one of a topic's receivers.
func (f *flow) subscriber(over protocol) string { return f.name + "-" + string(over) }

func (f *flow) openAccounts() []*account {
	if !f.topic {
		f.accounts = []*account{{name: f.name, flow: f.name, persistent: !f.transient}}
		return f.accounts
	}
	for _, p := range f.receivers {
		f.accounts = append(f.accounts, &account{name: f.name + ", " + string(p), flow: f.name, persistent: !f.transient})
	}
	return f.accounts
}

// nextBatch returns the next batch, which it has entered in the accounts.
func (f *flow) nextBatch() []payload {
	payloads := make([]payload, cmp.Or(f.batch, batchSize))
	first := 0
	for _, a := range f.accounts {
		first = a.addSent(len(payloads))
	}
	for i := range payloads {
		payloads[i] = payload{flow: f.name, number: first + i}
		if wait := f.delay + f.ttl; wait > 0 {
			payloads[i].dueMs = time.Now().Add(wait).UnixMilli()
		}
	}
	return payloads
}

func (f *flow) confirm(payloads []payload) {
	for _, a := range f.accounts {
		a.confirm(payloads)
	}
}

// produce connects a flow's sender, and sends for a while.
func (t *traffic) produce(ctx context.Context, f *flow) (err error) {
	var s sender = t.api
	if f.sender != overHTTP {
		s, err = t.ports.dial(ctx, f.sender, "")
		if err != nil {
			return err
		}
	}
	defer s.disconnect()
	return forRandomTime(ctx, func(limited context.Context) error {
		awaitTick(limited)
		payloads := f.nextBatch()
		if err := s.send(ctx, f, payloads); err != nil {
			return err
		}
		f.confirm(payloads)
		return nil
	})
}

// attach connects a flow's receiver i, and returns the account of what it gets.
func (t *traffic) attach(ctx context.Context, f *flow, i int) (conn, *account, error) {
	from := openwire.Queue(cmp.Or(f.arrivesAt, f.name))
	name := ""
	a := f.accounts[0]
	if f.topic {
		from = f.destination()
		name = f.subscriber(f.receivers[i])
		a = f.accounts[i]
	}
	c, err := t.ports.dial(ctx, f.receivers[i], name)
	if err != nil {
		return nil, nil, err
	}
	if err := c.subscribe(ctx, from, name); err != nil {
		c.disconnect()
		return nil, nil, err
	}
	return c, a, nil
}

// consume connects a flow's receiver i, and receives for a while.
func (t *traffic) consume(ctx context.Context, f *flow, i int) error {
	sleep(ctx, rand.N(f.absence+1))
	c, a, err := t.attach(ctx, f, i)
	if err != nil {
		return err
	}
	defer c.disconnect()
	return forRandomTime(ctx, func(limited context.Context) error {
		d, err := c.receive(limited)
		if err != nil {
			return err
		}
		a.arrive(d.body, d.redelivered)
		return d.ack()
	})
}
