package broker_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector/selectortest"
)

// search returns the messages that a selector finds in a queue.
func (r *rig) search(queue openwire.Destination, text string) (found []*openwire.Message) {
	r.tb.Helper()
	r.check(r.operator().Browse(context.Background(), queue, r.where(text), 0, func(f broker.Found) bool {
		found = append(found, f.Message)
		return true
	}))
	return found
}

func idsOf(messages []*openwire.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.MessageID.String())
	}
	return ids
}

// settledOutgoing returns what p is sent until the broker has nothing left to do.
func (p *peer) settledOutgoing() (all []broker.Outgoing) {
	for before := -1; before < len(all); {
		before = len(all)
		time.Sleep(time.Second)
		all = append(all, p.deliveries()...)
	}
	return all
}

// The messages are in memory, spilled, stored, shared with another queue, moved, and in flight without their bodies.
func TestADeepQueueFindsWhatPlainEvaluationDoes(t *testing.T) {
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			g := selectortest.New(seed)
			set := ruled(inbound, func(p *policy.Policy) { p.Prioritized = seed == 1 })
			set.Limits.Memory = 4 * mib
			r := newRig(t, set, storetest.NewDisk())
			p := r.connect()
			vary := func(_ int, m *openwire.Message) {
				like := g.Message()
				m.MarshalledProperties, m.CorrelationID, m.Timestamp = like.MarshalledProperties, like.CorrelationID, like.Timestamp
				m.Persistent, m.Priority = g.IntN(3) > 0, uint8(4+g.IntN(2))
				m.Content = make([]byte, g.IntN(2)*g.IntN(2)*5000)
			}
			for range 3 {
				p.stock(inbound, 1500, vary)
				p.stock(openwire.Queue("in,out"), 300, vary)
				r.check(r.operator().Apply(t.Context(), broker.BulkOp{Action: broker.Move, Queue: outbound, To: inbound}, new(broker.Progress)))
				for range 15 {
					text, all := g.Selector(), r.contents(inbound)
					sel := r.where(text).Selector
					want := idsOf(slices.DeleteFunc(all, func(m *openwire.Message) bool { matched, _ := sel.Match(m); return !matched }))
					if got := idsOf(r.search(inbound, text)); !slices.Equal(got, want) {
						t.Fatalf("seed %d: %q finds %d messages, want %d", seed, text, len(got), len(want))
					}
					consumer := p.subscribe(openwire.ConsumerInfo{Destination: inbound, Selector: text, PrefetchSize: 20})
					var got []*openwire.Message
					for _, d := range p.settledOutgoing() {
						got = append(got, d.Message)
					}
					if first := want[:min(len(want), 20)]; !slices.Equal(idsOf(got), first) {
						t.Fatalf("seed %d: %q consumes %v, want %v", seed, text, idsOf(got), first)
					}
					inFlight := r.search(inbound, text)
					for _, m := range got[:len(got)/2] {
						p.ack(consumer, openwire.AckIndividual, m, nil)
					}
					p.must(p.RemoveConsumer(consumer, broker.UnknownDelivered))
					if p.deliveries(); !slices.Equal(idsOf(inFlight), want) {
						t.Fatalf("seed %d: with some in flight, %q finds %d messages, want %d", seed, text, len(inFlight), len(want))
					}
				}
				time.Sleep(time.Second) // acknowledgements reach the store lazily
				r.check(r.AuditBudget())
			}
			if usage := r.Usage(); usage.Spill == 0 || r.Passing() == 0 {
				t.Errorf("%d bytes are spilled and %d indexed, so little was shown", usage.Spill, r.Passing())
			}
		})
	}
}

func TestAnIndexFindsAMessageThatWasDamagedWhenItWasBuilt(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann := r.client("ann")
		ann.putAroundLarge()
		ann.stock(crashOrders, 2000, func(n int, m *openwire.Message) { r.check(m.SetProperties(map[string]any{"n": -n})) })
		blob := r.damageBlob()
		wantFound := func(want ...int) {
			t.Helper()
			if got := stockNumbers(r.search(crashOrders, "n > 1")); !slices.Equal(got, want) {
				t.Fatalf("found %v, want %v", got, want)
			}
		}
		wantFound(3)
		r.wantDamaged(1)
		r.flipBit(blob)
		time.Sleep(10 * time.Second)
		wantFound(2, 3)
	})
}

// BenchmarkDeepSearch times later searches of a queue on a disk in memory. "make bench-depth" has the first.
func BenchmarkDeepSearch(b *testing.B) {
	const depth = 200_000
	r := newRig(b, policy.Set{}, storetest.NewDisk())
	r.connect().stock(inbound, depth)
	for _, form := range []string{"n = %d", "n BETWEEN %d AND %[1]d.5", "n + 0 = %d"} {
		b.Run(form, func(b *testing.B) {
			r.search(inbound, fmt.Sprintf(form, depth))
			for n := 0; b.Loop(); n = (n + 7919) % depth {
				if found := r.search(inbound, fmt.Sprintf(form, n)); len(found) != 1 {
					b.Fatalf("found %d messages", len(found))
				}
			}
		})
	}
}
