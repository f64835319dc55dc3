package broker_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func (r *rig) backlog(ctx context.Context, name openwire.Destination) broker.Backlog {
	all, err := r.operator().Backlogs(ctx)
	r.check(err)
	return all[slices.IndexFunc(all, func(b broker.Backlog) bool { return b.Destination == name })]
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestOldestMessageIsReadOnceAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, policy.Set{}, storetest.NewDisk())
		p, news, first := r.connect(), openwire.Topic("news"), time.Now()
		p.subscribe(openwire.ConsumerInfo{Destination: news, SubscriptionName: "digest", PrefetchSize: 1})
		for range 3 {
			p.stock(inbound, 1)
			p.stock(news, 1)
			time.Sleep(time.Hour)
		}
		r.stop()
		r.start()
		for _, name := range []openwire.Destination{inbound, news} {
			if got := r.backlog(ended(), name); got.Size != 3 || !got.Oldest.IsZero() {
				t.Errorf("with no time to read, got %+v", got)
			}
		}
		r.backlog(t.Context(), inbound)
		for _, name := range []openwire.Destination{inbound, news} {
			if got := r.backlog(ended(), name); !got.Oldest.Equal(first) || (got.Subscription == "digest") != name.IsTopic() {
				t.Errorf("got %+v, want %v", got, first)
			}
		}
	})
}

// The messages move between memory, the spill, the store and consumers, and leave in any order.
func TestOldestMessageFollowsTheQueue(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			rule := policy.Rule{Pattern: inbound, Policy: policy.Default()}
			rule.Policy.Prioritized = seed%2 == 0
			rule.Policy.MemoryLimit = 64 << 10
			r := newRig(t, policy.Set{Rules: []policy.Rule{rule}}, storetest.NewDisk())
			var held []*openwire.Message // in order of arrival
			for step := range 60 {
				time.Sleep(time.Second)
				p := r.connect()
				switch action := random.IntN(10); {
				case action < 6 || step == 0:
					m := p.message(inbound, map[string]any{"kind": random.IntN(3)})
					m.Persistent, m.Priority = random.IntN(2) == 0, uint8(random.IntN(3))
					m.SetBytes(make([]byte, random.IntN(40<<10)))
					p.send(m)
					held = append(held, m)
				case action < 9:
					consumer := p.consumeIn(2, []string{"", "kind = 1", "kind = 2"}[random.IntN(3)])
					synctest.Wait()
					for _, out := range p.deliveries() {
						if random.IntN(3) > 0 {
							p.ack(consumer, openwire.AckIndividual, out.Message, nil)
							held = slices.DeleteFunc(held, func(m *openwire.Message) bool { return m.MessageID.Equal(out.Message.MessageID) })
						}
					}
				default:
					r.stop()
					r.start()
					held = slices.DeleteFunc(held, func(m *openwire.Message) bool { return !m.Persistent })
					p = r.connect()
				}
				var want time.Time
				if len(held) > 0 {
					want = time.UnixMilli(held[0].BrokerInTime)
				}
				for _, when := range []string{"before", "after"} {
					if got := r.backlog(t.Context(), inbound); !got.Oldest.Equal(want) || got.Size != int64(len(held)) {
						t.Fatalf("seed %d, step %d, %s its client left: got %+v, want %d since %v", seed, step, when, got, len(held), want)
					}
					p.drop()
				}
			}
		})
	}
}
