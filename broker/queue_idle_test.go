package broker_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
	"github.com/amqd/amqd/selector/selectortest"
)

func TestAMessageIsNotShownToIdleSelectors(t *testing.T) {
	r, asked := newRig(t, policy.Set{}, nil), 0
	p := r.connect()
	for i := range 500 {
		_, err := p.AddConsumer(&openwire.ConsumerInfo{
			ConsumerID:  openwire.ConsumerID{ConnectionID: p.id, SessionID: 1, Value: p.next()},
			Destination: inbound, Selector: fmt.Sprintf("key LIKE '%d%%'", i), PrefetchSize: 1,
		}, func(*openwire.Message) bool {
			asked++
			return true
		})
		p.must(err)
	}
	step := relay(r, inbound, 1, "key = 'val'")
	for range 20 {
		step()
	}
	asked = 0
	if step(); asked > 0 {
		t.Errorf("a message was shown to %d consumers that cannot want it", asked)
	}
}

// crowdedHistory plays one random series of events, and returns who got what. It wraps each selector in form.
// It fails if a message waits that a consumer with nothing in hand wants. disk may be nil.
func crowdedHistory(t *testing.T, seed uint64, form string, disk *storetest.Disk) (history []string) {
	synctest.Test(t, func(t *testing.T) {
		g := selectortest.New(seed)
		set := ruled(inbound, func(p *policy.Policy) { p.Prioritized = seed%2 == 1 })
		r := newRig(t, set, disk)
		p := r.connect()
		held := map[int64][]*openwire.Message{}
		selectors := map[int64]*selector.Selector{}
		id := func(n int64) openwire.ConsumerID {
			return openwire.ConsumerID{ConnectionID: p.id, SessionID: 1, Value: n}
		}
		join := func() {
			info := openwire.ConsumerInfo{Destination: inbound, PrefetchSize: 1 + g.Int32N(3), Priority: int8(g.IntN(8) / 7)}
			info.Selector = fmt.Sprintf(form, g.Condition()) + []string{"", "", " AND JMSRedelivered"}[g.IntN(3)]
			n := p.subscribe(info).Value
			held[n], selectors[n] = nil, r.where(info.Selector).Selector
		}
		for range 30 {
			join()
		}
		for step := range 1000 {
			n := slices.Sorted(maps.Keys(held))[g.IntN(len(held))]
			switch event := g.IntN(100); {
			case event < 50:
				m, like := p.message(inbound, nil), g.Message()
				m.MarshalledProperties, m.CorrelationID, m.Timestamp = like.MarshalledProperties, like.CorrelationID, like.Timestamp
				m.Priority, m.Persistent, m.Content = uint8(g.IntN(3)), g.IntN(4) == 0, make([]byte, g.IntN(40)/39*200_000)
				if g.IntN(10) == 0 {
					m.GroupID = openwire.NewString(fmt.Sprint(g.IntN(3)))
				}
				p.send(m)
			case event < 96:
				for _, m := range held[n] {
					p.ack(id(n), openwire.AckIndividual, m, nil)
				}
				held[n] = nil
			case event < 99:
				p.must(p.RemoveConsumer(id(n), broker.UnknownDelivered))
				delete(held, n)
				time.Sleep(time.Second)
				join()
			default:
				r.Reconfigure(set)
			}
			for _, d := range p.settledOutgoing() {
				to := d.Consumer.Info().ConsumerID.Value
				if _, open := held[to]; open {
					held[to] = append(held[to], d.Message)
					history = append(history, fmt.Sprint(d.Message.MessageID.ProducerSequenceID, " to ", to))
				}
			}
			if step%5 == 0 {
				r.wantNothingMissed(held, selectors)
			}
		}
	})
	return history
}

func (r *rig) wantNothingMissed(held map[int64][]*openwire.Message, selectors map[int64]*selector.Selector) {
	inFlight := idsOf(slices.Concat(slices.Collect(maps.Values(held))...))
	for _, m := range r.contents(inbound) {
		if m.GroupID.Valid || slices.Contains(inFlight, m.MessageID.String()) {
			continue
		}
		for n, messages := range held {
			if wanted, _ := selectors[n].Match(m); wanted && len(messages) == 0 {
				r.tb.Fatalf("%s waits, though consumer %d has room and %q", m.MessageID, n, selectors[n])
			}
		}
	}
}

// With a disk, who gets a message depends on the order of goroutines.
func TestIdleSelectorsMissNothingThatComesFromDisk(t *testing.T) {
	for seed := range uint64(2) {
		if history := crowdedHistory(t, seed, "(%s)", storetest.NewDisk()); len(history) < 200 {
			t.Errorf("seed %d: there were only %d deliveries", seed, len(history))
		}
	}
}

func TestIdleSelectorsChangeNoDelivery(t *testing.T) {
	for seed := range uint64(2) {
		got, want := crowdedHistory(t, seed, "(%s)", nil), crowdedHistory(t, seed, "(%s OR 1 = 2)", nil) // which no index can answer
		if len(want) < 200 {
			t.Errorf("seed %d: only %d deliveries were compared", seed, len(want))
		}
		for i := range max(len(got), len(want)) {
			if i >= min(len(got), len(want)) || got[i] != want[i] {
				t.Fatalf("seed %d: from delivery %d on came %.100s, want %.100s", seed, i, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
			}
		}
	}
}

func TestAnIdleSelectorsPullTimesOut(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		c := r.client("ann")
		var consumers []openwire.ConsumerID
		for i := range 20 {
			id := c.subscribe(openwire.ConsumerInfo{Destination: workQueue, Selector: fmt.Sprint("n = ", 100+i)})
			c.must(c.Pull(&openwire.MessagePull{ConsumerID: id, Timeout: time.Minute.Milliseconds()}))
			consumers = append(consumers, id)
		}
		for n := range 20 { // which nobody wants
			c.put(workQueue, nil, n)
		}
		wantNoMessage := func(pull string) {
			for _, id := range consumers {
				if got := c.received(id); len(got) != 1 || got[0] != nil {
					t.Fatalf("%s was answered with %v, want an empty delivery", pull, got)
				}
			}
		}
		time.Sleep(2 * time.Minute)
		wantNoMessage("a pull with a time-out")
		for _, id := range consumers {
			c.must(c.Pull(&openwire.MessagePull{ConsumerID: id, Timeout: -1}))
		}
		wantNoMessage("a pull that does not wait")

		c.put(workQueue, nil, 100)
		c.must(c.Pull(&openwire.MessagePull{ConsumerID: consumers[0], Timeout: -1}))
		time.Sleep(time.Second)
		if got := c.received(consumers[0]); len(got) != 1 || got[0] == nil {
			t.Errorf("a pull with a match was answered with %v, want the message", got)
		}
	})
}
