package broker_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

var (
	pastOrders = openwire.Queue("orders")
	pastPrices = openwire.Topic("prices")
)

// withHistory gives every queue and topic an hour of history, and whatever change does to that policy.
func withHistory(change func(*policy.Policy)) policy.Set {
	p := policy.Default()
	p.History = &policy.History{Keep: time.Hour, Bodies: true}
	if change != nil {
		change(&p)
	}
	return policy.Set{Rules: []policy.Rule{{Pattern: openwire.Queue(">"), Policy: p}, {Pattern: openwire.Topic(">"), Policy: p}}}
}

func everywhere(openwire.Destination) bool { return true }

// stays returns those of the messages that a selector matches, in the order of their beginning.
func (r *rig) stays(text string) (all []broker.Stay) {
	r.tb.Helper()
	sel, err := selector.Parse(text)
	r.check(err)
	trace := broker.Trace{PastSelection: broker.PastSelection{Selector: sel}, Covers: everywhere}
	damaged, err := r.Operator().Trace(context.Background(), trace, func(s broker.Stay) bool {
		all = append(all, s)
		return true
	})
	if r.check(err); damaged > 0 {
		r.tb.Fatalf("%d histories are damaged", damaged)
	}
	slices.SortFunc(all, func(a, b broker.Stay) int { return int(a.Sequence) - int(b.Sequence) })
	return all
}

// wantStory expects the stays of the message numbered n, each as "queue://orders: sent shop, delivered worker, in_flight".
func (r *crashRig) wantStory(n int, want ...string) []broker.Stay {
	r.tb.Helper()
	synctest.Wait()
	stays := r.stays(fmt.Sprint("n = ", n))
	var got []string
	for _, s := range stays {
		var words []string
		for _, step := range s.Steps {
			words = append(words, strings.Join(strings.Fields(fmt.Sprint(step.Kind, " ", step.ClientID, " ", step.User, " ", step.Other)), " "))
		}
		if s.State != broker.Left {
			words = append(words, string(s.State))
		}
		got = append(got, strings.TrimSpace(s.Destination.String()+" "+s.Subscription)+": "+strings.Join(words, ", "))
	}
	if !slices.Equal(got, want) {
		r.tb.Fatalf("message %d has the story\n\t%s\nwant\n\t%s", n, strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
	return stays
}

// pastNumbers lists the messages that have left.
func (r *crashRig) pastNumbers() (numbers []int) {
	r.tb.Helper()
	for _, s := range r.stays("") {
		if s.State == broker.Left {
			numbers = append(numbers, crashNumber(s.Message))
		}
	}
	return numbers
}

func filled(n, size int) []byte { return bytes.Repeat([]byte{byte(n)}, size) }

// putSized sends a numbered message with a body.
func (c *crashClient) putSized(to openwire.Destination, n, size int, persistent bool) {
	c.r.tb.Helper()
	m := c.numbered(to, n, nil)
	m.Kind, m.Content, m.Persistent = openwire.BytesMessage, filled(n, size), persistent
	c.send(m)
}

// acceptAll acknowledges what a consumer is sent, until no more comes, and returns it.
func (c *crashClient) acceptAll(id openwire.ConsumerID) (all []*openwire.Message) {
	for batch := c.received(id); len(batch) > 0; batch = c.received(id) {
		for _, m := range batch {
			c.ack(id, openwire.AckIndividual, m, nil)
		}
		all = append(all, batch...)
	}
	return all
}

// pass sends messages through a queue, from one number up to another.
func (r *crashRig) pass(queue openwire.Destination, from, to, size int) {
	c := r.client(fmt.Sprint("passing-", r.clients))
	id := c.consume(queue)
	for n := from; n < to; n++ {
		m := c.numbered(queue, n, nil)
		m.Kind, m.Content = openwire.BytesMessage, filled(n, size)
		c.Send(m, func(*broker.Deferred, error) {})
		if n%500 == 0 {
			c.deferred.Flush()
			c.acceptAll(id)
		}
	}
	c.deferred.Flush()
	c.acceptAll(id)
	c.leave(broker.NoneDelivered)
}

// upkeep lets a round of the upkeep pass.
func upkeep() {
	time.Sleep(2 * time.Second)
	synctest.Wait()
}
