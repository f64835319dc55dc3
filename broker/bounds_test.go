package broker_test

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var temporaries = flag.Int("temporaries", 5000, "how many queues TestTemporaryQueuesLeaveNoMemoryBehind makes; 1000000 is its full size")

func TestRetainedMessagesNeverHoldProducersBack(t *testing.T) {
	const limit = 64 << 10
	for _, c := range []struct{ count, topics int }{{count: 1000, topics: 1}, {count: 1, topics: 200}} {
		chosen := policy.Default()
		chosen.Retain.Count = c.count
		r := newRig(t, policy.Set{
			Limits: policy.Limits{Memory: limit, FailIfNoSpace: true},
			Rules:  []policy.Rule{{Pattern: openwire.Topic(">"), Policy: chosen}},
		}, nil)
		p := r.connect()
		for i := range 200 {
			m := p.message(openwire.Topic(fmt.Sprint("t", i%c.topics)), nil)
			m.Content = make([]byte, 1<<10)
			p.send(m)
		}
		if used := r.Usage().Memory; used < limit*3/4 || used >= limit {
			t.Errorf("%+v: %d bytes are retained, want most of %d", c, used, limit)
		}
	}
}

func TestLongGroupIDsAreForgottenSooner(t *testing.T) {
	p := newRig(t, policy.Set{}, nil).connect()
	consumer := p.subscribe(openwire.ConsumerInfo{Destination: workQueue, PrefetchSize: 10})
	padding := strings.Repeat("x", 32_000)
	isNew := func(group int) bool {
		m := p.message(workQueue, nil)
		m.GroupID = openwire.NewString(fmt.Sprint(group, padding))
		p.send(m)
		d := p.deliveries()[0]
		p.ack(consumer, openwire.AckIndividual, d.Message, nil)
		return d.FirstInGroup
	}
	for group := range 550 {
		isNew(group)
	}
	if recent, oldest := isNew(100), isNew(0); recent || !oldest {
		t.Errorf("forgotten: a recent group %t, the oldest %t; want only the oldest", recent, oldest)
	}
}

func TestTemporaryQueuesLeaveNoMemoryBehind(t *testing.T) {
	const perConnection, slack = 1000, 256 << 10 // the slack is less than the queues of one connection take
	r := newRig(t, policy.Set{}, nil)
	churn := func(connections int) (heap int64) {
		for range connections {
			p := r.connect()
			for i := range perConnection {
				name := openwire.Destination{Kind: openwire.KindTempQueue, Name: fmt.Sprintf("%s:%d", p.id, i)}
				p.must(p.AddDestination(&openwire.DestinationInfo{Destination: name}))
				p.send(p.message(name, nil))
				if i%2 == 0 {
					p.must(p.RemoveDestination(&openwire.DestinationInfo{Destination: name, OperationType: openwire.DestinationRemove}))
				}
			}
			p.drop()
			r.peers = nil
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := churn(1)
	grown := churn(*temporaries/perConnection) - before
	if left := r.Destinations(openwire.Destination{}); grown > slack || len(left) > 0 || r.Usage().Memory != 0 {
		t.Errorf("the heap grew by %d bytes; %d destinations and %d bytes of messages remain", grown, len(left), r.Usage().Memory)
	}
}
