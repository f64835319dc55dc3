package broker_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var (
	virtualNews  = openwire.Topic("VirtualTopic.news")
	virtualQueue = openwire.Queue("Consumer.a.VirtualTopic.news")
)

func withVirtualTopic(change func(*policy.VirtualTopic)) policy.Set {
	v := policy.DefaultVirtualTopic()
	change(&v)
	return policy.Set{VirtualTopics: []policy.VirtualTopic{v}}
}

func cachingSelectors() policy.Set {
	opts := withVirtualTopic(func(v *policy.VirtualTopic) { v.SelectorAware = true })
	opts.SelectorCache = &policy.SelectorCache{}
	return opts
}

func (r *crashRig) visit(selectors ...string) {
	c := r.client("visitor")
	for _, selector := range selectors {
		c.subscribe(openwire.ConsumerInfo{Destination: virtualQueue, Selector: selector})
	}
	r.check(c.await(c.Sync))
	c.leave(broker.NoneDelivered)
}

func TestCachedSelectorsOutliveAPowerCutButNotTheirQueue(t *testing.T) {
	crashTest(t, cachingSelectors(), func(_ *testing.T, r *crashRig) {
		r.visit("n = 1", "n = 3")
		r.cutPower()
		c := r.client("ann")
		c.put(virtualNews, nil, 1, 2, 3)
		c.want(c.subscribe(openwire.ConsumerInfo{Destination: virtualQueue, Selector: "n < 4", PrefetchSize: 10}), 1, 3)
		c.leave(broker.NoneDelivered)

		r.check(r.operator().Delete(virtualQueue))
		r.visit("n = 5")
		c = r.client("bob")
		c.put(virtualNews, nil, 1, 5)
		c.want(c.consume(virtualQueue), 5)
	})
}

func TestQueueWithTooManySelectorsWantsEverything(t *testing.T) {
	crashTest(t, cachingSelectors(), func(_ *testing.T, r *crashRig) {
		for n := range 300 {
			r.visit(fmt.Sprint("n = ", n))
		}
		c := r.client("ann")
		c.put(virtualNews, nil, 1, 1000)
		c.want(c.consume(virtualQueue), 1, 1000)
	})
}

func TestFullQueueIsSkippedOnlyWhenItWouldRefuse(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Minute} {
		opts := withVirtualTopic(func(v *policy.VirtualTopic) { v.SkipFull = true })
		small, large := policy.Default(), openwire.Queue("Consumer.b.VirtualTopic.news")
		small.StoreLimit, small.FailIfNoSpaceAfter = 1, timeout
		opts.Rules, opts.Destinations = []policy.Rule{{Pattern: virtualQueue, Policy: small}}, []openwire.Destination{virtualQueue, large}
		crashTest(t, opts, func(t *testing.T, r *crashRig) {
			c := r.client("ann")
			c.put(virtualNews, nil, 1)
			var outcome []error
			c.Send(c.numbered(virtualNews, 2, nil), func(_ *broker.Deferred, err error) { outcome = append(outcome, err) })
			time.Sleep(59 * time.Second)
			if size := r.queue(large.Name).Size; size != 1 {
				t.Fatalf("the send was not held: the large queue has %d messages", size)
			}
			time.Sleep(2 * time.Second)
			synctest.Wait()
			if timeout == 0 {
				c.want(c.consume(large), 1)
				return
			}
			if !slices.Equal(outcome, []error{nil}) {
				t.Fatalf("the send ended with %v", outcome)
			}
			c.want(c.consume(large), 1, 2)
			c.want(c.consume(virtualQueue), 1)
		})
	}
}

func TestKeptDestinationIsSeenOnDiskAndLeavesDeadLettersTheirQueue(t *testing.T) {
	opts := withVirtualTopic(func(v *policy.VirtualTopic) { v.KeepDestination = true })
	opts.Destinations = []openwire.Destination{virtualQueue}
	crashTest(t, opts, func(t *testing.T, r *crashRig) {
		r.client("bob").put(virtualNews, nil, 1)
		r.restart()
		c := r.client("ann")
		id := c.subscribe(openwire.ConsumerInfo{Destination: virtualQueue, Selector: "JMSDestination = 'topic://VirtualTopic.news'", PrefetchSize: 1})
		m := c.want(id, 1)[0]
		if m.Destination != virtualNews || !m.OriginalDestination.IsZero() {
			t.Errorf("the copy is for %s, from %s", m.Destination, m.OriginalDestination)
		}
		c.ack(id, openwire.AckPoison, m, nil)
		if letter := c.want(c.consume(openwire.Queue("ActiveMQ.DLQ")), 1)[0]; letter.OriginalDestination != virtualQueue {
			t.Errorf("a retry would go to %s", letter.OriginalDestination)
		}
	})
}

// The topic is not the first destination of these sends.
func TestStrictOrderHoldsBehindAComposite(t *testing.T) {
	strict := policy.Default()
	strict.StrictOrder = true
	r := newRig(t, policy.Set{Rules: []policy.Rule{{Pattern: openwire.Topic(">"), Policy: strict}}}, nil)
	subscriber := r.connect()
	for range 50 {
		subscriber.subscribe(openwire.ConsumerInfo{Destination: openwire.Topic("news"), PrefetchSize: 10_000})
	}
	var senders sync.WaitGroup
	for range 4 {
		p := r.connect()
		senders.Go(func() {
			for range 500 {
				p.send(p.message(openwire.Queue("archive,topic://news"), nil))
			}
		})
	}
	senders.Wait()
	orders := map[*broker.Consumer][]openwire.MessageID{}
	var first *broker.Consumer
	for _, d := range subscriber.deliveries() {
		orders[d.Consumer], first = append(orders[d.Consumer], d.Message.MessageID), d.Consumer
	}
	for _, order := range orders {
		if len(order) != 2000 || !slices.Equal(order, orders[first]) {
			t.Fatalf("a subscriber saw %d messages, or another order", len(order))
		}
	}
}

func TestRetainRequestWithoutABodyClearsTheLast(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		retroactive := openwire.ConsumerInfo{Destination: crashPrices, Retroactive: true, PrefetchSize: 10}
		properties := map[string]any{"n": int32(1), "ActiveMQ.Retain": true}
		m := c.message(crashPrices, properties)
		m.SetText("kept")
		c.send(m)
		c.want(c.subscribe(retroactive), 1)
		c.send(c.message(crashPrices, properties))
		c.want(c.subscribe(retroactive))
	})
}

func TestPathSeparatorSparesTheKindsInAList(t *testing.T) {
	crashTest(t, policy.Set{PathSeparator: "/"}, func(t *testing.T, r *crashRig) {
		c := r.client("ann")
		topic := c.consume(openwire.Topic("b.y"))
		c.put(openwire.Queue("a/x,topic://b/y"), nil, 1)
		c.want(topic, 1)
		c.want(c.consume(openwire.Queue("a.x")), 1)
		err := c.await(func(done broker.Reply) { c.Send(c.numbered(openwire.Queue("/"), 2, nil), done) })
		crashWantError(t, err, "name is empty")
	})
}
