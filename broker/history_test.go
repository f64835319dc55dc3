package broker_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func TestHistoryTellsOfEachDeliveryAndSurvivesAPowerCut(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		r.clientWith(openwire.ConnectionInfo{ClientID: "shop", UserName: "ann"}).putSized(pastOrders, 1, 100<<10, true)
		r.wantStory(1, "queue://orders: sent shop ann, waiting")

		first := r.client("first")
		first.want(first.consume(pastOrders), 1)
		r.wantStory(1, "queue://orders: sent shop ann, delivered first, in_flight")
		first.drop()
		upkeep()
		r.restart()

		second := r.clientWith(openwire.ConnectionInfo{ClientID: "second", UserName: "bob"})
		id := second.consume(pastOrders)
		m := second.want(id, -1)[0]
		for _, commit := range []bool{false, true} {
			tx := openwire.LocalTransactionID{ConnectionID: second.id, Value: second.next()}
			second.must(second.Begin(tx))
			second.ack(id, openwire.AckStandard, m, tx)
			if commit {
				r.check(second.commit(tx, true))
			} else {
				r.check(second.rollBack(tx))
			}
		}
		r.cutPower()
		stays := r.wantStory(1, "queue://orders: sent shop ann, delivered first, returned first, "+
			"delivered second bob, rolled_back second bob, acknowledged second bob")
		if !bytes.Equal(stays[0].Message.Content, filled(1, 100<<10)) {
			t.Error("the body is not the one that was sent")
		}
	})
}

func TestHistoryNotesThatACrashMayHaveHiddenADelivery(t *testing.T) {
	crashTest(t, withHistory(nil), func(_ *testing.T, r *crashRig) {
		r.client("shop").put(pastOrders, nil, 1)
		worker := r.client("worker")
		worker.want(worker.consume(pastOrders), 1)
		upkeep()
		r.cutPower()
		worker = r.client("successor")
		worker.acceptAll(worker.consume(pastOrders))
		r.wantStory(1, "queue://orders: sent shop, interrupted, delivered successor, acknowledged successor")
	})
}

func TestHistoryNamesTheClientsOfABranchThatCommitsAfterARestart(t *testing.T) {
	crashTest(t, withHistory(nil), func(_ *testing.T, r *crashRig) {
		r.client("shop").put(pastOrders, nil, 1)
		c, xid := r.client("bank"), crashXID(1)
		id := c.consume(pastOrders)
		c.must(c.Begin(xid))
		c.ack(id, openwire.AckStandard, c.want(id, 1)[0], xid)
		c.put(openwire.Queue("invoices"), xid, 2)
		r.check(c.await(func(done broker.Reply) { c.prepare(xid, done) }))
		upkeep()
		r.cutPower()
		r.wantStory(1, "queue://orders: sent shop, delivered bank, in_flight")
		r.check(r.client("manager").commit(xid, false))
		r.wantStory(1, "queue://orders: sent shop, delivered bank, acknowledged bank")
		r.wantStory(2, "queue://invoices: sent bank, waiting")
	})
}

func TestHistoryKnowsTheSenderOfALargeTransaction(t *testing.T) {
	crashTest(t, withHistory(nil), func(_ *testing.T, r *crashRig) {
		c := r.client("shop")
		tx := openwire.LocalTransactionID{ConnectionID: c.id, Value: 1}
		c.must(c.Begin(tx))
		for n, size := range []int{10, 5 << 20, 10} {
			m := c.numbered(pastOrders, n, tx)
			m.Content = filled(n, size)
			c.send(m)
		}
		r.check(c.commit(tx, true))
		upkeep()
		c.acceptAll(c.consume(pastOrders))
		for n := range 3 {
			r.wantStory(n, "queue://orders: sent shop, delivered shop, acknowledged shop")
		}
	})
}

func TestHistoryFollowsAMessageThroughRetriesADeadLetterAndAnOperator(t *testing.T) {
	retrying := withHistory(func(p *policy.Policy) {
		p.Redelivery = &policy.Redelivery{MaxRedeliveries: 1, InitialDelay: time.Minute}
	})
	crashTest(t, retrying, func(t *testing.T, r *crashRig) {
		r.client("shop").putSized(pastOrders, 1, 20<<10, true)
		c := r.client("worker")
		id := c.consume(pastOrders)
		c.ack(id, openwire.AckPoison, c.want(id, 1)[0], nil)
		story := []string{"queue://orders: sent shop, delivered worker, rescheduled"}
		upkeep()
		r.wantStory(1, story[0], "queue://orders: scheduled")
		time.Sleep(time.Minute)
		c.ack(id, openwire.AckPoison, c.want(id, -1)[0], nil)
		c.leave(broker.NoneDelivered)
		upkeep()

		dead, parked := openwire.Queue("ActiveMQ.DLQ"), openwire.Queue("parked")
		for _, op := range []broker.BulkOp{
			{Action: broker.Retry, Queue: dead}, {Action: broker.Move, Queue: pastOrders, To: parked}, {Action: broker.Purge, Queue: parked},
		} {
			r.check(r.Operator().As("root").Apply(t.Context(), op, new(broker.Progress)))
		}
		r.cutPower()
		stays := r.wantStory(1, story[0],
			"queue://orders: due, delivered worker, dead_lettered queue://ActiveMQ.DLQ",
			"queue://ActiveMQ.DLQ: arrived queue://orders, moved root queue://orders",
			"queue://orders: arrived root queue://ActiveMQ.DLQ, moved root queue://parked",
			"queue://parked: arrived root queue://orders, purged root")
		for i, s := range stays {
			if !bytes.Equal(s.Message.Content, filled(1, 20<<10)) || broker.IsDeadLetter(s.Message) != (i == 2) {
				t.Errorf("stay %d has the wrong message", i)
			}
		}
		if held := r.storage.Store.HistoryBytes(); held > 22<<10 {
			t.Errorf("five stays of one body take %d bytes", held)
		}
	})
}

func TestHistoryKeepsWhatExpires(t *testing.T) {
	crashTest(t, withHistory(nil), func(_ *testing.T, r *crashRig) {
		c := r.client("shop")
		for n, persistent := range []bool{true, false} {
			m := c.numbered(pastOrders, n, nil)
			m.Persistent, m.Expiration = persistent, time.Now().Add(time.Second).UnixMilli()
			c.send(m)
		}
		upkeep()
		r.wantStory(0, "queue://orders: sent shop, expired queue://ActiveMQ.DLQ", "queue://ActiveMQ.DLQ: arrived queue://orders, waiting")
		r.wantStory(1, "queue://orders: sent shop, expired")
	})
}

func TestHistoryFollowsJobs(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		c := r.client("shop")
		for n, delay := range []int64{60_000, 600_000} {
			m := c.message(pastOrders, map[string]any{"n": int32(n), broker.DelayProperty: delay})
			m.Persistent = true
			c.send(m)
		}
		r.restart()
		r.wantStory(0, "queue://orders: sent shop, scheduled")
		time.Sleep(2 * time.Minute)
		r.check(r.Operator().As("root").DeleteJobs(nil, func(broker.Job) bool { return true }))
		r.wantStory(0, "queue://orders: sent shop, due, waiting")
		deleted := r.wantStory(1, "queue://orders: sent shop, purged root")[0]
		if _, shown := deleted.Message.Lookup("amqd.repeatsLeft"); shown {
			t.Error("a deleted job shows the broker's own properties")
		}
	})
}

func TestHistoryOfTopics(t *testing.T) {
	set := withHistory(nil)
	set.VirtualTopics = []policy.VirtualTopic{{Pattern: "VirtualTopic.>", Prefix: "Consumer.*."}}
	crashTest(t, set, func(t *testing.T, r *crashRig) {
		shop := r.client("shop")
		shop.put(pastPrices, nil, 0)
		r.wantStory(0, "topic://prices: sent shop, discarded")

		plain, durable := r.client("plain"), r.client("durable")
		plainID := plain.consume(pastPrices)
		durableID := durable.subscribe(openwire.ConsumerInfo{Destination: pastPrices, SubscriptionName: "all", PrefetchSize: 10})
		shop.putSized(pastPrices, 1, 50<<10, false)
		plain.acceptAll(plainID)
		durable.acceptAll(durableID)
		stays := r.stays("n = 1")
		if len(stays) != 2 || r.storage.Store.HistoryBytes() > 55<<10 {
			t.Errorf("%d stays of one body take %d bytes", len(stays), r.storage.Store.HistoryBytes())
		}

		durable.leave(broker.NoneDelivered)
		plain.leave(broker.NoneDelivered)
		shop.put(pastPrices, nil, 2)
		r.check(r.Operator().Unsubscribe("durable", "all"))
		r.wantStory(2, "topic://prices durable:all: sent shop, deleted")
		upkeep()
		r.wantStory(2, "topic://prices durable:all: sent shop, deleted")

		leaving := r.client("leaving")
		leaving.consume(pastPrices)
		shop.put(pastPrices, nil, 3)
		leaving.drop()
		r.wantStory(3, "topic://prices leaving: sent shop, delivered leaving, deleted")

		queue := openwire.Queue("Consumer.a.VirtualTopic.events")
		id := shop.consume(queue)
		shop.put(openwire.Topic("VirtualTopic.events"), nil, 4)
		shop.acceptAll(id)
		copied := r.wantStory(4, "queue://Consumer.a.VirtualTopic.events: sent shop, delivered shop, acknowledged shop")[0].Message
		if copied.Destination != queue || copied.OriginalDestination.Name != "VirtualTopic.events" {
			t.Errorf("the copy is for %s, from %s", copied.Destination, copied.OriginalDestination)
		}
	})
}

func TestHistoryKeepsWhatASlowSubscriberLoses(t *testing.T) {
	crashTest(t, withHistory(func(p *policy.Policy) { p.PendingLimit = &policy.PendingLimit{Count: 1} }), func(_ *testing.T, r *crashRig) {
		r.client("slow").subscribe(openwire.ConsumerInfo{Destination: pastPrices, PrefetchSize: 1})
		shop := r.client("shop")
		for n := range 3 {
			shop.putSized(pastPrices, n, 10, false)
		}
		r.wantStory(1, "topic://prices slow: sent shop, discarded")
	})
}

func TestADeletedQueueEntersHistoryEvenAcrossACrash(t *testing.T) {
	const count = 2500
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		c := r.client("shop")
		tx := openwire.LocalTransactionID{ConnectionID: c.id, Value: 1}
		c.must(c.Begin(tx))
		for n := range count {
			c.put(pastOrders, tx, n)
		}
		r.check(c.commit(tx, true))
		r.check(r.Operator().Delete(pastOrders))
		r.cutPower()
		c = r.client("shop")
		c.want(c.consume(pastOrders))
		upkeep()
		if past := r.pastNumbers(); len(past) != count || !slices.IsSorted(past) {
			t.Errorf("history has %d messages, want %d in order", len(past), count)
		}
		r.wantStory(7, "queue://orders: sent shop, deleted")
		if s := r.storage.Store; s.Bytes() != 0 || len(s.Histories()) != 1 {
			t.Errorf("%d live bytes and %d queues are left", s.Bytes(), len(s.Histories()))
		}
	})
}

func TestSpilledMessagesEnterHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withHistory(func(p *policy.Policy) { p.MemoryLimit = 64 << 10 }), storetest.NewDisk())
		c := &crashClient{r.connect(), map[openwire.ConsumerID][]*openwire.Message{}}
		other := openwire.Queue("other")
		for n := range 40 {
			c.putSized([]openwire.Destination{pastOrders, other}[n%2], n, 20<<10, false)
		}
		if upkeep(); r.storage.Spill.Bytes() == 0 {
			t.Fatal("nothing has spilled")
		}
		c.acceptAll(c.consume(pastOrders))
		r.check(r.Operator().Delete(other))
		upkeep()
		stays := r.stays("")
		for n, s := range stays {
			if s.State != broker.Left || !bytes.Equal(s.Message.Content, filled(n, 20<<10)) || s.Steps[0].ClientID != string(c.id) {
				t.Errorf("message %d is %s with %d bytes, after %+v", n, s.State, len(s.Message.Content), s.Steps)
			}
		}
		if len(stays) != 40 || r.storage.Spill.Bytes() != 0 {
			t.Errorf("history has %d messages, and the spill %d bytes", len(stays), r.storage.Spill.Bytes())
		}
	})
}

func TestAnAcknowledgementDoesNotWriteTheBodyAgain(t *testing.T) {
	const size = 1 << 20
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		c := r.client("shop")
		c.putSized(pastOrders, 1, size, true)
		id := c.consume(pastOrders)
		m := c.want(id, 1)[0]
		r.check(r.storage.Store.Flush())
		upkeep()
		release := r.hold()
		c.ack(id, openwire.AckIndividual, m, nil)
		if pending := r.storage.Store.Backlog(); pending == 0 || pending > 1000 {
			t.Errorf("the acknowledgement commits %d bytes", pending)
		}
		release()
		upkeep()
		if s := r.storage.Store; s.Bytes() != 0 || s.HistoryBytes() < size || s.HistoryBytes() > size+1000 {
			t.Errorf("the store has %d live bytes and %d of history", s.Bytes(), s.HistoryBytes())
		}
	})
}

// Whenever the power fails, each message that was confirmed is either in its queue or in history.
func TestHistoryAndQueueAgreeAfterAFailureAtEveryStep(t *testing.T) {
	for step, failed := 0, true; failed; step++ {
		synctest.Test(t, func(t *testing.T) {
			r := newCrashRig(t, withHistory(nil), storetest.NewDisk())
			r.check(r.boot())
			c := r.client("shop")
			c.put(pastOrders, nil, 0, 1, 2, 3)
			id := c.consume(pastOrders)
			messages := c.received(id)
			r.disk.FailFrom(r.disk.Steps() + step)
			for i, m := range messages {
				c.ack(id, []openwire.AckType{openwire.AckIndividual, openwire.AckPoison}[i%2], m, nil)
				time.Sleep(20 * time.Millisecond)
			}
			failed = r.disk.Failed()
			disk := r.disk.LosePower(uint64(step))
			_ = r.shutDown() // it has failed
			r.disk = disk
			r.check(r.boot())
			var found []int
			for _, s := range r.stays("") {
				if s.Destination == pastOrders {
					found = append(found, crashNumber(s.Message))
				}
			}
			if !slices.Equal(found, []int{0, 1, 2, 3}) {
				t.Errorf("after a failure at step %d, the queue and its history have %v", step, found)
			}
		})
	}
}

func TestHistoryWithoutBodies(t *testing.T) {
	crashTest(t, withHistory(func(p *policy.Policy) { p.History.Bodies = false }), func(t *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 3, 3<<20)
		stay := r.wantStory(2, "queue://orders: sent passing-0, delivered passing-0, acknowledged passing-0")[0]
		if held := r.storage.Store.HistoryBytes() + r.storage.Store.Bytes(); !stay.NoBody || stay.Message.Content != nil || held > 3000 {
			t.Errorf("it has %d bytes of body, and the store %d", len(stay.Message.Content), held)
		}
		count, err := r.Operator().Replay(t.Context(), broker.ReplayOp{Queue: pastOrders}, new(broker.Progress))
		if err != nil || count.Matched != 0 || count.NoBody != 3 {
			t.Errorf("a replay found %+v, %v", count, err)
		}
	})
}

func TestAReloadTurnsHistoryOnAndOff(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 1, 10)
		r.client("shop").putSized(pastOrders, 1, 5000, true)
		r.wantStory(0)
		r.wantStory(1, "queue://orders: waiting")
		if format := r.storage.Store.Format(); format != store.FormatFirst {
			t.Errorf("without history, the store has format %d", format)
		}

		r.Reconfigure(withHistory(nil))
		worker := r.client("worker")
		worker.acceptAll(worker.consume(pastOrders))
		worker.leave(broker.NoneDelivered)
		upkeep()
		r.Reconfigure(policy.Set{})
		r.pass(pastOrders, 2, 3, 10)
		r.restart()
		r.wantStory(2)
		if stay := r.wantStory(1, "queue://orders: delivered worker, acknowledged worker")[0]; !bytes.Equal(stay.Message.Content, filled(1, 5000)) {
			t.Error("a message from before the reload has lost its body")
		}
		time.Sleep(time.Hour)
		r.wantStory(1)
	})
}

func TestEndlessRedeliveryTakesBoundedMemory(t *testing.T) {
	crashTest(t, withHistory(nil), func(t *testing.T, r *crashRig) {
		c := r.client("worker")
		c.put(pastOrders, nil, 1)
		id := c.consume(pastOrders)
		const times = 3000
		for range times {
			c.ack(id, openwire.AckReleased, c.received(id)[0], nil)
		}
		if held := r.Usage().Memory; held > 8<<10 {
			t.Errorf("one message takes %d bytes", held)
		}
		c.acceptAll(id)
		var steps uint64
		for _, s := range r.stays("n = 1")[0].Steps {
			steps += max(s.Count, 1)
		}
		if held := r.Usage().Memory; steps != 2*times+3 || held != 0 {
			t.Errorf("its story stands for %d steps, and %d bytes are still counted", steps, held)
		}
	})
}

// An oldGroup is a committer whose other nodes read only the first format.
type oldGroup struct{ store.Committer }

func (oldGroup) Writable() store.Format { return store.FormatFirst }

func TestNoHistoryIsWrittenWhileANodeCannotReadIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newCrashRig(t, withHistory(nil), storetest.NewDisk())
		var err error
		r.storage.Store, err = store.Open(store.Options{Dir: "data", FS: r.disk})
		r.check(err)
		r.opts.Storage = broker.Storage{Store: r.storage.Store, Committer: oldGroup{r.storage.Store}}
		r.Broker, err = broker.New(r.opts)
		r.check(err)
		r.check(r.Start())
		r.pass(pastOrders, 0, 2, 10)
		c := r.client("shop")
		c.put(pastOrders, nil, 2)
		c.put(pastPrices, nil, 3)
		r.check(r.Operator().Delete(pastOrders))
		upkeep()
		if _, err := r.Operator().HistoryPatterns(); err == nil || r.storage.Store.Format() != store.FormatFirst || len(r.stays("")) > 0 {
			t.Errorf("the store has format %d, and history is off because of %v", r.storage.Store.Format(), err)
		}
		_, err = r.Operator().Replay(t.Context(), broker.ReplayOp{Queue: pastOrders}, new(broker.Progress))
		if err == nil || !strings.Contains(err.Error(), "has yet to be upgraded") {
			t.Errorf("a replay is refused with %v", err)
		}
	})
}

func TestDeleteOnStartTakesHistoryToo(t *testing.T) {
	set := withHistory(nil)
	set.DeleteOnStart = true
	crashTest(t, set, func(t *testing.T, r *crashRig) {
		r.pass(pastOrders, 0, 300, 10)
		r.client("shop").put(pastOrders, nil, 300)
		upkeep()
		r.restart()
		if s := r.storage.Store; len(r.stays("")) > 0 || s.HistoryBytes() > 0 {
			t.Errorf("%d bytes of history are left", s.HistoryBytes())
		}
	})
}
