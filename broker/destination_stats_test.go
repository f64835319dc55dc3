package broker_test

import (
	"testing"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestOnlyAnOptimizingConsumerBelowItsBatchDefersAcks(t *testing.T) {
	for _, c := range []struct {
		optimized  bool
		held, want int64
	}{{true, 6, 6}, {true, 7, 0}, {false, 6, 0}} {
		r := newRig(t, policy.Set{}, nil)
		p := r.connect()
		p.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue("*"), PrefetchSize: 11, OptimizedAcknowledge: c.optimized})
		p.send(p.message(openwire.Queue("other"), nil))
		for range c.held {
			p.send(p.message(openwire.Queue("orders"), nil))
		}
		if got := r.queue("orders"); got.DeferredAcks != c.want || got.InFlight != c.held {
			t.Errorf("%+v: %d of %d are deferred", c, got.DeferredAcks, got.InFlight)
		}
	}
}
