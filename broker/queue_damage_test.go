package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/admin/explain"
	"github.com/amqd/amqd/openwire"
)

// putAroundLarge queues the numbers 1 to 3, which expire in an hour. Only the
// second is large enough to go to a blob file.
func (c *crashClient) putAroundLarge() {
	for n, size := range []int{10, 1000, 10} {
		m := c.numbered(crashOrders, n+1, nil)
		m.Content, m.Expiration = make([]byte, size), time.Now().Add(time.Hour).UnixMilli()
		c.send(m)
	}
}

// damageBlob restarts the broker with a byte changed in its blob file, whose name it returns.
func (r *crashRig) damageBlob() string {
	r.check(r.shutDown())
	names, err := r.disk.List("data/store")
	r.check(err)
	blob := names[slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, ".blob") })]
	r.flipBit(blob)
	r.check(r.boot())
	return blob
}

// flipBit damages a blob file, or repairs it again.
func (r *crashRig) flipBit(blob string) { r.check(r.disk.Corrupt("data/store/"+blob, 500)) }

func (r *crashRig) wantDamaged(count int64) {
	r.tb.Helper()
	synctest.Wait()
	var got int64
	for _, d := range r.Broker.Operator().Damage() {
		got += d.Messages
	}
	if got != count {
		r.tb.Fatalf("%d messages are set aside, want %d", got, count)
	}
}

func (c *crashClient) browseOrders() {
	c.received(c.subscribe(openwire.ConsumerInfo{Destination: crashOrders, PrefetchSize: 10, Browser: true}))
}

func (r *crashRig) wantSize(size int64) {
	r.tb.Helper()
	synctest.Wait()
	if got := r.queue("orders").Size; got != size {
		r.tb.Fatalf("the queue's size is %d, want %d", got, size)
	}
}

func TestDamagedMessageIsSetAsideUntilItsFileIsRepaired(t *testing.T) {
	for name, read := range map[string]func(*crashRig){
		"by a consumer": func(r *crashRig) { r.wantQueued(crashOrders, 1, 3) },
		"by a browser":  func(r *crashRig) { r.client("bob").browseOrders() },
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				r.client("ann").putAroundLarge()
				blob := r.damageBlob()
				read(r)
				r.wantDamaged(1)
				if !slices.ContainsFunc(r.log.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(fmt.Sprint(e.Data), blob) }) {
					t.Error("the damage was not logged")
				}
				r.wantSize(3)
				r.restart()
				r.wantSize(3)

				ann := r.client("ann")
				id := ann.consume(crashOrders)
				for _, m := range ann.want(id, 1, 3) {
					ann.ack(id, openwire.AckStandard, m, nil)
				}
				time.Sleep(time.Minute)
				r.wantDamaged(1)
				r.flipBit(blob)
				time.Sleep(10 * time.Second)
				r.wantDamaged(0)
				ann.ack(id, openwire.AckStandard, ann.want(id, 2)[0], nil)
				r.wantEmpty()
			})
		})
	}
}

// wantEmpty checks that nothing is counted any more, before and after a restart.
func (r *crashRig) wantEmpty() {
	r.tb.Helper()
	r.wantSize(0)
	time.Sleep(time.Second) // acknowledgements reach the store lazily
	before := r.Usage().Store
	r.restart()
	if r.wantSize(0); before != 0 || r.Usage().Store != 0 {
		r.tb.Errorf("the empty queue uses %d bytes, and %d after a restart", before, r.Usage().Store)
	}
	state, err := r.storage.Store.Recover()
	r.check(err)
	for _, q := range state.Queues {
		if q.NextDeadline != 0 {
			r.tb.Errorf("%s still has a deadline", q.Destination)
		}
	}
}

func TestRepairedMessageKeepsItsPlace(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.client("ann").putAroundLarge()
		blob := r.damageBlob()
		r.client("bob").browseOrders()
		r.wantDamaged(1)
		r.flipBit(blob)
		time.Sleep(10 * time.Second)
		r.wantQueued(crashOrders, 1, 2, 3)
	})
}

func TestDamagedMessageOutlastsThoseBehindIt(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.client("ann").putAroundLarge()
		blob := r.damageBlob()
		ann := r.client("ann")
		id := ann.consume(crashOrders)
		for _, m := range ann.want(id, 1, 3) {
			ann.ack(id, openwire.AckStandard, m, nil)
		}
		for n := 4; n < 4200; n++ { // enough to move the queue's floor
			ann.send(ann.numbered(crashOrders, n, nil))
			ann.ack(id, openwire.AckStandard, ann.want(id, n)[0], nil)
		}
		r.check(r.shutDown())
		r.flipBit(blob)
		r.check(r.boot())
		r.wantQueued(crashOrders, 2)
	})
}

func TestOnlyAWholePurgeDeletesDamagedMessages(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		r.client("ann").putAroundLarge()
		r.damageBlob()
		var progress broker.Progress
		purge := broker.BulkOp{Action: broker.Purge, Queue: crashOrders, Limit: 10}
		r.check(r.Broker.Operator().Apply(t.Context(), purge, &progress))
		r.wantSize(1)
		purge.Limit = 0
		r.check(r.Broker.Operator().Apply(t.Context(), purge, &progress))
		if done := progress.Done.Load(); done != 3 {
			t.Errorf("%d messages were purged, want 3", done)
		}
		r.wantDamaged(0)
		r.wantEmpty()
	})
}

func TestExplainNamesDamagedMessages(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		r.client("ann").putAroundLarge()
		r.damageBlob()
		want := func(waiting int64, summary string) {
			t.Helper()
			facts, err := explain.Gather(t.Context(), r.Operator(), crashOrders)
			r.check(err)
			e := explain.Of(facts, true)
			if e.Waiting != waiting || !strings.Contains(e.Summary, summary) || len(e.Findings) == 0 || !strings.Contains(e.Findings[0].Text, "set aside 1 message") {
				t.Errorf("got %+v, want %d waiting, %q and the damage", e, waiting, summary)
			}
		}
		want(2, "2 messages waiting")
		sound := broker.BulkOp{Action: broker.Purge, Queue: crashOrders, Limit: 2}
		r.check(r.Broker.Operator().Apply(t.Context(), sound, new(broker.Progress)))
		want(0, "only damaged messages")
	})
}

func TestDamagedMessageExpiresOnceItIsRepaired(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		r.client("ann").putAroundLarge()
		blob := r.damageBlob()
		time.Sleep(time.Hour + time.Second)
		r.wantSize(1)
		r.flipBit(blob)
		time.Sleep(10 * time.Second)
		r.wantSize(0)
		r.wantQueued(openwire.Queue(crashDeadLetters), 1, 3, 2)
	})
}

func TestPreparedBranchHoldsADamagedMessage(t *testing.T) {
	for _, commit := range []bool{true, false} {
		t.Run(fmt.Sprint("commit=", commit), func(t *testing.T) {
			crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
				ann, xid := r.client("ann"), crashXID(1)
				ann.putAroundLarge()
				id := ann.consume(crashOrders)
				ann.must(ann.Begin(xid))
				inFlight := ann.want(id, 1, 2, 3)
				ann.ack(id, openwire.AckIndividual, inFlight[0], nil)
				ann.ack(id, openwire.AckIndividual, inFlight[1], xid)
				ann.ack(id, openwire.AckIndividual, inFlight[2], nil)
				ann.mustPrepare(xid)
				blob := r.damageBlob()
				r.flipBit(blob)
				time.Sleep(time.Minute)
				r.wantQueued(crashOrders)
				if commit {
					r.check(r.client("bob").commit(xid, false))
					r.wantEmpty()
					return
				}
				r.check(r.client("bob").rollBack(xid))
				time.Sleep(10 * time.Second)
				r.wantQueued(crashOrders, -2)
			})
		})
	}
}

// The broker keeps no body of what it has dispatched, and reads it again for a redelivery.
func TestMessageThatIsDamagedInFlightIsSetAsideWhenItComesBack(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		ann := r.client("ann")
		for n, size := range []int{10, 1 << 20, 10} { // too large for the store's cache
			m := ann.numbered(crashOrders, n+1, nil)
			m.Content = make([]byte, size)
			ann.send(m)
		}
		blob := r.damageBlob()
		r.flipBit(blob)
		ann = r.client("ann")
		ann.want(ann.consume(crashOrders), 1, 2, 3)
		r.flipBit(blob)
		ann.leave(broker.NoneDelivered)

		bob := r.client("bob")
		id := bob.consume(crashOrders)
		bob.want(id, 1, 3)
		r.wantDamaged(1)
		r.flipBit(blob)
		time.Sleep(10 * time.Second)
		bob.want(id, 2)
	})
}
