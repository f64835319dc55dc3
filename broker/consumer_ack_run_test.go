package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// playAcks acknowledges a random few of the deliveries from two queues, mostly in order, and
// returns what a later consumer gets. Each message is sent to one queue or to both.
func playAcks(t *testing.T, seed uint64, inRuns bool) (left []string, gathered int) {
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRig(t, policy.Set{}, nil)
	sender, worker := r.connect(), r.connect()
	both := openwire.Queue("a,b")
	consumer := worker.subscribe(openwire.ConsumerInfo{Destination: both, PrefetchSize: 1000})
	for range 100 {
		sender.send(sender.message([]openwire.Destination{openwire.Queue("a"), both}[random.IntN(2)], nil))
	}
	held := worker.deliveries()
	var run broker.AckRun
	kind, namesFirst := openwire.AckStandard, true
	for range 80 {
		i := 0
		if random.IntN(10) == 0 {
			i = random.IntN(4)
			kind, namesFirst = []openwire.AckType{openwire.AckStandard, openwire.AckIndividual}[random.IntN(2)], random.IntN(2) == 0
		}
		m := held[i].Message
		if random.IntN(20) > 0 { // or else it is acknowledged twice
			held = slices.Delete(held, i, i+1)
		}
		ack := &openwire.MessageAck{ConsumerID: consumer, Destination: m.Destination, AckType: kind, LastMessageID: m.MessageID, MessageCount: 1}
		if namesFirst {
			ack.FirstMessageID = m.MessageID
		}
		if inRuns && run.Add(ack) {
			gathered++
			continue
		}
		if !run.Empty() {
			worker.must(worker.AckAll(&run))
		}
		worker.must(worker.Ack(ack))
	}
	if !run.Empty() {
		worker.must(worker.AckAll(&run))
	}
	worker.drop()
	for _, name := range both.Members() {
		sender.subscribe(openwire.ConsumerInfo{Destination: name, PrefetchSize: 1000})
		for _, d := range sender.deliveries() {
			left = append(left, fmt.Sprint(name, d.Message.MessageID.ProducerSequenceID))
		}
	}
	return left, gathered
}

func TestARunOfAcksDoesWhatEachWould(t *testing.T) {
	for seed := range uint64(100) {
		got, gathered := playAcks(t, seed, true)
		want, _ := playAcks(t, seed, false)
		if !slices.Equal(got, want) || gathered < 20 {
			t.Fatalf("seed %d: with %d acks in runs, these are left:\n%v\nwant\n%v", seed, gathered, got, want)
		}
	}
}
