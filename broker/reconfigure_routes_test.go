package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var (
	eventsTopic = openwire.Topic("VirtualTopic.events")
	eventsQueue = openwire.Queue("Consumer.a.VirtualTopic.events")
)

func defaultVirtualTopic() policy.Set {
	return policy.Set{VirtualTopics: []policy.VirtualTopic{policy.DefaultVirtualTopic()}}
}

func forwarding(source, target openwire.Destination) policy.Set {
	return policy.Set{Composites: []policy.Composite{{Source: source, Targets: []policy.CompositeTarget{{Destination: target}}}}}
}

func TestReconfigureReroutesDestinationsThatExist(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c, other := r.client("ann"), openwire.Queue("other")
		mirrored := c.consume(openwire.Topic("mirror." + inbound.Name))
		c.put(inbound, nil, 1)
		r.reconfigure(forwarding(inbound, other))
		c.put(inbound, nil, 2)
		r.reconfigure(policy.Set{Mirror: &policy.Mirror{Prefix: "mirror."}})
		c.put(inbound, nil, 3)
		c.want(c.consume(inbound), 1, 3)
		c.want(c.consume(other), 2)
		c.want(mirrored, 3)
	})
}

func TestReconfigureFeedsTheConsumersThatAreOpen(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		plain, pattern := c.consume(eventsQueue), c.consume(openwire.Queue("Consumer.b.VirtualTopic.>"))
		c.put(eventsTopic, nil, 1)
		r.reconfigure(defaultVirtualTopic())
		c.put(eventsTopic, nil, 2)
		c.want(plain, 2)
		c.want(pattern, 2)
	})
}

func TestReconfigureStartsAndEndsTheSelectorCache(t *testing.T) {
	aware := defaultVirtualTopic()
	aware.VirtualTopics[0].SelectorAware = true
	cached := aware
	cached.SelectorCache = new(policy.SelectorCache)
	crashTest(t, aware, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		id := c.subscribe(openwire.ConsumerInfo{Destination: eventsQueue, PrefetchSize: 1, Selector: "n > 1"})
		r.reconfigure(cached)
		c.must(c.RemoveConsumer(id, broker.NoneDelivered))
		c.put(eventsTopic, nil, 1, 2)
		r.reconfigure(aware)
		c.put(eventsTopic, nil, 3)
		c.want(c.consume(eventsQueue), 2)
	})
}

func TestRemovingTheOnlyRouteLosesNothingThatWasAccepted(t *testing.T) {
	for name, routed := range map[string]policy.Set{"virtual topic": defaultVirtualTopic(), "composite": forwarding(eventsTopic, eventsQueue)} {
		t.Run(name, func(t *testing.T) {
			routed.Destinations = []openwire.Destination{eventsQueue}
			crashTest(t, routed, func(_ *testing.T, r *crashRig) {
				const bulk = 3000 // which makes a transaction overflow to the store
				c := r.client("ann")
				c.put(eventsTopic, nil, 1)
				small, large := c.begin(), c.begin()
				c.put(eventsTopic, small, 2)
				for range bulk {
					m := c.numbered(eventsTopic, 3, large)
					m.Content = make([]byte, 2*kib)
					c.send(m)
				}
				c.putWith(eventsTopic, map[string]any{"n": int32(4), "AMQ_SCHEDULED_DELAY": int64(1000)})

				r.reconfigure(policy.Set{})
				r.reconfigure(policy.Set{Mirror: &policy.Mirror{Prefix: "mirror."}})
				r.reconfigure(policy.Set{})
				c.put(eventsTopic, nil, 5) // to a plain topic
				c.must(c.commit(small, true))
				c.must(c.commit(large, true))
				time.Sleep(2 * time.Second)
				r.wantDepth(eventsQueue, 3+bulk)
			})
		})
	}
}

func TestAnOpenTransactionFollowsARouteThatHasMoved(t *testing.T) {
	crashTest(t, forwarding(eventsTopic, eventsQueue), func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		tx := c.begin()
		c.put(eventsTopic, tx, 1)
		r.reconfigure(forwarding(eventsTopic, inbound))
		c.must(c.commit(tx, true))
		c.want(c.consume(inbound), 1)
		c.want(c.consume(eventsQueue))
	})
}

func TestALowerRepeatLimitSparesAnOpenTransaction(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		m := c.message(inbound, map[string]any{"AMQ_SCHEDULED_PERIOD": int64(10), "AMQ_SCHEDULED_REPEAT": int32(4)})
		m.TransactionID = c.begin()
		tx := m.TransactionID
		c.send(m)
		r.reconfigure(policy.Set{MaxScheduledRepeat: 1})
		c.must(c.commit(tx, true))
		time.Sleep(time.Second)
		r.wantDepth(inbound, 5)
	})
}

func TestAMemoryLimitBelowWhatIsHeldBlocksSendsAndLosesNothing(t *testing.T) {
	limited := func(limit int64) policy.Set {
		set := ruled(inbound, func(p *policy.Policy) { p.Spill = false })
		set.Limits.Memory = limit
		return set
	}
	crashTest(t, limited(64*mib), func(t *testing.T, r *crashRig) {
		const held = 40
		c := r.client("ann")
		message := func(n int) *openwire.Message {
			m := c.numbered(inbound, n, nil)
			m.Persistent, m.Content = false, make([]byte, 64*kib)
			return m
		}
		for n := range held {
			c.send(message(n))
		}
		r.reconfigure(limited(mib))
		result := make(chan error, 1)
		c.Send(message(held), func(_ *broker.Deferred, err error) { result <- err })
		c.deferred.Flush()
		time.Sleep(time.Minute + time.Millisecond)
		if _, limits := r.Gauges(); len(result) > 0 || limits.Memory != mib {
			t.Fatalf("the send was not blocked, under a limit of %d", limits.Memory)
		}
		r.wantDepth(inbound, held)

		r.reconfigure(limited(0))
		time.Sleep(100 * time.Millisecond)
		synctest.Wait()
		if len(result) == 0 {
			t.Fatal("the send is still blocked")
		}
		r.reconfigure(limited(mib))
		c.want(c.consume(inbound), series(0, held+1, 1)...)
	})
}
