package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

func TestCachedSelectorsOfAllQueuesShareOneBound(t *testing.T) {
	opts := cachingSelectors()
	opts.Limits.Memory = 16 << 20
	crashTest(t, opts, func(t *testing.T, r *crashRig) {
		name := func(i int) string { return fmt.Sprintf("Consumer.%d.VirtualTopic.news", i) }
		visit := func(i int) {
			c := r.client("visitor")
			c.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue(name(i)), Selector: "s = '" + strings.Repeat("x", 50_000) + "'"})
			r.check(c.await(c.Sync))
			c.leave(broker.NoneDelivered)
		}
		sendAndWant := func(sizes map[int]int) {
			t.Helper()
			r.client(fmt.Sprint("sender", r.clients)).put(virtualNews, nil, 1)
			for i, want := range sizes {
				if got := int(r.queue(name(i)).Size); got != want {
					t.Errorf("queue %d has %d messages, want %d", i, got, want)
				}
			}
		}
		visit(0)
		visit(1)
		visit(2)
		sendAndWant(map[int]int{0: 0, 1: 0, 2: 1})

		r.restart()
		visit(3)
		r.check(r.operator().Delete(openwire.Queue(name(0))))
		visit(4)
		sendAndWant(map[int]int{1: 0, 2: 2, 3: 1, 4: 0})

		r.opts.Limits.Memory /= 2
		r.restart()
		sendAndWant(map[int]int{1: 0, 4: 1})
	})
}
