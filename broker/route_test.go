package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

func TestWideFanOutReachesEachQueueOnce(t *testing.T) {
	opts := broker.Options{VirtualTopics: []broker.VirtualTopic{broker.DefaultVirtualTopic()}}
	to := "topic://VirtualTopic.news"
	for i := range 50 {
		queue := openwire.Queue(fmt.Sprintf("Consumer.%d.VirtualTopic.news", i))
		opts.Destinations = append(opts.Destinations, queue)
		to += "," + queue.Name
	}
	r := newRig(t, opts, nil)
	p := r.connect()
	p.send(p.message(openwire.Queue(to), nil))
	for _, queue := range opts.Destinations {
		if size := r.queue(queue.Name).Size; size != 1 {
			t.Errorf("%s holds %d messages, want 1", queue, size)
		}
	}
}

func TestCompositeOutlivesItsTemporaryMember(t *testing.T) {
	crashTest(t, broker.Options{}, func(_ *testing.T, r *crashRig) {
		c, owner := r.client("ann"), r.client("bob")
		temporary := openwire.Destination{Kind: openwire.KindTempQueue, Name: string(owner.id) + ":1"}
		owner.must(owner.AddDestination(&openwire.DestinationInfo{Destination: temporary}))
		both := openwire.Queue(temporary.String() + "," + workQueue.Name)

		c.putWith(both, map[string]any{"n": int32(2), "AMQ_SCHEDULED_DELAY": int64(1000)})
		tx := openwire.LocalTransactionID{ConnectionID: c.id, Value: 1}
		c.must(c.Begin(tx))
		c.put(both, tx, 1)
		owner.drop()
		r.check(c.commit(tx, true))
		time.Sleep(2 * time.Second)
		c.want(c.consume(workQueue), 1, 2)
	})
}
