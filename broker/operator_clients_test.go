package broker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

func TestBlockedSendsAreCountedAndTimed(t *testing.T) {
	full := ruled(inbound, func(p *policy.Policy) { p.StoreLimit = 1 })
	crashTest(t, full, func(t *testing.T, r *crashRig) {
		c := r.client("ann")
		c.must(c.AddProducer(&openwire.ProducerInfo{ProducerID: c.message(inbound, nil).ProducerID, Destination: inbound}))
		c.put(inbound, nil, 1)
		c.Send(c.numbered(inbound, 2, nil), func(*broker.Deferred, error) {})
		c.Send(c.numbered(inbound, 3, nil), func(*broker.Deferred, error) {})
		c.deferred.Flush()
		for _, waiting := range []int64{2, 1} {
			time.Sleep(time.Minute)
			if got := r.queue("in").BlockedSends; got != waiting {
				t.Fatalf("%d sends are blocked, want %d", got, waiting)
			}
			r.check(r.operator().Apply(context.Background(), broker.BulkOp{Action: broker.Purge, Queue: inbound}, new(broker.Progress)))
			time.Sleep(time.Second)
			synctest.Wait()
		}
		s := r.queue("in")
		if s.BlockedSends != 0 || s.EndedBlocks != 2 || s.TotalBlocked.Round(time.Minute) != 3*time.Minute {
			t.Errorf("%d sends are blocked, and %d were for %v", s.BlockedSends, s.EndedBlocks, s.TotalBlocked)
		}
		p := r.operator().Producers()[0]
		if blocked := time.Duration(p.BlockedMs) * time.Millisecond; p.Sent != 3 || p.BlockedSends != 2 || blocked.Round(time.Minute) != 2*time.Minute {
			t.Errorf("the producer is %+v", p)
		}
	})
}

func TestAForgottenGroupPassesToAnotherConsumer(t *testing.T) {
	for name, forget := range map[string]func(broker.Operator) error{
		"one": func(o broker.Operator) error { return o.ForgetGroup(inbound, "g") },
		"all": func(o broker.Operator) error { return o.ForgetGroups(inbound) },
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				c := r.client("ann")
				stuck := c.subscribe(openwire.ConsumerInfo{Destination: inbound, PrefetchSize: 1})
				for n := 1; n <= 3; n++ {
					m := c.numbered(inbound, n, nil)
					m.GroupID = openwire.NewString("g")
					c.send(m)
				}
				c.want(stuck, 1)
				idle := c.consume(inbound)
				c.want(idle)
				r.check(forget(r.operator()))
				c.want(idle, 2, 3)
				if owners, err := r.operator().Groups(inbound); err != nil || owners["g"] != idle {
					t.Errorf("the owners are %v, %v", owners, err)
				}
			})
		})
	}
}

func TestPurgingOneSubscriptionLeavesTheOthers(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		news := openwire.Topic("news")
		for _, name := range []string{"a", "b"} {
			r.check(r.operator().Subscribe(&openwire.ConsumerInfo{Destination: news, ClientID: "ann", SubscriptionName: name}))
		}
		r.client("bob").put(news, nil, 1, 2, 3)
		r.restart()
		r.check(r.operator().PurgeSubscription(context.Background(), "ann", "a", r.where("n = 2"), new(broker.Progress)))
		r.cutPower()
		var left []*openwire.Message
		r.check(r.operator().BrowseSubscription(context.Background(), "ann", "a", browser.Selection{}, 0, func(f broker.Found) bool {
			left = append(left, f.Message)
			return true
		}))
		if len(left) != 2 {
			t.Errorf("a browse finds %v", stockNumbers(left))
		}
		ann := r.client("ann")
		ann.want(ann.subscribe(openwire.ConsumerInfo{Destination: news, SubscriptionName: "a", PrefetchSize: 10}), 1, 3)
		ann.want(ann.subscribe(openwire.ConsumerInfo{Destination: news, SubscriptionName: "b", PrefetchSize: 10}), 1, 2, 3)
	})
}
