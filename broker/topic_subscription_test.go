package broker_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

func TestLargeSubscriberSetGetsWhatItsSelectorsMatch(t *testing.T) {
	shapes := []string{
		"id = %d", "%d.0 = id", "id = '%d'", "JMSCorrelationID = '%d'", "id = %d AND zone = 1",
		"zone = 0 AND id > %d", "id = %d OR zone = 1", "id <> %d", "convert_string_expressions:id = %d",
	}
	names := []string{"prices", "prices.>", "*", "prices,*,>", "prices,prices"}
	random := rand.New(rand.NewPCG(1, 2))
	topic := openwire.Topic("prices")
	p := newRig(t, policy.Set{}, nil).connect()
	selectors := map[openwire.ConsumerID]*selector.Selector{}
	var order []openwire.ConsumerID
	join := func() {
		text := fmt.Sprintf(shapes[random.IntN(len(shapes))], random.IntN(5))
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
		n := random.IntN(5)
		id := []any{int8(n), int64(n), float32(n), fmt.Sprint(n), nil}[random.IntN(5)]
		m := p.message(topic, map[string]any{"id": id, "zone": int32(random.IntN(2))})
		m.CorrelationID = openwire.NewString(fmt.Sprint(random.IntN(5)))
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
			t.Fatalf("message %d, with id %T(%v), went to %v, want %v", i, id, id, got, want)
		}
	}
}
