package broker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestOnlyRetainRequestsCountAgainstTheirShare(t *testing.T) {
	crashTest(t, policy.Set{Limits: policy.Limits{Memory: 16 << 20}}, func(t *testing.T, r *crashRig) {
		c := r.client("ann")
		send := func(to openwire.Destination, n, size int) {
			m := c.message(to, map[string]any{"n": int32(n), "ActiveMQ.Retain": true})
			m.SetText(strings.Repeat("x", size))
			c.send(m)
		}
		wantRetained := func(topic openwire.Destination, numbers ...int) {
			t.Helper()
			late := r.client("late")
			late.want(late.subscribe(openwire.ConsumerInfo{Destination: topic, Retroactive: true, PrefetchSize: 10}), numbers...)
			late.leave(broker.NoneDelivered)
		}
		a, b := openwire.Topic("a"), openwire.Topic("b")
		send(a, 1, 10)
		for range 100 {
			send(workQueue, 0, 100<<10)
		}
		send(a, 2, 10)
		wantRetained(a, 2)
		r.check(r.operator().Delete(workQueue))

		send(a, 3, 5<<20)
		send(b, 4, 4<<20)
		send(b, 5, 4<<20)
		wantRetained(b)
		others := func(e *logrus.Entry) bool { return !strings.Contains(e.Message, "ActiveMQ.Retain") }
		if logged := len(slices.DeleteFunc(r.log.AllEntries(), others)); logged != 1 {
			t.Errorf("two drops were logged %d times, want once", logged)
		}
		r.check(r.operator().Delete(a))
		send(b, 6, 4<<20)
		wantRetained(b, 6)
	})
}
