package broker_test

import (
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func TestAStopHandsNothingOnAndOnlyFlags(t *testing.T) {
	for _, flags := range []bool{true, false} {
		chosen := policy.Default()
		chosen.FlagRedeliveredAfterCrash = flags
		orders := openwire.Queue("orders")
		r := newRig(t, policy.Set{Rules: []policy.Rule{{Pattern: orders, Policy: chosen}}}, storetest.NewDisk())
		sender := r.connect()
		m := sender.message(orders, nil)
		m.Persistent = true
		sender.send(m)

		for stops := range 4 {
			busy, idle := r.connect(), r.connect()
			consumer := busy.subscribe(openwire.ConsumerInfo{Destination: orders, PrefetchSize: 1})
			got := busy.awaitDeliveries(1)[0].Message
			want := int32(0)
			if flags && stops > 0 {
				want = 1
			}
			if got.RedeliveryCounter != want {
				t.Fatalf("flags %v: after %d stops the count is %d, want %d", flags, stops, got.RedeliveryCounter, want)
			}
			if stops%2 == 1 {
				tx := openwire.LocalTransactionID{ConnectionID: busy.id, Value: 1}
				busy.must(busy.Begin(tx))
				busy.ack(consumer, openwire.AckStandard, got, tx)
			}
			idle.subscribe(openwire.ConsumerInfo{Destination: orders, PrefetchSize: 1})

			r.StopDispatch()
			busy.drop()
			if handed := idle.deliveries(); len(handed) > 0 {
				t.Fatalf("flags %v: the message was handed on during the stop", flags)
			}
			r.stop()
			r.start()
		}
	}
}

// awaitDeliveries waits for at least n, which may have to come from the disk.
func (p *peer) awaitDeliveries(n int) (all []broker.Outgoing) {
	for all = p.deliveries(); len(all) < n; all = append(all, p.deliveries()...) {
		p.r.check(p.await(p.Sync))
	}
	return all
}
