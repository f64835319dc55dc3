package broker_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

var inbound, outbound, deadLetters = openwire.Queue("in"), openwire.Queue("out"), openwire.Queue("ActiveMQ.DLQ")

func ruled(name openwire.Destination, change func(*policy.Policy)) policy.Set {
	chosen := policy.Default()
	change(&chosen)
	return policy.Set{Rules: []policy.Rule{{Pattern: name, Policy: chosen}}}
}

// stock sends persistent messages with the properties n, from 0, and odd.
func (p *peer) stock(to openwire.Destination, count int, edits ...func(int, *openwire.Message)) {
	for n := range count {
		m := p.message(to, map[string]any{"n": n, "odd": n%2 == 1})
		m.Persistent = true
		for _, edit := range edits {
			edit(n, m)
		}
		p.Send(m, func(*broker.Deferred, error) {})
	}
	p.r.check(p.await(p.Sync))
}

func (r *rig) where(text string) browser.Selection {
	sel, err := selector.Parse(text)
	r.check(err)
	return browser.Selection{Selector: sel}
}

func (r *rig) contents(queue openwire.Destination) (all []*openwire.Message) {
	err := r.operator().Browse(context.Background(), queue, browser.Selection{}, 0, func(f broker.Found) bool {
		all = append(all, f.Message)
		return true
	})
	if !errors.Is(err, broker.ErrNotFound) {
		r.check(err)
	}
	return all
}

func stockNumbers(messages []*openwire.Message) (numbers []int) {
	for _, m := range messages {
		n, _ := m.Lookup("n")
		numbers = append(numbers, int(n.Int()))
	}
	return numbers
}

func series(from, below, step int) (numbers []int) {
	for n := from; n < below; n += step {
		numbers = append(numbers, n)
	}
	return numbers
}

func (r *rig) wantContents(queue openwire.Destination, want []int) {
	r.tb.Helper()
	if got := stockNumbers(r.contents(queue)); !slices.Equal(got, want) || r.queue(queue.Name).Size != int64(len(want)) {
		r.tb.Fatalf("%s has a size of %d and holds %.200s, want %.200s", queue, r.queue(queue.Name).Size, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) wantOutcome(order broker.BulkOp, done, inFlight, stranded int64) {
	r.tb.Helper()
	var p broker.Progress
	r.check(r.operator().Apply(context.Background(), order, &p))
	if got, want := [...]int64{p.Done.Load(), p.InFlight.Load(), p.Stranded.Load()}, [...]int64{done, inFlight, stranded}; got != want {
		r.tb.Fatalf("%s: done, in flight and stranded are %v, want %v", order.Action, got, want)
	}
}

func TestOrdersReachTheWholeQueue(t *testing.T) {
	const depth = 2400 // most of it is on disk only
	r := newRig(t, policy.Set{}, storetest.NewDisk())
	r.connect().stock(inbound, depth)

	r.wantOutcome(broker.BulkOp{Action: broker.Move, Queue: inbound, To: outbound, Selection: r.where("odd = TRUE")}, depth/2, 0, 0)
	r.wantOutcome(broker.BulkOp{Action: broker.Purge, Queue: inbound, Limit: 300}, 300, 0, 0)
	last := r.contents(inbound)[depth/2-301].MessageID.String()
	r.wantOutcome(broker.BulkOp{Action: broker.Copy, Queue: inbound, To: outbound, Selection: browser.Selection{IDs: []string{last, "ID:none"}}}, 1, 0, 0)
	for range 2 {
		r.wantContents(inbound, series(600, depth, 2))
		r.wantContents(outbound, append(series(1, depth, 2), depth-2))
		if got := r.contents(outbound)[depth/2].MessageID.String(); got != last {
			t.Errorf("the copy of %s is %s", last, got)
		}
		r.stop()
		r.start()
	}
	r.wantOutcome(broker.BulkOp{Action: broker.Purge, Queue: outbound}, depth/2+1, 0, 0)
	r.wantOutcome(broker.BulkOp{Action: broker.Purge, Queue: inbound}, depth/2-300, 0, 0)
	if used := r.Usage(); used != (broker.Usage{}) {
		t.Errorf("empty queues use %+v", used)
	}
}

func TestOrdersReachSpilledMessages(t *testing.T) {
	r := newRig(t, ruled(inbound, func(p *policy.Policy) { p.MemoryLimit = 16 << 10 }), storetest.NewDisk())
	r.connect().stock(inbound, 100, func(_ int, m *openwire.Message) { m.Persistent = false })
	if held := r.operator().Space(); len(held) != 1 || held[0].SpillBytes == 0 {
		t.Fatalf("the space is held by %+v", held)
	}
	r.wantOutcome(broker.BulkOp{Action: broker.Move, Queue: inbound, To: outbound}, 100, 0, 0)
	r.wantContents(inbound, nil)
	r.wantContents(outbound, series(0, 100, 1))
}

func TestMoveLosesNothingToAFailingDisk(t *testing.T) {
	for step := 0; ; step++ {
		r := newRig(t, policy.Set{}, storetest.NewDisk())
		r.connect().stock(inbound, 20)
		r.disk.FailFrom(r.disk.Steps() + step)
		var progress broker.Progress
		err := r.operator().Apply(t.Context(), broker.BulkOp{Action: broker.Move, Queue: inbound, To: outbound}, &progress)
		survivor := r.disk.LosePower(uint64(step))
		r.peers[0].drop()
		_, _, _ = r.Close(), r.storage.Spill.Close(), r.storage.Store.Close() // they report the failure
		r.disk = survivor
		r.start()

		moved := stockNumbers(r.contents(outbound))
		if all := append(moved, stockNumbers(r.contents(inbound))...); !slices.Equal(all, series(0, 20, 1)) || int64(len(moved)) < progress.Done.Load() {
			t.Fatalf("fault at step %d: %d were confirmed, %d moved, and the queues hold %v", step, progress.Done.Load(), len(moved), all)
		}
		if err == nil {
			if step == 0 {
				t.Fatal("the move wrote nothing")
			}
			return
		}
	}
}

func TestMoveBesideAConsumerDeliversEachOnce(t *testing.T) {
	const depth = 1500
	r := newRig(t, policy.Set{}, storetest.NewDisk())
	p := r.connect()
	p.stock(inbound, depth)
	id := p.subscribe(openwire.ConsumerInfo{Destination: inbound, PrefetchSize: 10})
	moved := make(chan error)
	go func() {
		moved <- r.operator().Apply(t.Context(), broker.BulkOp{Action: broker.Move, Queue: inbound, To: outbound}, new(broker.Progress))
	}()
	var consumed []*openwire.Message
	for r.queue(inbound.Name).Size > 0 {
		r.check(p.await(p.Sync))
		for _, d := range p.deliveries() {
			p.ack(id, openwire.AckIndividual, d.Message, nil)
			consumed = append(consumed, d.Message)
		}
	}
	r.check(<-moved)
	if all := slices.Sorted(slices.Values(stockNumbers(append(consumed, r.contents(outbound)...)))); !slices.Equal(all, series(0, depth, 1)) {
		t.Fatalf("%d were consumed, and with those moved they make %d, not each once", len(consumed), len(all))
	}
}

func TestOrdersLeaveWhatTheyCannotPlace(t *testing.T) {
	r := newRig(t, ruled(outbound, func(p *policy.Policy) { p.StoreLimit = 1000 }), storetest.NewDisk())
	p := r.connect()
	p.stock(inbound, 10)
	p.subscribe(openwire.ConsumerInfo{Destination: inbound, PrefetchSize: 2})
	r.check(p.await(p.Sync)) // the delivery mark

	r.wantOutcome(broker.BulkOp{Action: broker.Move, Queue: inbound, To: openwire.Topic("unheard")}, 0, 2, 8)
	r.wantOutcome(broker.BulkOp{Action: broker.Retry, Queue: inbound}, 0, 2, 8)
	r.wantContents(inbound, series(0, 10, 1))

	var progress broker.Progress
	err := r.operator().Apply(t.Context(), broker.BulkOp{Action: broker.Move, Queue: inbound, To: outbound}, &progress)
	done := int(progress.Done.Load())
	if !errors.Is(err, broker.ErrNoSpace) || done == 0 {
		t.Fatalf("moved %d to a small queue, with the error %v", done, err)
	}
	r.wantContents(outbound, series(2, 2+done, 1))
	r.wantContents(inbound, append([]int{0, 1}, series(2+done, 10, 1)...))

	for _, to := range []openwire.Destination{inbound, openwire.Queue("a.*"), openwire.Queue("a,b"), openwire.Topic("ActiveMQ.Advisory.Queue"), {}} {
		if err := r.operator().Apply(t.Context(), broker.BulkOp{Action: broker.Move, Queue: inbound, To: to}, &progress); !errors.Is(err, broker.ErrInvalid) {
			t.Errorf("a move to %q gave %v", to, err)
		}
	}
}

func TestLimitCountsOnlyWhatIsPlaced(t *testing.T) {
	r := newRig(t, policy.Set{}, storetest.NewDisk())
	p, news := r.connect(), openwire.Topic("news")
	p.stock(inbound, 10)
	p.subscribe(openwire.ConsumerInfo{Destination: news, PrefetchSize: 10, Selector: "odd = TRUE"})
	r.wantOutcome(broker.BulkOp{Action: broker.Move, Queue: inbound, To: news, Limit: 2}, 2, 0, 2)
	r.wantContents(inbound, append([]int{0, 2}, series(4, 10, 1)...))
}

func TestPositionChoosesOneMessage(t *testing.T) {
	const depth = 1200 // most of it is on disk only
	r := newRig(t, ruled(inbound, func(p *policy.Policy) { p.Prioritized = true }), storetest.NewDisk())
	r.connect().stock(inbound, depth, func(n int, m *openwire.Message) { m.Priority = uint8(n % 2 * 9) })
	var at []browser.Position
	r.check(r.operator().Browse(t.Context(), inbound, browser.Selection{}, 0, func(f broker.Found) bool {
		at = append(at, f.Position)
		return true
	}))
	for _, i := range []int{depth - 2, 0, depth / 2} {
		for _, done := range []int64{1, 0} {
			r.wantOutcome(broker.BulkOp{Action: broker.Move, Queue: inbound, To: outbound, Selection: browser.Selection{At: at[i]}}, done, 0, 0)
		}
	}
	for _, nowhere := range []browser.Position{at[depth-1] + 1<<40, 1 << 60, math.MaxUint64} {
		r.wantOutcome(broker.BulkOp{Action: broker.Purge, Queue: inbound, Selection: browser.Selection{At: nowhere}}, 0, 0, 0)
	}
	r.wantContents(outbound, []int{depth - 4, 1, 0})
}

func TestRetriedMessageCanFailAgain(t *testing.T) {
	for _, source := range []openwire.Destination{inbound, openwire.Topic("news")} {
		r := newRig(t, policy.Set{}, nil)
		p := r.connect()
		info := openwire.ConsumerInfo{Destination: source, PrefetchSize: 10}
		if source.IsTopic() {
			info.SubscriptionName = "s" // only a durable subscriber leaves dead letters
		}
		id := p.subscribe(info)
		p.stock(source, 1)
		ids := map[string]bool{}
		for range 3 {
			got := p.deliveries()
			if len(got) != 1 || broker.IsDeadLetter(got[0].Message) || got[0].Message.Destination != source {
				t.Fatalf("%s delivered %+v", source, got)
			}
			ids[got[0].Message.MessageID.String()] = true
			p.ack(id, openwire.AckPoison, got[0].Message, nil)
			r.wantOutcome(broker.BulkOp{Action: broker.Move, Queue: deadLetters, To: outbound}, 1, 0, 0)
			r.wantOutcome(broker.BulkOp{Action: broker.Retry, Queue: outbound}, 1, 0, 0)
		}
		if len(ids) != 1 {
			t.Errorf("its JMSMessageID changed: %v", ids)
		}
	}
}

func TestBrowseResumesInDeliveryOrder(t *testing.T) {
	r := newRig(t, ruled(inbound, func(p *policy.Policy) { p.Prioritized = true }), storetest.NewDisk())
	r.connect().stock(inbound, 700, func(n int, m *openwire.Message) { m.Priority = uint8(n % 2 * 9) })
	var got []*openwire.Message
	for after, before := browser.Position(0), -1; len(got) > before; {
		before = len(got)
		r.check(r.operator().Browse(t.Context(), inbound, browser.Selection{}, after, func(f broker.Found) bool {
			got, after = append(got, f.Message), f.Position
			return len(got)%150 != 0
		}))
	}
	if want := append(series(1, 700, 2), series(0, 700, 2)...); !slices.Equal(stockNumbers(got), want) {
		t.Errorf("pages hold %v", stockNumbers(got))
	}
}

func TestOperatorOfAClosedBroker(t *testing.T) {
	r := newRig(t, policy.Set{Destinations: []openwire.Destination{inbound}}, nil)
	r.stop()
	if err := r.operator().Apply(t.Context(), broker.BulkOp{Action: broker.Purge, Queue: inbound}, new(broker.Progress)); !errors.Is(err, broker.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
