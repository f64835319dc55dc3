package broker_test

import (
	"fmt"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// relay returns a function that takes one non-persistent message from its send to its acks.
func relay(r *rig, to openwire.Destination, consumers int, selector string) func() {
	return relayFrom(r, to, to, consumers, selector)
}

// relayFrom is relay with consumers of another destination, which the first one feeds.
func relayFrom(r *rig, to, from openwire.Destination, consumers int, selector string) func() {
	producer, receiver := r.connect(), r.connect()
	for range consumers {
		receiver.subscribe(openwire.ConsumerInfo{Destination: from, PrefetchSize: 1000, Selector: selector})
	}
	m := producer.message(to, map[string]any{"key": "val"})
	m.Content = make([]byte, 1024)
	var batch []broker.Outgoing
	ack := &openwire.MessageAck{AckType: openwire.AckStandard, MessageCount: 1}
	done := func(_ *broker.Deferred, err error) { r.check(err) }
	return func() {
		m.MessageID.ProducerSequenceID++ // the broker has let go of it
		producer.Send(m, done)
		producer.deferred.Flush()
		delivered := 0
		for batch = receiver.outbox.Take(receiver.deferred, batch); len(batch) > 0; batch = receiver.outbox.Take(receiver.deferred, batch) {
			for _, d := range batch {
				ack.ConsumerID, ack.LastMessageID = d.Consumer.Info().ConsumerID, m.MessageID
				r.check(receiver.Ack(ack))
				delivered++
			}
		}
		if receiver.deferred.Flush(); delivered == 0 {
			r.tb.Fatal("nothing was delivered")
		}
	}
}

func TestAMessageCostsOneAllocationForEachConsumer(t *testing.T) {
	for _, c := range []struct {
		to        openwire.Destination
		consumers int
		selector  string
		want      float64
	}{
		{openwire.Queue("plain"), 1, "", 1},
		{openwire.Queue("selected"), 1, "key = 'val'", 1},
		{openwire.Topic("fanned"), 10, "", 11}, // and one to share the message's size
	} {
		if got := testing.AllocsPerRun(2000, relay(newRig(t, policy.Set{}, nil), c.to, c.consumers, c.selector)); got > c.want {
			t.Errorf("%s: %v allocations, want %v", c.to, got, c.want)
		}
	}
}

func BenchmarkDispatch(b *testing.B) {
	for _, to := range []openwire.Destination{openwire.Queue("q"), openwire.Topic("t")} {
		for _, consumers := range []int{1, 10, 1000} {
			b.Run(fmt.Sprintf("%s/consumers=%d", to.Kind, consumers), func(b *testing.B) {
				step := relay(newRig(b, policy.Set{}, nil), to, consumers, "")
				b.ReportAllocs()
				for b.Loop() {
					step()
				}
			})
		}
	}
}
