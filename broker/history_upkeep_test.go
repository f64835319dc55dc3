package broker_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

func consecutive(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// wantNewest expects history to have the last of so many messages, at least least and at most most of them.
func (r *crashRig) wantNewest(of, least, most int) {
	r.tb.Helper()
	if past := r.pastNumbers(); len(past) < least || len(past) > most || !slices.Equal(past, consecutive(of-len(past), of)) {
		r.tb.Fatalf("history has %d messages, want the last %d to %d: %.200s", len(past), least, most, fmt.Sprint(past))
	}
}

func TestHistoryIsTrimmedByAgeAndLeavesNothing(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 2500, 10)
		time.Sleep(30 * time.Minute)
		r.pass(pastOrders, 2500, 2510, 10)
		r.restart()
		time.Sleep(29 * time.Minute)
		r.wantNewest(2510, 2510, 2510)
		time.Sleep(2 * time.Minute)
		r.wantNewest(2510, 10, 10)
		time.Sleep(30 * time.Minute)
		if s := r.storage.Store; len(s.Histories()) > 0 || s.HistoryBytes() != 0 || s.Bytes() != 0 {
			t.Errorf("%+v are left, with %d and %d bytes", s.Histories(), s.HistoryBytes(), s.Bytes())
		}
		r.pass(pastOrders, 2510, 2511, 10)
		r.wantNewest(2511, 1, 1)
	})
}

func TestHistoryIsTrimmedToItsSize(t *testing.T) {
	crashTest(t, withHistory(func(p *policy.Policy) { p.History.MaxBytes = 100 << 10 }), func(_ *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 50, 10<<10)
		upkeep()
		r.wantNewest(50, 9, 9)
	})
}

func TestHistoryGivesWayAtTheStoreLimit(t *testing.T) {
	set := withHistory(nil)
	set.Limits.Store, set.Limits.FailIfNoSpace = 1<<20, true
	crashTest(t, set, func(_ *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 70, 10<<10)
		upkeep()
		r.wantNewest(70, 70, 70)
		c := r.client("shop")
		for n := range 90 { // none is refused, though history has yet to be trimmed
			c.putSized(openwire.Queue("live"), n, 10<<10, true)
		}
		upkeep()
		r.wantNewest(70, 1, 10)
	})
}

func TestHistoryGivesWayOnAFullDisk(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 20, 100<<10)
		c := r.client("shop")
		c.put(pastOrders, nil, 20)
		upkeep()
		r.disk.SetCapacity(r.disk.Used() + 1<<20)
		upkeep()
		if r.storage.Store.HasRoom(0) {
			t.Fatal("the disk is not full")
		}
		c.acceptAll(c.consume(pastOrders))
		r.wantStory(20)
		time.Sleep(time.Minute)
		r.wantNewest(20, 0, 10)
		c.put(pastOrders, nil, 21)
	})
}

func TestLiveMessagesTakeTheDiskThatHistoryHad(t *testing.T) {
	const size = 256 << 10
	crashTest(t, withHistory(nil), func(_ *testing.T, r *crashRig) {
		r.disk.SetCapacity(16 << 20)
		for n := range 20 {
			r.pass(pastOrders, n, n+1, size)
		}
		upkeep()
		r.wantNewest(20, 20, 20)
		room, _ := r.storage.Store.Room()
		c := r.client("shop")
		for n := range int(room+2<<20) / size { // none is refused
			c.putSized(openwire.Queue("live"), n, size, true)
			upkeep()
		}
		r.wantNewest(20, 0, 12)
	})
}

func TestALookupFindsTheSameWithAndWithoutTheIndex(t *testing.T) {
	const count = history.SegmentSize + 700
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		lookUp := func(numbers ...int) {
			t.Helper()
			for _, n := range numbers {
				found := r.stays(fmt.Sprint("n = ", n))
				if len(found) != 1 || len(r.stays(fmt.Sprintf("JMSMessageID = '%s'", found[0].Message.MessageID))) != 1 {
					t.Fatalf("message %d has %d stays", n, len(found))
				}
			}
		}
		segments := func() (ends []uint64) {
			span := store.Range{Queue: r.storage.Store.Histories()[0].ID, Priorities: 1 << 1, UpTo: math.MaxInt64, RefsOnly: true}
			r.check(r.storage.Store.Scan(span, func(it store.Item) bool {
				ends = append(ends, it.Ref.Sequence)
				return true
			}))
			return ends
		}
		r.pass(pastOrders, 0, 300, 10)
		lookUp(0, 299)
		upkeep()
		r.restart()
		r.pass(pastOrders, 300, count, 10)
		upkeep()
		r.pass(pastOrders, count, count+5, 10)
		upkeep()
		if got := segments(); !slices.Equal(got, []uint64{history.SegmentSize, count}) {
			t.Errorf("the segments end at %v", got)
		}
		lookUp(0, 299, 300, history.SegmentSize-1, history.SegmentSize, count-1, count, count+4)
		if got := len(r.stays("n = 3 OR n = 4500 OR n = -1")) + len(r.stays("n BETWEEN 4090 AND 4099")); got != 12 {
			t.Errorf("found %d messages, want 12", got)
		}

		r.Reconfigure(withHistory(func(p *policy.Policy) { p.History.MaxBytes = 100 << 10 }))
		upkeep()
		if got := segments(); !slices.Equal(got, []uint64{count}) || len(r.stays("n = 0")) > 0 {
			t.Errorf("after a trim, the segments end at %v", got)
		}
		lookUp(count-1, count+4)
	})
}

func TestReplaySendsEachMessageOnceInItsFirstOrder(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 1, 10)
		time.Sleep(10 * time.Minute)
		began := time.Now()
		c := r.client("worker")
		for n := 1; n <= 4; n++ {
			m := c.numbered(pastOrders, n, nil)
			m.Content, m.Expiration = filled(n, 3<<20), time.Now().Add(time.Minute).UnixMilli()
			c.send(m)
		}
		id := c.consume(pastOrders)
		first := c.want(id, 1, 2, 3, 4)
		for _, m := range slices.Backward(first) {
			c.ack(id, openwire.AckIndividual, m, nil)
		}
		time.Sleep(10 * time.Minute)

		op := broker.ReplayOp{Queue: pastOrders, PastSelection: broker.PastSelection{Since: began}, DryRun: true}
		replay := func(matched, done int64) {
			t.Helper()
			var progress broker.Progress
			count, err := r.Operator().As("root").Replay(t.Context(), op, &progress)
			if err != nil || count.Matched != matched || count.Ended["acknowledged"] != matched || progress.Done.Load() != done {
				t.Fatalf("the replay chose %+v and sent %d: %v", count, progress.Done.Load(), err)
			}
		}
		replay(4, 0)
		c.want(id)
		op.DryRun = false
		for range 2 { // the second time, history has each twice
			replay(4, 4)
			for i, m := range c.want(id, 1, 2, 3, 4) {
				from, _ := m.Property(broker.ReplayedFromProperty)
				if m.MessageID.String() != first[i].MessageID.String() || from != "queue://orders" || !slices.Equal(m.Content, first[i].Content) {
					t.Errorf("message %d is %s, replayed from %v", i+1, m.MessageID, from)
				}
				c.ack(id, openwire.AckIndividual, m, nil)
			}
		}
		op.To, op.Limit, op.Since, op.Until = openwire.Queue("audit"), 1, time.Time{}, began.Add(-time.Second)
		replay(1, 1)
		r.wantStory(0, "queue://orders: sent passing-0, delivered passing-0, acknowledged passing-0", "queue://audit: arrived root queue://orders, waiting")
	})
}

func TestReplayTellsApartMessagesThatShareAnID(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		c := r.client("shop")
		for n := range 2 {
			m := c.numbered(pastOrders, n, nil)
			m.MessageID.TextView, m.Content = "ID:reused", filled(n, 10)
			c.send(m)
		}
		id := c.consume(pastOrders)
		c.acceptAll(id)
		_, err := r.Operator().Replay(t.Context(), broker.ReplayOp{Queue: pastOrders}, new(broker.Progress))
		r.check(err)
		c.want(id, 0, 1)
	})
}

func TestReplayStopsAtALimitAndRefusesAQueueWithoutHistory(t *testing.T) {
	set := withHistory(func(p *policy.Policy) { p.StoreLimit = 25 << 10 })
	set.Rules = append(set.Rules, policy.Rule{Pattern: openwire.Queue("plain"), Policy: policy.Default()})
	crashTest(t, set, func(t *testing.T, r *crashRig) {
		for n := range 5 {
			r.pass(pastOrders, n, n+1, 10<<10)
		}
		var progress broker.Progress
		_, err := r.Operator().Replay(t.Context(), broker.ReplayOp{Queue: pastOrders}, &progress)
		if !errors.Is(err, broker.ErrNoSpace) || progress.Done.Load() != 3 {
			t.Errorf("the replay sent %d: %v", progress.Done.Load(), err)
		}
		c := r.client("worker")
		c.want(c.consume(pastOrders), 0, 1, 2)
		if _, err := r.Operator().Replay(t.Context(), broker.ReplayOp{Queue: openwire.Queue("plain")}, &progress); !errors.Is(err, broker.ErrInvalid) {
			t.Errorf("a queue without history gives %v", err)
		}
	})
}

// replayAll replays the whole history of pastOrders, and returns how many messages that sent.
func (r *crashRig) replayAll() int64 {
	r.tb.Helper()
	var progress broker.Progress
	_, err := r.Operator().Replay(r.tb.Context(), broker.ReplayOp{Queue: pastOrders}, &progress)
	r.check(err)
	return progress.Done.Load()
}

func TestReplayKeepsTheOrderOfNonPersistentMessagesAcrossACrash(t *testing.T) {
	unmarked := func(p *policy.Policy) { p.FlagRedeliveredAfterCrash = false } // so that only history stores a sequence
	crashTest(t, withHistory(unmarked), func(_ *testing.T, r *crashRig) {
		for n := range 40 {
			c := r.client("shop")
			c.putSized(pastOrders, n, 10, false)
			c.acceptAll(c.consume(pastOrders))
			c.leave(broker.NoneDelivered)
			if n == 29 {
				upkeep()
				r.cutPower()
			}
		}
		r.replayAll()
		c := r.client("worker")
		c.want(c.consume(pastOrders), consecutive(0, 40)...)
	})
}

func TestReplayRightAfterADeletionBringsBackEveryMessage(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		c := r.client("shop")
		for n := range 6 {
			c.putSized(pastOrders, n, 10, n%2 == 0)
		}
		upkeep()
		r.check(r.Operator().Delete(pastOrders))
		if sent := r.replayAll(); sent != 6 {
			t.Errorf("the replay sent %d messages of 6", sent)
		}
		c.want(c.consume(pastOrders), consecutive(0, 6)...)
	})
}

func TestManyHistoriesAreTrimmedInOneRound(t *testing.T) {
	crashTest(t, withHistory(func(p *policy.Policy) { p.History.Keep = time.Minute }), func(t *testing.T, r *crashRig) {
		c := r.client("shop")
		for n := range 500 {
			c.putSized(openwire.Topic(fmt.Sprint("unwanted.", n)), n, 10, false)
		}
		if upkeep(); len(r.storage.Store.Histories()) != 500 {
			t.Fatalf("there are %d histories", len(r.storage.Store.Histories()))
		}
		time.Sleep(time.Minute)
		if left := len(r.storage.Store.Histories()); left > 0 {
			t.Errorf("%d histories are left two seconds after their time", left)
		}
	})
}

func TestAQuietHistoryIsIndexedInTheEnd(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 1, 10)
		time.Sleep(20 * time.Minute)
		if h := r.storage.Store.Histories()[0]; h.Counts[store.PastPriority+1] != 1 {
			t.Errorf("the history has no segment: %+v", h)
		}
		r.wantStory(0, "queue://orders: sent passing-0, delivered passing-0, acknowledged passing-0")
	})
}
