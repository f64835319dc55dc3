package broker_test

import (
	"maps"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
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
