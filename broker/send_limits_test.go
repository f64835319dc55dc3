package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// bulk is a little over half of what a transaction keeps in memory, so its second overflows.
const bulk = 2<<20 + 1

var bulkBody = make([]byte, bulk)

var unspilled = func() policy.Rule {
	rule := policy.Rule{Pattern: openwire.Queue("unspilled"), Policy: policy.Default()}
	rule.Policy.Spill = false
	return rule
}()

// putBulk sends without waiting, as a client does in a transaction.
func (c *crashClient) putBulk(to openwire.Destination, tx openwire.TransactionID, persistent bool, count int) {
	for n := range count {
		m := c.numbered(to, n+1, tx)
		m.Content, m.Persistent = bulkBody, persistent
		c.Send(m, func(*broker.Deferred, error) {})
		c.deferred.Flush()
	}
	synctest.Wait()
}

// startCommit returns a function that gives the commit a minute, and reports how and whether it ended.
func (c *crashClient) startCommit(tx openwire.TransactionID) func() (ended bool, err error) {
	result := make(chan error, 1)
	c.Commit(tx, true, func(_ *broker.Deferred, err error) { result <- err })
	c.deferred.Flush()
	return func() (bool, error) {
		select {
		case err := <-result:
			return true, err
		case <-time.After(time.Minute):
			return false, nil
		}
	}
}

func TestTransactionThatAloneFillsALimitFails(t *testing.T) {
	for name, c := range map[string]struct {
		limits     policy.Limits
		to         openwire.Destination
		persistent bool
		want       string
	}{
		"store":                 {policy.Limits{Store: bulk}, crashOrders, true, "alone fills the broker's store limit of 2.0 MiB"},
		"store, not persistent": {policy.Limits{Store: bulk}, crashOrders, false, "alone fills the broker's store limit"},
		"memory":                {policy.Limits{Memory: 3 * bulk}, unspilled.Pattern, false, "alone fills the broker's memory limit"},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{Limits: c.limits, Rules: []policy.Rule{unspilled}}, func(t *testing.T, r *crashRig) {
				ann := r.client("ann")
				id, tx := ann.consume(c.to), ann.begin()
				ann.putBulk(c.to, tx, c.persistent, 6)
				if usage := r.Usage(); usage.Store+usage.Memory != 0 {
					t.Errorf("a transaction that cannot commit uses %+v", usage)
				}
				_, err := ann.startCommit(tx)()
				crashWantError(t, err, c.want)

				tx = ann.begin()
				ann.put(c.to, tx, 7)
				r.check(ann.commit(tx, true))
				ann.want(id, 7)
			})
		})
	}
}

func TestOneOfTwoTransactionsThatBlockEachOtherFails(t *testing.T) {
	crashTest(t, policy.Set{Limits: policy.Limits{Store: 4 * bulk}}, func(t *testing.T, r *crashRig) {
		ann, bob := r.client("ann"), r.client("bob")
		first, second := ann.begin(), bob.begin()
		ann.putBulk(crashOrders, first, true, 2)
		bob.putBulk(crashOrders, second, true, 2)
		ann.putBulk(crashOrders, first, true, 1)
		outcome := ann.startCommit(first)
		if ended, err := outcome(); ended {
			t.Fatalf("a transaction did not wait for another that could still commit: %v", err)
		}
		bob.putBulk(crashOrders, second, true, 1)
		if ended, err := outcome(); !ended || err != nil {
			t.Fatalf("the first commit: ended %t, with %v", ended, err)
		}
		crashWantError(t, bob.commit(second, true), "others that wait fill the broker's store limit")
		r.wantSize(3)
	})
}

func TestTransactionWaitsWhereAConsumerCanMakeRoom(t *testing.T) {
	crashTest(t, policy.Set{Limits: policy.Limits{Store: 1}}, func(t *testing.T, r *crashRig) {
		ann, bob := r.client("ann"), r.client("bob")
		ann.put(crashOrders, nil, 9)
		tx := ann.begin()
		ann.putBulk(crashOrders, tx, true, 1)
		outcome := ann.startCommit(tx)
		if ended, err := outcome(); ended {
			t.Fatalf("the commit did not wait: %v", err)
		}
		id := bob.consume(crashOrders)
		bob.ack(id, openwire.AckStandard, bob.want(id, 9)[0], nil)
		if ended, err := outcome(); !ended || err != nil {
			t.Fatalf("the commit: ended %t, with %v", ended, err)
		}
		bob.want(id, 1)
	})
}

func TestManySmallTransactionsStayWithinTheMemoryLimit(t *testing.T) {
	crashTest(t, policy.Set{Limits: policy.Limits{Memory: bulk}}, func(t *testing.T, r *crashRig) {
		ann := r.client("ann")
		open := []openwire.TransactionID{ann.begin(), ann.begin()}
		for _, tx := range open {
			ann.putBulk(crashOrders, tx, true, 1)
		}
		if used := r.Usage().Memory; used >= 2*bulk {
			t.Errorf("they use %d bytes of memory", used)
		}
		for _, tx := range open {
			r.check(ann.commit(tx, true))
		}
		r.wantQueued(crashOrders, 1, 1)
	})
}

func TestReplayOfAPreparedBranchNeedsNoSpace(t *testing.T) {
	crashTest(t, policy.Set{Limits: policy.Limits{Store: 1, FailIfNoSpace: true}}, func(_ *testing.T, r *crashRig) {
		ann, xid := r.client("ann"), crashXID(1)
		m := ann.numbered(crashOrders, 1, xid)
		for range 2 {
			ann.must(ann.Begin(xid))
			ann.send(new(*m))
			ann.mustPrepare(xid)
			r.cutPower()
			ann = r.clientWith(openwire.ConnectionInfo{ClientID: "ann", FailoverReconnect: true})
		}
		r.check(ann.commit(xid, false))
		r.wantQueued(crashOrders, 1)
	})
}
