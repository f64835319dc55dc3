package loadtest

import (
	"bytes"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/internal/ledger"
	"github.com/amqd/amqd/openwire/client"
)

// Producers stay at most this far ahead of their consumers.
const (
	windowMessages = 2000
	windowBytes    = 64 << 20
)

// A flow moves stamped messages from producers to consumers, and accounts for them.
type flow struct {
	*run
	body   []byte // every body is a copy of this one, with a stamp over its first bytes
	window *window
	issued []atomic.Int64 // by producer: the number of its next message
}

func newFlow(r *run) *flow {
	size := min(windowMessages, max(2, windowBytes/r.Size))
	if r.workload.oneAtATime {
		size = 1
	}
	recipients := make([]*recipient, 1)
	if r.workload.topic {
		recipients = make([]*recipient, r.Consumers)
	}
	for i := range recipients {
		recipients[i] = &recipient{ledgers: make([]ledger.Ledger, r.Connections)}
	}
	return &flow{
		run: r, body: randomBody(r.Size), window: newWindow(int64(size), recipients), issued: make([]atomic.Int64, r.Connections),
	}
}

func randomBody(size int) []byte {
	body := make([]byte, size)
	rand.Read(body)
	return body
}

func startFlow(r *run) error {
	r.flow = newFlow(r)
	for i := range r.Consumers {
		c, err := r.connect()
		if err != nil {
			return err
		}
		if err := r.consume(c, r.destination, r.flow.newReceiver(i).receive); err != nil {
			return err
		}
	}
	for i := range r.Connections {
		if err := r.flow.addProducer(i); err != nil {
			return err
		}
	}
	return nil
}

func (f *flow) addProducer(index int) error {
	c, err := f.connect()
	if err != nil {
		return err
	}
	m := client.NewBytes(bytes.Clone(f.body))
	send := c.Send
	m.Persistent = f.workload.persistent
	if !m.Persistent {
		send = c.SendAsync
	}
	if err := m.SetProperties(map[string]any{"key": "val"}); err != nil {
		return err
	}
	f.addWorker(index, m.Content, func() error { return send(f.ctx, f.destination, m) })
	return nil
}

// addWorker has a producer stamp its body anew before each send.
func (f *flow) addWorker(index int, body []byte, send func() error) {
	f.workers = append(f.workers, worker{meter: f.meters.take(),
		acquire: f.window.acquire,
		operate: func(from time.Duration) error {
			stamp{producer: index, number: f.issued[index].Add(1) - 1, from: from}.put(body)
			return send()
		}})
}

// awaitDeliveries waits for the deliveries that are still owed, for as long as they keep coming.
func (f *flow) awaitDeliveries() {
	owed, moved := f.window.outstanding(), time.Now()
	for owed > 0 && time.Since(moved) < f.Timeout {
		if slept := sleep(5*time.Millisecond, f.ctx.Done()); !slept {
			return
		}
		if still := f.window.outstanding(); still != owed {
			owed, moved = still, time.Now()
		}
	}
}

// A receiver checks what one consumer is given.
type receiver struct {
	*flow
	recipient *recipient
	meter     *meter
	latest    []int64 // by producer: the highest number so far
}

func (f *flow) newReceiver(index int) *receiver {
	recipients := f.window.recipients
	return &receiver{
		flow: f, recipient: recipients[index%len(recipients)], meter: f.meters.take(), latest: make([]int64, f.Connections),
	}
}

func (r *receiver) receive(m client.Delivery) { r.check(m.Content) }

func (r *receiver) check(body []byte) {
	s, ours := r.recognize(body)
	if !ours {
		r.faults.foreign.Add(1)
		return
	}
	latency := r.now() - s.from
	// No consumer of a run gives a message back, so even a repeat that is flagged is a fault.
	verdict := r.recipient.ledgers[s.producer].Arrive(s.number, false)
	if verdict != ledger.First {
		r.faults.duplicated.Add(1)
		return
	}
	arrived := r.recipient.arrived.Add(1)
	if s.number < r.latest[s.producer] {
		r.faults.reordered.Add(1)
	}
	r.latest[s.producer] = max(r.latest[s.producer], s.number)
	r.meter.completed(latency)
	r.window.advance(arrived)
}

func (f *flow) recognize(body []byte) (stamp, bool) {
	if len(body) != len(f.body) || !bytes.Equal(body[stampSize:], f.body[stampSize:]) {
		return stamp{}, false
	}
	s := readStamp(body)
	return s, s.producer < len(f.issued) && s.number < f.issued[s.producer].Load()
}
