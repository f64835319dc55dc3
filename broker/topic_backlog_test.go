package broker_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var evictions = map[string]policy.Eviction{
	"oldest": policy.EvictOldest, "lowest_priority": policy.EvictLowestPriority, "superseded": policy.EvictSuperseded,
}

var prices = openwire.Topic("prices")

// limitedSubscriber returns a client whose subscriber has a prefetch of one, and may fall count messages behind.
func limitedSubscriber(tb testing.TB, eviction policy.Eviction, count int, prioritized bool) (*peer, openwire.ConsumerID) {
	chosen := policy.Default()
	chosen.Prioritized = prioritized
	chosen.PendingLimit = &policy.PendingLimit{Count: count, Eviction: eviction, Property: "key"}
	p := newRig(tb, policy.Set{Rules: []policy.Rule{{Pattern: prices, Policy: chosen}}}, nil).connect()
	return p, p.subscribe(openwire.ConsumerInfo{Destination: prices, PrefetchSize: 1})
}

func byPriority(a, b *openwire.Message) int { return cmp.Compare(a.Priority, b.Priority) }

// evict is the strategies as the manual words them, on a backlog in the order of arrival.
func evict(backlog []*openwire.Message, eviction policy.Eviction, prioritized bool) []*openwire.Message {
	var kept []*openwire.Message
	for i, m := range backlog {
		key, _ := m.Property("key")
		sameKey := func(newer *openwire.Message) bool {
			other, _ := newer.Property("key")
			return key != nil && key == other
		}
		if eviction != policy.EvictSuperseded || !slices.ContainsFunc(backlog[i+1:], sameKey) {
			kept = append(kept, m)
		}
	}
	if len(kept) < len(backlog) {
		return kept
	}
	victim := 0
	if prioritized || eviction == policy.EvictLowestPriority {
		victim = slices.Index(backlog, slices.MinFunc(backlog, byPriority))
	}
	return slices.Delete(backlog, victim, victim+1)
}

func TestEvictionAgreesWithAScanOfTheBacklog(t *testing.T) {
	const limit = 12
	for name, eviction := range evictions {
		for _, prioritized := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/prioritized=", prioritized), func(t *testing.T) {
				random := rand.New(rand.NewPCG(3, 4))
				p, id := limitedSubscriber(t, eviction, limit, prioritized)
				p.send(p.message(prices, nil))
				unacked := p.deliveries()[0].Message
				var backlog []*openwire.Message
				for step := range 3000 {
					if len(backlog) == 0 || random.IntN(10) >= 1+step/300%2*5 { // it falls behind and catches up by turns
						n := random.IntN(40)
						m := p.message(prices, map[string]any{"key": []any{int32(n), int32(n), fmt.Sprint(n), nil}[random.IntN(4)]})
						m.Priority = uint8(random.IntN(10))
						p.send(m)
						backlog = append(backlog, m)
						if len(backlog) > limit {
							backlog = evict(backlog, eviction, prioritized)
						}
						continue
					}
					next := 0
					if prioritized {
						next = slices.Index(backlog, slices.MaxFunc(backlog, byPriority))
					}
					p.ack(id, openwire.AckStandard, unacked, nil)
					unacked = p.deliveries()[0].Message
					if unacked.MessageID != backlog[next].MessageID {
						t.Fatalf("step %d delivered %s, want %s", step, unacked.MessageID, backlog[next].MessageID)
					}
					backlog = slices.Delete(backlog, next, next+1)
				}
			})
		}
	}
}

// overflow returns a function that sends one message to a subscriber that is at its limit.
func overflow(tb testing.TB, eviction policy.Eviction, count int) func() {
	p, _ := limitedSubscriber(tb, eviction, count, false)
	send := func() { p.send(p.message(prices, map[string]any{"key": p.serial + 1000})) }
	for range count + 2 {
		send()
	}
	return send
}

func TestEvictionByPropertyReadsEachMessageOnce(t *testing.T) {
	short := testing.AllocsPerRun(200, overflow(t, policy.EvictSuperseded, 10))
	if long := testing.AllocsPerRun(200, overflow(t, policy.EvictSuperseded, 2000)); long > 2*short {
		t.Errorf("a send takes %v allocations with a backlog of 2,000, and %v with one of 10", long, short)
	}
}

func BenchmarkEviction(b *testing.B) {
	for _, name := range []string{"oldest", "lowest_priority", "superseded"} {
		for _, count := range []int{10, 10000} {
			b.Run(fmt.Sprintf("%s/backlog=%d", name, count), func(b *testing.B) { repeat(b, overflow(b, evictions[name], count)) })
		}
	}
}
