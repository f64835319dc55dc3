package broker_test

import (
	"fmt"
	"testing"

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
