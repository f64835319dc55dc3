package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

var crashOrders = openwire.Queue("orders")

func crashPolicy(change func(*policy.Policy)) policy.Set {
	chosen := policy.Default()
	change(&chosen)
	return policy.Set{Rules: []policy.Rule{{Pattern: crashOrders, Policy: chosen}}}
}

// wantQueued expects a new consumer of a queue to get these numbers, negative if redelivered.
func (r *crashRig) wantQueued(queue openwire.Destination, numbers ...int) []*openwire.Message {
	r.tb.Helper()
	c := r.client("inspector")
	defer c.leave(broker.NoneDelivered)
	return c.want(c.consume(queue), numbers...)
}

func TestQueuesComeBackWithPrioritiesAndExpiryTimes(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann := r.client("ann")
		ann.must(ann.AddDestination(&openwire.DestinationInfo{Destination: openwire.Queue("empty")}))
		for i, priority := range []uint8{1, 9, 4, 9} {
			m := ann.numbered(crashOrders, i+1, nil)
			m.Priority, m.Expiration = priority, time.Now().Add(time.Duration(i+1)*time.Hour).UnixMilli()
			ann.send(m)
		}
		r.cutPower()
		if len(r.Destinations(openwire.Queue("empty"))) != 1 {
			t.Error("the empty queue is gone")
		}
		r.wantQueued(crashOrders, 1, 2, 3, 4)

		r.opts.Rules = crashPolicy(func(p *policy.Policy) { p.Prioritized = true }).Rules
		r.restart()
		time.Sleep(time.Hour + time.Second)
		r.wantQueued(openwire.Queue(crashDeadLetters), 1)
		r.wantQueued(crashOrders, 2, 4, 3)
	})
}

func TestCrashFlagsWhatMayHaveBeenDelivered(t *testing.T) {
	unflagged := crashPolicy(func(p *policy.Policy) { p.FlagRedeliveredAfterCrash = false })
	for name, c := range map[string]struct {
		opts policy.Set
		then func(r *crashRig, ann *crashClient, got []*openwire.Message)
		want []int
	}{
		"with its consumer":    {want: []int{-1, -2, -3}},
		"with the setting off": {opts: unflagged, want: []int{1, 2, 3}},
		"after its consumer left": {want: []int{-1, 2, 3}, then: func(_ *crashRig, ann *crashClient, got []*openwire.Message) {
			ann.leave(got[0].MessageID.BrokerSequenceID)
			time.Sleep(2 * time.Second)
		}},
		"after a clean stop": {want: []int{1, 2, 3}, then: func(r *crashRig, ann *crashClient, _ []*openwire.Message) {
			ann.leave(broker.NoneDelivered)
			r.restart()
		}},
		"but not what came later": {want: []int{-1, -2, -3, 4}, then: func(r *crashRig, _ *crashClient, _ []*openwire.Message) {
			r.cutPower()
			r.client("bob").put(crashOrders, nil, 4)
			r.restart()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, c.opts, func(_ *testing.T, r *crashRig) {
				ann := r.client("ann")
				ann.put(crashOrders, nil, 1, 2, 3)
				if got := ann.want(ann.consume(crashOrders), 1, 2, 3); c.then != nil {
					c.then(r, ann, got)
				}
				r.cutPower()
				r.wantQueued(crashOrders, c.want...)
			})
		})
	}
}

func TestNothingIsDispatchedBeforeItsMarkIsStored(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann := r.client("ann")
		ann.put(crashOrders, nil, 1)
		release := r.hold()
		id := ann.consume(crashOrders)
		early := ann.received(id)
		if release(); len(early) > 0 {
			t.Error("a message was dispatched that a crash would not have flagged")
		}
		ann.want(id, 1)
	})
}

func TestSendAndDispatchShareOneSync(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann := r.client("ann")
		id := ann.consume(crashOrders)
		ann.put(crashOrders, nil, 1)
		before := r.disk.Syncs()
		ann.put(crashOrders, nil, 2, 3, 4)
		if ann.want(id, 1, 2, 3, 4); r.disk.Syncs()-before != 3 {
			t.Fatalf("three sends and their dispatch took %d syncs", r.disk.Syncs()-before)
		}
	})
}

func TestRepeatedSendIsDroppedForAnHourEvenOnceConsumed(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		ann := r.client("ann")
		m := ann.numbered(crashOrders, 1, nil)
		ann.send(new(*m))
		id := ann.consume(crashOrders)
		ann.ack(id, openwire.AckStandard, ann.want(id, 1)[0], nil)
		time.Sleep(store.RememberFor - time.Second)
		r.cutPower()
		r.client("ann").send(new(*m))
		r.wantQueued(crashOrders)

		time.Sleep(2 * store.RememberFor)
		r.client("bob").send(new(*m))
		r.wantQueued(crashOrders, 1)
	})
}

func TestSameIDIsNoRepeatElsewhereOrWithTheCheckOff(t *testing.T) {
	crashTest(t, crashPolicy(func(p *policy.Policy) { p.DetectDuplicates = false }), func(_ *testing.T, r *crashRig) {
		ann := r.client("ann")
		m := ann.numbered(crashOrders, 1, nil)
		for _, name := range []string{"orders", "orders", "a", "a", "b"} {
			m.Destination = openwire.Queue(name)
			ann.send(new(*m))
		}
		r.wantQueued(crashOrders, 1, 1)
		r.wantQueued(openwire.Queue("a"), 1)
		r.wantQueued(openwire.Queue("b"), 1)
	})
}

func TestFullDiskRefusesSendsUntilConsumersHaveMadeRoom(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		r.disk.SetCapacity(2 << 20)
		ann := r.client("ann")
		send := func(n int) error {
			m := ann.numbered(crashOrders, n, nil)
			m.Content = make([]byte, 24<<10)
			time.Sleep(time.Second)
			return ann.await(func(done broker.Reply) { ann.Send(m, done) })
		}
		var accepted []int
		err := send(1)
		for ; err == nil; err = send(len(accepted) + 1) {
			accepted = append(accepted, len(accepted)+1)
		}
		if crashWantError(t, err, "the disk is full"); !errors.Is(err, broker.ErrNoSpace) {
			t.Errorf("%v is no ErrNoSpace", err)
		}
		id := ann.consume(crashOrders)
		for _, m := range ann.want(id, accepted...) {
			ann.ack(id, openwire.AckStandard, m, nil)
		}
		time.Sleep(10 * time.Second)
		r.check(send(1000))
		ann.want(id, 1000)
	})
}
