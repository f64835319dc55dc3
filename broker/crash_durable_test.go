package broker_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var crashPrices = openwire.Topic("prices.eu")

func crashDurable(topic, selector string) openwire.ConsumerInfo {
	return openwire.ConsumerInfo{Destination: openwire.Topic(topic), SubscriptionName: "s", Selector: selector, PrefetchSize: 100}
}

// register leaves a subscription offline.
func (r *crashRig) register(clientID string, info openwire.ConsumerInfo) {
	c := r.client(clientID)
	c.subscribe(info)
	c.leave(broker.NoneDelivered)
	r.check(c.await(c.Sync))
}

func crashWantError(t *testing.T, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got error %v, want one that mentions %q", err, mention)
	}
}

func TestOfflineSubscriptionCollectsWhatItSelectsAcrossACrash(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		r.register("ann", crashDurable("prices.*", "n > 1"))
		r.client("bob").put(crashPrices, nil, 1, 2)
		r.cutPower()
		bob := r.client("bob")
		bob.put(openwire.Topic("prices.us"), nil, 1, 3)
		bob.put(openwire.Topic("news"), nil, 4)
		r.cutPower()

		ann := r.client("ann")
		got := ann.want(ann.subscribe(crashDurable("prices.*", " n > 1 ")), 2, 3)
		if got[0].Destination != crashPrices || got[1].Destination != openwire.Topic("prices.us") {
			t.Fatalf("the messages came by %s and %s", got[0].Destination, got[1].Destination)
		}
	})
}

func TestChangedSubscriptionStartsEmptyAndStaysChanged(t *testing.T) {
	noLocal := crashDurable("prices.eu", "")
	noLocal.NoLocal = true
	for name, changed := range map[string]openwire.ConsumerInfo{
		"selector": crashDurable("prices.eu", "n > 0"), "topic": crashDurable("prices.>", ""), "noLocal": noLocal,
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
				r.register("ann", crashDurable("prices.eu", ""))
				bob := r.client("bob")
				bob.put(crashPrices, nil, 1)
				r.register("ann", changed)
				bob.put(crashPrices, nil, 2)
				r.cutPower()
				ann := r.client("ann")
				ann.want(ann.subscribe(changed), 2)
			})
		})
	}
}

func TestNoLocalSubscriptionSkipsItsOwnConnectionEvenWithoutAConsumer(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		info := crashDurable("prices.eu", "")
		info.NoLocal = true
		ann := r.client("ann")
		id := ann.subscribe(info)
		ann.put(crashPrices, nil, 1)
		ann.must(ann.RemoveConsumer(id, broker.NoneDelivered))
		ann.put(crashPrices, nil, 2)
		r.client("bob").put(crashPrices, nil, 3)
		ann.want(ann.subscribe(info), 3)
	})
}

func TestUnsubscribeNeedsAnIdleSubscriptionAndFreesItsSpace(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann, info := r.client("ann"), crashDurable("prices.eu", "")
		id := ann.subscribe(info)
		ann.put(crashPrices, nil, 1)
		_, err := ann.AddConsumer(&info, nil)
		crashWantError(t, err, "Durable consumer is in use")
		crashWantError(t, ann.Unsubscribe("s"), "in use")
		if err := r.client("bob").Unsubscribe("s"); !errors.Is(err, broker.ErrInvalidDestination) {
			t.Fatalf("another client's unsubscribe ended with %v", err)
		}
		ann.must(ann.RemoveConsumer(id, broker.NoneDelivered))
		ann.must(ann.Unsubscribe("s"))
		r.check(ann.await(ann.Sync))
		if usage := r.Usage(); usage != (broker.Usage{}) {
			t.Errorf("the broker still uses %+v", usage)
		}
		r.cutPower()
		crashWantError(t, r.client("ann").Unsubscribe("s"), "no durable subscription")
	})
}

func TestSubscriptionIsAbandonedOnlyWhileTheBrokerRuns(t *testing.T) {
	crashTest(t, policy.Set{AbandonedSubscriptionTimeout: time.Hour}, func(t *testing.T, r *crashRig) {
		info := crashDurable("prices.eu", "")
		r.register("ann", info)
		r.register("bob", info)
		r.client("cy").put(crashPrices, nil, 1)
		r.check(r.shutDown())
		time.Sleep(2 * time.Hour)
		r.check(r.boot())

		time.Sleep(59 * time.Minute)
		ann := r.client("ann")
		ann.want(ann.subscribe(info), 1)
		time.Sleep(2 * time.Minute)
		crashWantError(t, r.client("bob").Unsubscribe("s"), "no durable subscription")
		time.Sleep(time.Hour)
		crashWantError(t, ann.Unsubscribe("s"), "in use")
	})
}

func TestSubscribersShareOneStoredBody(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		const size = 200 << 10
		subscribers := strings.Fields("a b c d e f g h i j")
		for _, name := range subscribers {
			r.register(name, crashDurable("prices.eu", ""))
		}
		r.restart()
		before, bob := r.disk.LosePower(0).Used(), r.client("bob")
		m := bob.numbered(crashPrices, 1, nil)
		m.Content = make([]byte, size)
		bob.send(m)
		r.restart()
		time.Sleep(time.Second)
		if grown := r.disk.LosePower(0).Used() - before; grown > 3*size {
			t.Errorf("%d bytes for %d subscribers take %d on disk", size, len(subscribers), grown)
		}
		for _, name := range subscribers {
			c := r.client(name)
			id := c.subscribe(crashDurable("prices.eu", ""))
			c.ack(id, openwire.AckStandard, c.want(id, 1)[0], nil)
		}
	})
}

func TestPendingLimitEvictsByItsStrategy(t *testing.T) {
	for eviction, want := range map[policy.Eviction][]int{
		policy.EvictOldest: {3, 4, 5}, policy.EvictLowestPriority: {2, 4, 5}, policy.EvictSuperseded: {2, 3, 5},
	} {
		chosen := policy.Default()
		chosen.PendingLimit = &policy.PendingLimit{Count: 3, Eviction: eviction, Property: "key"}
		crashTest(t, policy.Set{Rules: []policy.Rule{{Pattern: crashPrices, Policy: chosen}}}, func(_ *testing.T, r *crashRig) {
			ann := r.client("ann")
			id := ann.subscribe(openwire.ConsumerInfo{Destination: crashPrices, PrefetchSize: 1})
			for i, key := range []string{"a", "b", "c", "d", "d"} {
				m := ann.message(crashPrices, map[string]any{"n": int32(i + 1), "key": key})
				m.Priority = []uint8{4, 4, 1, 4, 4}[i]
				ann.send(m)
			}
			ann.must(ann.SetPrefetch(id, 10))
			ann.want(id, append([]int{1}, want...)...)
		})
	}
}
