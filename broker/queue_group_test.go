package broker_test

import (
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

var groupedQueue = openwire.Queue("grouped")

func (p *peer) sendInGroup(group string, sequence int32) {
	m := p.message(groupedQueue, nil)
	m.GroupID, m.GroupSequence = openwire.NewString(group), sequence
	p.send(m)
}

// soleDelivery fails unless exactly one message has come.
func (p *peer) soleDelivery() broker.Outgoing {
	p.r.tb.Helper()
	got := p.deliveries()
	if len(got) != 1 {
		p.r.tb.Fatalf("%s got %d messages, want 1", p.id, len(got))
	}
	return got[0]
}

func TestARestartedGroupDoesNotOvertakeItsWaitingMessages(t *testing.T) {
	r := newRig(t, policy.Set{}, nil)
	owner, other := r.connect(), r.connect()
	consumer := owner.subscribe(openwire.ConsumerInfo{Destination: groupedQueue, PrefetchSize: 1})
	other.subscribe(openwire.ConsumerInfo{Destination: groupedQueue, PrefetchSize: 10})
	sequences := []int32{1, 2, 1}
	for _, sequence := range sequences {
		other.sendInGroup("a", sequence)
	}
	for _, sequence := range sequences {
		got := owner.soleDelivery()
		if got.Message.GroupSequence != sequence || got.FirstInGroup != (sequence == 1) {
			t.Fatalf("got sequence %d, first %v; want %d", got.Message.GroupSequence, got.FirstInGroup, sequence)
		}
		owner.ack(consumer, openwire.AckStandard, got.Message, nil)
	}
}

func TestConsumersThatWereFullKeepTheirTurn(t *testing.T) {
	r := newRig(t, policy.Set{}, nil)
	ann, bob, eve := r.connect(), r.connect(), r.connect()
	anns := ann.subscribe(openwire.ConsumerInfo{Destination: groupedQueue, PrefetchSize: 1})
	bobs := bob.subscribe(openwire.ConsumerInfo{Destination: groupedQueue, PrefetchSize: 1})
	eve.subscribe(openwire.ConsumerInfo{Destination: groupedQueue, PrefetchSize: 10})
	for range 4 {
		eve.send(eve.message(groupedQueue, nil))
	}
	bob.ack(bobs, openwire.AckStandard, bob.soleDelivery().Message, nil)
	ann.ack(anns, openwire.AckStandard, ann.soleDelivery().Message, nil)
	for _, next := range []*peer{ann, bob} {
		eve.send(eve.message(groupedQueue, nil))
		next.soleDelivery()
	}
}

func TestGroupsAreSpreadEvenlyAsConsumersJoin(t *testing.T) {
	r := newRig(t, policy.Set{}, nil)
	const consumers = 100
	var peers []*peer
	sender := r.connect()
	send := func() { sender.sendInGroup(string(rune('A'+sender.serial)), 0) }
	for range consumers {
		p := r.connect()
		p.subscribe(openwire.ConsumerInfo{Destination: groupedQueue, PrefetchSize: 10})
		peers = append(peers, p)
		send()
		send()
	}
	for range consumers {
		send()
	}
	for _, p := range peers {
		if got := len(p.deliveries()); got != 3 {
			t.Errorf("%s got %d groups, want 3", p.id, got)
		}
	}
}
