package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestWideFanOutReachesEachQueueOnce(t *testing.T) {
	opts := policy.Set{VirtualTopics: []policy.VirtualTopic{policy.DefaultVirtualTopic()}}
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
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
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

func TestVirtualTopicReachesTheQueuesThatAreNamedForIt(t *testing.T) {
	for _, c := range []struct{ prefix, postfix, reached, missed string }{
		{"C.*.", "", "C.a.V.x,C.b.V.x,C.a.V.*,C.a.V.x.>,C.a.>,C.>", "*.a.V.x,C.a.V.y,C.a.V.x.y,C.a.V,C.V.x,D.a.V.x,C.a,C.a.V.y.>"},
		{"C.*.*.", "", "C.a.b.V.x", "C.a.V.x"},
		{"C.*.of_", "", "C.a.of_V.x,C.a.*.x", "C.a.V.x"},
		{"", ".*.in", "V.x.a.in,V.x.b.in", "V.x,V.x.a.out,V.y.a.in"},
	} {
		r := newRig(t, policy.Set{
			VirtualTopics: []policy.VirtualTopic{{Pattern: "V.>", Prefix: c.prefix, Postfix: c.postfix}},
			Destinations:  []openwire.Destination{openwire.Queue(c.reached), openwire.Queue(c.missed)},
		}, nil)
		p := r.connect()
		p.send(p.message(openwire.Topic("V.x"), nil))
		var got []string
		for _, q := range r.Destinations(openwire.Queue(">")) {
			got = append(got, slices.Repeat([]string{q.Destination.Name}, int(q.Size))...)
		}
		if want := slices.Sorted(strings.SplitSeq(c.reached, ",")); !slices.Equal(got, want) {
			t.Errorf("with %q and %q, V.x reached %q, want %q", c.prefix, c.postfix, got, want)
		}
	}
}

func TestVirtualTopicForgetsADeletedQueue(t *testing.T) {
	name := openwire.Queue("Consumer.a.VirtualTopic.x")
	r := newRig(t, policy.Set{VirtualTopics: []policy.VirtualTopic{policy.DefaultVirtualTopic()}, Destinations: []openwire.Destination{name}}, nil)
	p := r.connect()
	p.send(p.message(openwire.Topic("VirtualTopic.x"), nil))
	p.must(p.RemoveDestination(&openwire.DestinationInfo{Destination: name}))
	p.send(p.message(openwire.Topic("VirtualTopic.x"), nil))
	if left := r.Destinations(name); len(left) > 0 {
		t.Errorf("a send brought the queue back: %+v", left)
	}
}
