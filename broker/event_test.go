package broker_test

import (
	"slices"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// A recorder wants some events of workQueue.
type recorder struct {
	wants broker.EventMask
	heard []broker.MessageEventKind
}

func (r *recorder) Interest(d openwire.Destination, _ *policy.Policy) broker.EventMask {
	if d != workQueue {
		return 0
	}
	return r.wants
}

func (r *recorder) Observe(_ *broker.Deferred, e broker.Event) {
	if m, ok := e.(broker.MessageEvent); ok {
		r.heard = append(r.heard, m.Kind)
	}
}

func TestEachListenerHearsWhatItWantsWithoutAdvisorySettings(t *testing.T) {
	b, err := broker.New(broker.Options{})
	r := &rig{tb: t, Broker: b}
	r.check(err)
	sends, acks := &recorder{wants: broker.Enqueued.Mask()}, &recorder{wants: broker.Consumed.Mask()}
	b.Listen(sends)
	b.Listen(acks)
	r.check(b.Start())
	defer func() { r.check(b.Close()) }()
	p := r.connect()
	defer p.drop()
	for _, queue := range []openwire.Destination{workQueue, openwire.Queue("other")} {
		consumer := p.subscribe(openwire.ConsumerInfo{Destination: queue, PrefetchSize: 1})
		p.send(p.message(queue, nil))
		p.ack(consumer, openwire.AckStandard, p.deliveries()[0].Message, nil)
	}
	if !slices.Equal(sends.heard, []broker.MessageEventKind{broker.Enqueued}) || !slices.Equal(acks.heard, []broker.MessageEventKind{broker.Consumed}) {
		t.Errorf("they heard %v and %v", sends.heard, acks.heard)
	}
}
