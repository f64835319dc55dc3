package broker_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func (l *load) transact(to openwire.Destination, count int) openwire.TransactionID {
	tx := openwire.LocalTransactionID{ConnectionID: l.id, Value: l.next()}
	l.must(l.Begin(tx))
	for range count {
		m := l.sized(to, 10, true)
		m.TransactionID = tx
		l.send(m)
		l.measure()
	}
	return tx
}

func TestLargeTransactionTakesLittleMemory(t *testing.T) {
	for name, c := range map[string]struct{ sends, subscriptions int }{"many sends": {12_000, 1}, "many subscriptions": {200, 400}} {
		t.Run(name, func(t *testing.T) {
			withLoad(t, memoryLimit(mib), func(t *testing.T, l *load) {
				l.offline(newsTopic, c.subscriptions)
				tx := l.transact(newsTopic, c.sends)
				committed := make(chan error, 1)
				l.Commit(tx, true, func(_ *broker.Deferred, err error) { committed <- err })
				l.deferred.Flush()
				for len(committed) == 0 { // looks between any two changes
					l.measure()
					l.r.check(l.await(l.Sync))
				}
				l.r.check(<-committed)
				if got := l.r.Destinations(newsTopic)[0].Size; got != int64(c.sends*c.subscriptions) {
					t.Errorf("the subscriptions hold %d messages", got)
				}
				l.wantPeak(7 * mib) // the limit, and the places of one change
			})
		})
	}
}

func TestCommitThatCannotFitIsRefusedToItsOwnClient(t *testing.T) {
	for name, c := range map[string]struct {
		disk *storetest.Disk
		want string
	}{"disk": {storetest.NewDisk(), "the disk is full"}, "memory": {nil, "would take 200000 places"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if c.disk != nil {
					c.disk.SetCapacity(16 * mib)
				}
				l := &load{peer: newRig(t, memoryLimit(4*mib), c.disk).connect()}
				l.offline(newsTopic, 200)
				tx := l.transact(newsTopic, 1000)
				crashWantError(t, l.await(func(done broker.Reply) { l.Commit(tx, true, done) }), c.want)
				l.read(l.peer)
				if got := l.r.Usage(); got != (broker.Usage{}) {
					t.Errorf("it left %+v", got)
				}
				l.wantServed()
			})
		})
	}
}

// putLarge sends more than a transaction keeps in memory, in more than one change's worth.
func (c *crashClient) putLarge(tx openwire.TransactionID) (numbers []int) {
	for n := 1; n <= 300; n++ {
		m := c.numbered(crashOrders, n, tx)
		if n == 2 {
			m.Content = make([]byte, 4*mib)
		}
		c.send(m)
		numbers = append(numbers, n)
	}
	return numbers
}

func TestLargeCommitIsWholeOrAbsentAfterACrash(t *testing.T) {
	outcomes := map[bool]int{}
	for step, failed := 0, true; failed; step += 5 {
		crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
			ann := r.client("ann")
			tx := ann.begin()
			numbers := ann.putLarge(tx)
			r.check(ann.await(ann.Sync))
			synctest.Wait()
			r.disk.FailFrom(r.disk.Steps() + step)
			err := ann.commit(tx, true)
			failed = r.disk.Failed()
			after := r.disk.LosePower(uint64(step))
			_ = r.shutDown() // repeats the failure
			r.disk = after
			r.check(r.boot())
			arrived := r.queue(crashOrders.Name).Size > 0
			if outcomes[arrived]++; arrived || err == nil {
				r.wantQueued(crashOrders, numbers...)
			} else if time.Sleep(time.Second); r.Usage().Store != 0 {
				t.Errorf("step %d: the transaction left %+v", step, r.Usage())
			}
		})
	}
	if outcomes[false] == 0 || outcomes[true] < 2 {
		t.Errorf("the crashes did not fall on both sides of the commit: %v", outcomes)
	}
}

func TestLargeBranchSurvivesRestarts(t *testing.T) {
	for _, commit := range []bool{true, false} {
		t.Run(fmt.Sprint("commit=", commit), func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				ann, xid := r.client("ann"), crashXID(1)
				ann.must(ann.Begin(xid))
				numbers := ann.putLarge(xid)
				ann.mustPrepare(xid)
				r.cutPower()
				r.restart()
				r.wantSize(0)
				if branches := r.operator().Branches(); len(branches) != 1 || branches[0].Sends != len(numbers) {
					t.Errorf("the branches are %+v", branches)
				}
				if !commit {
					r.check(r.client("bob").rollBack(xid))
					r.wantEmpty()
					return
				}
				r.check(r.client("bob").commit(xid, false))
				r.cutPower()
				r.wantQueued(crashOrders, numbers...)
			})
		})
	}
}

func TestProducerThatDoesNotWaitForALargeCommitKeepsItsOrder(t *testing.T) {
	ignore := func(*broker.Deferred, error) {}
	for _, transacted := range []bool{false, true} {
		t.Run(fmt.Sprint("transacted=", transacted), func(t *testing.T) {
			crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
				ann := r.client("ann")
				large, small := ann.begin(), ann.begin()
				numbers := append(ann.putLarge(large), 301)
				if transacted {
					ann.send(ann.numbered(crashOrders, 301, small))
				}
				ann.Commit(large, true, ignore)
				if transacted {
					r.check(ann.commit(small, true))
				} else {
					ann.send(ann.numbered(crashOrders, 301, nil))
				}
				r.wantQueued(crashOrders, numbers...)
			})
		})
	}
}
