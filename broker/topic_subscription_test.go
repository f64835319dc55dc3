package broker_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
	"github.com/amqd/amqd/selector/selectortest"
)

func TestLargeSubscriberSetGetsWhatItsSelectorsMatch(t *testing.T) {
	names := []string{"prices", "prices.>", "*", "prices,*,>", "prices,prices"}
	random := selectortest.New(1)
	topic := openwire.Topic("prices")
	p := newRig(t, policy.Set{}, nil).connect()
	selectors := map[openwire.ConsumerID]*selector.Selector{}
	var order []openwire.ConsumerID
	join := func() {
		text := random.Selector()
		id := p.subscribe(openwire.ConsumerInfo{Destination: openwire.Topic(names[random.IntN(len(names))]), Selector: text, PrefetchSize: 1000})
		parsed, err := selector.Parse(text)
		p.r.check(err)
		selectors[id], order = parsed, append(order, id)
	}
	for range 100 {
		join()
	}
	for i := range 300 {
		if i%3 == 0 {
			join()
			p.must(p.RemoveConsumer(order[0], broker.UnknownDelivered))
			delete(selectors, order[0])
			order = order[1:]
		}
		m, like := p.message(topic, nil), random.Message()
		m.MarshalledProperties, m.CorrelationID, m.Timestamp = like.MarshalledProperties, like.CorrelationID, like.Timestamp
		want, got := map[openwire.ConsumerID]int{}, map[openwire.ConsumerID]int{}
		for consumer, s := range selectors {
			if ok, err := s.Match(m); ok && err == nil {
				want[consumer] = 1
			}
		}
		p.send(m)
		for _, delivery := range p.deliveries() {
			got[delivery.Consumer.Info().ConsumerID]++
		}
		if !maps.Equal(got, want) {
			t.Fatalf("message %d went to %v, want %v", i, got, want)
		}
	}
}

func TestEveryTopicFollowsTheSubscriptionsThatMatchIt(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	name := func(choices ...string) openwire.Destination {
		segments := make([]string, 1+random.IntN(3))
		for i := range segments {
			segments[i] = choices[random.IntN(len(choices))]
		}
		return openwire.Topic(strings.Join(segments, "."))
	}
	p := newRig(t, policy.Set{}, nil).connect()
	var open []openwire.ConsumerID
	patterns := map[openwire.ConsumerID]string{}
	for range 2000 {
		pattern := name("a", "a", "b", "b", "*", ">")
		id := p.subscribe(openwire.ConsumerInfo{Destination: pattern, PrefetchSize: 100})
		patterns[id], open = pattern.Name, append(open, id)
		for range random.IntN(len(open)/2 + 1) {
			p.must(p.RemoveConsumer(open[0], broker.NoneDelivered))
			open = open[1:]
		}
		topic := name("a", "b")
		p.send(p.message(topic, nil))
		want := slices.DeleteFunc(slices.Clone(open), func(id openwire.ConsumerID) bool { return !wildcard.Match(patterns[id], topic.Name) })
		if got := len(p.deliveries()); got != len(want) {
			t.Fatalf("a message to %s went to %d subscribers, want %d", topic, got, len(want))
		}
	}
}
