package broker_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func repeat(b *testing.B, step func()) {
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

// besideOthers runs a step's benchmark with few and with many things that should not matter to it.
func besideOthers(b *testing.B, prepare func(b *testing.B, others int) (step func())) {
	for _, others := range []int{10, 10000} {
		b.Run(fmt.Sprint("others=", others), func(b *testing.B) { repeat(b, prepare(b, others)) })
	}
}

// churn gives a topic subscribers with equality selectors. Each step then opens
// and closes a subscription to churned, and sends a message that one selector
// matches. asked counts the subscribers that had to look at one.
func churn(tb testing.TB, churned openwire.Destination, subscribers int) (step func(), asked *int) {
	p, asked := newRig(tb, policy.Set{}, nil).connect(), new(int)
	for i := range subscribers {
		_, err := p.AddConsumer(&openwire.ConsumerInfo{
			ConsumerID:  openwire.ConsumerID{ConnectionID: p.id, SessionID: 1, Value: p.next()},
			Destination: prices, Selector: fmt.Sprint("user = ", i),
		}, func(*openwire.Message) bool {
			*asked++
			return false
		})
		p.must(err)
	}
	return func() {
		p.must(p.RemoveConsumer(p.subscribe(openwire.ConsumerInfo{Destination: churned}), broker.NoneDelivered))
		p.send(p.message(prices, map[string]any{"user": int32(7)}))
	}, asked
}

func TestSubscriptionsThatComeAndGoLeaveTheSelectorIndexAlone(t *testing.T) {
	for _, churned := range []string{"news", "prices", ">"} {
		step, asked := churn(t, openwire.Topic(churned), 500)
		for range 20 {
			step()
		}
		if *asked != 20 {
			t.Errorf("with churn on %s, 20 messages for one subscriber were shown to %d", churned, *asked)
		}
	}
}

func BenchmarkSendBesideChurn(b *testing.B) {
	for _, churned := range []string{"news", "prices"} {
		b.Run(churned, func(b *testing.B) {
			besideOthers(b, func(b *testing.B, others int) func() {
				step, _ := churn(b, openwire.Topic(churned), others)
				return step
			})
		})
	}
}

// Each round of sends to many topics follows a subscription that came and went, or none.
func BenchmarkSendToManyTopicsBesideChurn(b *testing.B) {
	for _, churned := range []string{"", "prices.eu.other", "news.>", "prices.>"} {
		b.Run("churn="+churned, func(b *testing.B) {
			r := newRig(b, policy.Set{}, nil)
			p, sends := r.connect(), make([]func(), 1000)
			for i := range sends {
				sends[i] = relay(r, openwire.Topic(fmt.Sprint("prices.eu.", i)), 1, "")
			}
			for i := 0; b.Loop(); i = (i + 1) % len(sends) {
				if i == 0 && churned != "" {
					p.must(p.RemoveConsumer(p.subscribe(openwire.ConsumerInfo{Destination: openwire.Topic(churned)}), broker.NoneDelivered))
				}
				sends[i]()
			}
		})
	}
}

func BenchmarkQueueBesideIdleSelectors(b *testing.B) {
	besideOthers(b, func(b *testing.B, others int) func() {
		r, queue := newRig(b, policy.Set{}, nil), openwire.Queue("q")
		p := r.connect()
		for i := range others {
			p.subscribe(openwire.ConsumerInfo{Destination: queue, Selector: fmt.Sprintf("key = '%d'", i), PrefetchSize: 1})
		}
		return relay(r, queue, 1, "key = 'val'")
	})
}

func BenchmarkVirtualTopicBesideOtherNames(b *testing.B) {
	for name, other := range map[string]string{"plain": "Consumer.%d.VirtualTopic.%[1]d", "wildcard": "Consumer.%d.VirtualTopic.%[1]d.>"} {
		b.Run(name, func(b *testing.B) {
			besideOthers(b, func(b *testing.B, others int) func() {
				opts := policy.Set{VirtualTopics: []policy.VirtualTopic{policy.DefaultVirtualTopic()}}
				for i := range others {
					opts.Destinations = append(opts.Destinations, openwire.Queue(fmt.Sprintf(other, i)))
				}
				return relayFrom(newRig(b, opts, nil), openwire.Topic("VirtualTopic.mine"), openwire.Queue("Consumer.me.VirtualTopic.mine"), 1, "")
			})
		})
	}
}

func BenchmarkSendBesideComposites(b *testing.B) {
	besideOthers(b, func(b *testing.B, others int) func() {
		var opts policy.Set
		for i := range others {
			opts.Composites = append(opts.Composites, policy.Composite{
				Source:  openwire.Queue(fmt.Sprint("from.", i)),
				Targets: []policy.CompositeTarget{{Destination: openwire.Queue(fmt.Sprint("to.", i))}},
			})
		}
		return relay(newRig(b, opts, nil), openwire.Queue("q"), 1, "")
	})
}

func BenchmarkWildcardConsumerBesideOtherQueues(b *testing.B) {
	besideOthers(b, func(b *testing.B, others int) func() {
		opts := policy.Set{Destinations: []openwire.Destination{openwire.Queue("eu.orders")}}
		for i := range others {
			opts.Destinations = append(opts.Destinations, openwire.Queue(fmt.Sprint(i, ".invoices")))
		}
		p := newRig(b, opts, nil).connect()
		step := func() {
			p.must(p.RemoveConsumer(p.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue("*.orders")}), broker.NoneDelivered))
		}
		step() // builds the index
		return step
	})
}

func BenchmarkExclusiveConsumerBesideStandbys(b *testing.B) {
	besideOthers(b, func(b *testing.B, others int) func() {
		queue, chosen := openwire.Queue("q"), policy.Default()
		chosen.AllConsumersExclusive = true
		return relay(newRig(b, policy.Set{Rules: []policy.Rule{{Pattern: queue, Policy: chosen}}}, nil), queue, 1+others, "")
	})
}

// limitedTopic returns a broker on which each subscription to prices has a memory limit of its own.
func limitedTopic(tb testing.TB, limit int64) *rig {
	chosen := policy.Default()
	chosen.MemoryLimit, chosen.Spill, chosen.FlowControl, chosen.FailIfNoSpace = limit, false, true, true
	return newRig(tb, policy.Set{Rules: []policy.Rule{{Pattern: prices, Policy: chosen}}}, nil)
}

func TestAFullSubscriptionHoldsBackOnlyWhatItWants(t *testing.T) {
	for _, selector := range []string{"user = 1", "user + 0 < 2"} { // with an index, and without
		p := limitedTopic(t, 1).connect()
		p.subscribe(openwire.ConsumerInfo{Destination: prices, Selector: selector})
		send := func(user int32) error {
			return p.await(func(done broker.Reply) { p.Send(p.message(prices, map[string]any{"user": user}), done) })
		}
		p.r.check(send(1))
		if wanted, unwanted := send(1), send(2); !errors.Is(wanted, broker.ErrNoSpace) || unwanted != nil {
			t.Errorf("with %s full, a message that it wants got %v, and another got %v", selector, wanted, unwanted)
		}
	}
}

func BenchmarkSendToALimitedTopicBesideOtherSelectors(b *testing.B) {
	besideOthers(b, func(b *testing.B, others int) func() {
		r := limitedTopic(b, 1<<20)
		p := r.connect()
		for i := range others {
			p.subscribe(openwire.ConsumerInfo{Destination: prices, Selector: fmt.Sprintf("key = '%d'", i)})
		}
		return relay(r, prices, 1, "key = 'val'")
	})
}
