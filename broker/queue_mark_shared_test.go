package broker_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestCrashFlagsLittleForConsumersOfManyQueues(t *testing.T) {
	const queues = 30
	all := openwire.ConsumerInfo{Destination: openwire.Queue("w.>")}
	composite := "w.0"
	for i := 1; i < queues; i++ {
		composite += fmt.Sprint(",w.", i)
	}
	for seed := range uint64(32) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			prioritized, mixed, drains := seed&1 != 0, seed&2 != 0, seed&4 != 0
			opts := crashPolicy(func(p *policy.Policy) { p.Prioritized = prioritized })
			opts.Rules[0].Pattern = all.Destination
			crashTest(t, opts, func(t *testing.T, r *crashRig) {
				ann, sent := r.client("ann"), 0
				send := func(n int) {
					tx := openwire.LocalTransactionID{ConnectionID: ann.id, Value: ann.next()}
					ann.must(ann.Begin(tx))
					for range n {
						sent++
						m := ann.numbered(openwire.Queue(fmt.Sprint("w.", random.IntN(queues))), sent, tx)
						m.Priority, m.Persistent = uint8(random.IntN(10)), !mixed || random.IntN(2) == 0
						ann.send(m)
					}
					r.check(ann.commit(tx, true))
				}
				send(200)

				var consumers []openwire.ConsumerID
				prefetch := 0
				for i := range 1 + random.IntN(3) {
					info := all
					if seed&8 != 0 {
						info.Destination = openwire.Queue(composite)
					}
					if i > 0 && seed&16 != 0 {
						info.Selector = "n % 3 = 0"
					}
					info.PrefetchSize = []int32{1, 1, 5, 20}[random.IntN(4)]
					prefetch += int(info.PrefetchSize)
					consumers = append(consumers, ann.subscribe(info))
				}
				held, dispatched := map[openwire.ConsumerID][]*openwire.Message{}, map[int]bool{}
				ackOneEach := func() (acked bool) {
					for _, id := range consumers {
						if len(held[id]) > 0 {
							ann.ack(id, openwire.AckIndividual, held[id][0], nil)
							held[id], acked = held[id][1:], true
						}
					}
					for _, id := range consumers {
						for _, m := range ann.received(id) {
							held[id], dispatched[crashNumber(m)] = append(held[id], m), true
						}
					}
					return acked
				}
				for range 1 + random.IntN(40) {
					send(random.IntN(4))
					ackOneEach()
				}
				for more := drains; more; {
					more = ackOneEach()
				}
				if drains && len(dispatched) != sent {
					t.Errorf("%d of %d were dispatched", len(dispatched), sent)
				}

				r.check(ann.await(ann.Sync))
				r.cutPower()
				flagged, left := r.flaggedIn(all)
				if len(flagged) > max(2*prefetch, 16) {
					t.Errorf("%d are flagged, with a prefetch of %d in all", len(flagged), prefetch)
				}
				for n := range dispatched {
					if left[n] && !flagged[n] {
						t.Errorf("%d was dispatched, and is not flagged", n)
					}
				}
			})
		})
	}
}

func TestAQueueThatStopsDispatchingHoldsUpNoOther(t *testing.T) {
	first := openwire.Queue("w.1")
	for name, stop := range map[string]func(*crashRig){
		"paused":  func(r *crashRig) { r.check(r.operator().SetPaused(first, true)) },
		"emptied": func(r *crashRig) { r.client("bob").consume(first) },
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
				ann := r.client("ann")
				ann.put(first, nil, 1, 2, 3, 4)
				id := ann.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue("w.>"), PrefetchSize: 2})
				got := ann.want(id, 1, 2)
				ann.ack(id, openwire.AckIndividual, got[0], nil)
				ann.want(id, 3) // 4 is flagged with it
				stop(r)
				ann.put(openwire.Queue("w.2"), nil, 5, 6)
				ann.want(id)
				ann.ack(id, openwire.AckIndividual, got[1], nil)
				ann.want(id, 5)
			})
		})
	}
}
