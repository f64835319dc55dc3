package broker_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// flaggedIn returns the numbers that a new consumer gets as redelivered, and all that it gets.
func (r *crashRig) flaggedIn(info openwire.ConsumerInfo) (flagged, all map[int]bool) {
	c := r.client("ann")
	defer c.leave(broker.NoneDelivered)
	info.PrefetchSize, info.Selector = 10000, ""
	flagged, all = map[int]bool{}, map[int]bool{}
	for _, m := range c.received(c.subscribe(info)) {
		all[crashNumber(m)] = true
		if m.RedeliveryCounter > 0 {
			flagged[crashNumber(m)] = true
		}
	}
	return flagged, all
}

func TestCrashFlagsAllThatWasDispatchedAndLittleMore(t *testing.T) {
	for seed := range uint64(96) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			prioritized, selective, grouped, durable := seed&1 != 0, seed&2 != 0, seed&4 != 0, seed%24 >= 22
			info := openwire.ConsumerInfo{Destination: crashOrders}
			if durable {
				info = openwire.ConsumerInfo{Destination: openwire.Topic("orders"), SubscriptionName: "sub"}
			}
			opts := crashPolicy(func(p *policy.Policy) { p.Prioritized = prioritized })
			opts.Rules[0].Pattern = info.Destination
			crashTest(t, opts, func(t *testing.T, r *crashRig) {
				r.flaggedIn(info) // creates the subscription
				ann, sent := r.client("ann"), 0
				send := func(n int) {
					tx := openwire.LocalTransactionID{ConnectionID: ann.id, Value: ann.next()}
					ann.must(ann.Begin(tx))
					for range n {
						sent++
						m := ann.numbered(info.Destination, sent, tx)
						m.Priority = uint8(random.IntN(10))
						if grouped {
							m.GroupID = openwire.NewString(fmt.Sprint(sent % 7 / 6))
						}
						ann.send(m)
					}
					r.check(ann.commit(tx, true))
				}
				send(300 * random.IntN(3))

				held, prefetch := map[openwire.ConsumerID][]*openwire.Message{}, 0
				var consumers []openwire.ConsumerID
				for i := 0; i == 0 || !durable && i < 3 && random.IntN(2) == 0; i++ {
					own := info
					own.PrefetchSize = []int32{1, 1, 5, 8, 30}[random.IntN(5)]
					if selective && !durable {
						own.Selector = fmt.Sprintf("n %% %d = %d", 2+random.IntN(12), random.IntN(2))
					}
					prefetch += int(own.PrefetchSize)
					consumers = append(consumers, ann.subscribe(own))
				}
				dispatched := map[int]bool{}
				for step := random.IntN(150); step >= 0; step-- {
					id := consumers[random.IntN(len(consumers))]
					if random.IntN(6) == 0 {
						send(1 + random.IntN(20))
					} else if len(held[id]) > 0 {
						ann.ack(id, openwire.AckIndividual, held[id][0], nil)
						held[id] = held[id][1:]
					}
					for _, id := range consumers {
						for _, m := range ann.received(id) {
							held[id], dispatched[crashNumber(m)] = append(held[id], m), true
						}
					}
				}

				r.cutPower()
				flagged, all := r.flaggedIn(info)
				if most := max(2*prefetch, 16); len(flagged) > most {
					t.Errorf("%d are flagged, with a prefetch of %d in all", len(flagged), prefetch)
				}
				for n := range dispatched {
					if all[n] && !flagged[n] {
						t.Errorf("%d was dispatched, and is not flagged", n)
					}
				}
			})
		})
	}
}

func TestSingleFlagsAreTakenBack(t *testing.T) {
	for name, end := range map[string]func(*crashRig){
		"by a clean stop": (*crashRig).restart,
		"after a second": func(r *crashRig) {
			time.Sleep(2 * time.Second)
			r.cutPower()
		},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				ann := r.client("ann")
				for n := range 100 {
					ann.put(crashOrders, nil, n+1)
				}
				got := ann.want(ann.subscribe(openwire.ConsumerInfo{Destination: crashOrders, PrefetchSize: 2, Selector: "n > 50"}), 51, 52)
				ann.leave(got[0].MessageID.BrokerSequenceID)
				end(r)
				if flagged, _ := r.flaggedIn(openwire.ConsumerInfo{Destination: crashOrders}); len(flagged) != 1 || !flagged[51] {
					t.Errorf("%v are flagged, want only the one that the application saw", flagged)
				}
			})
		})
	}
}

func TestTheMarkShrinksWhenALargePrefetchLeaves(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann, bob := r.client("ann"), r.client("bob")
		for n := range 100 {
			ann.put(crashOrders, nil, n+1)
		}
		ann.want(ann.subscribe(openwire.ConsumerInfo{Destination: crashOrders, PrefetchSize: 1}), 1)
		bob.received(bob.consume(crashOrders))
		bob.leave(broker.NoneDelivered)
		time.Sleep(2 * time.Second)
		r.cutPower()
		if flagged, _ := r.flaggedIn(openwire.ConsumerInfo{Destination: crashOrders}); len(flagged) > 16 || !flagged[1] {
			t.Errorf("%v are flagged", flagged)
		}
	})
}

func TestDispatchFromABacklogNeedsFewSyncs(t *testing.T) {
	for _, selector := range []string{"", "n % 2 = 0"} {
		crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
			ann := r.client("ann")
			for n := range 2000 {
				ann.put(crashOrders, nil, n+1)
			}
			before := r.disk.Syncs()
			id := ann.subscribe(openwire.ConsumerInfo{Destination: crashOrders, PrefetchSize: 100, Selector: selector})
			consumed := 0
			for batch := ann.received(id); len(batch) > 0; batch = ann.received(id) {
				for _, m := range batch {
					ann.ack(id, openwire.AckStandard, m, nil)
					consumed++
				}
			}
			if syncs := r.disk.Syncs() - before; consumed < 1000 || syncs > consumed/3 {
				t.Errorf("selector %q: %d messages took %d syncs", selector, consumed, syncs)
			}
		})
	}
}
