package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// ackRange acknowledges as a client does that counted so many messages from first to last.
func (c *crashClient) ackRange(id openwire.ConsumerID, kind openwire.AckType, first, last *openwire.Message, count int32, tx openwire.TransactionID) error {
	defer c.deferred.Flush()
	return c.Ack(&openwire.MessageAck{
		ConsumerID: id, AckType: kind, TransactionID: tx,
		FirstMessageID: first.MessageID, LastMessageID: last.MessageID, MessageCount: count,
	})
}

// wantLeft closes the connection, and expects these numbers on workQueue.
func (c *crashClient) wantLeft(r *crashRig, numbers ...int) {
	r.tb.Helper()
	c.drop()
	for i := range numbers {
		numbers[i] *= -1
	}
	next := r.client("next")
	next.want(next.consume(workQueue), numbers...)
}

func TestTransactedRangeConsumesOnlyWhatWasHandedOver(t *testing.T) {
	for name, test := range map[string]struct {
		first, last int
		count       int32
		rolledBack  bool
		left        []int
	}{
		"in order":                {first: 2, last: 4, count: 3, left: []int{1, 5}},
		"two, around an unseen":   {first: 1, last: 3, count: 2, left: []int{2, 4, 5}},
		"two, backwards":          {first: 5, last: 3, count: 2, left: []int{1, 2, 4}},
		"all, in another order":   {first: 4, last: 2, count: 5},
		"three, around an unseen": {first: 1, last: 4, count: 3, rolledBack: true, left: []int{1, 2, 3, 4, 5}},
		"three, backwards":        {first: 5, last: 3, count: 3, rolledBack: true, left: []int{1, 2, 3, 4, 5}},
		"more than lie between":   {first: 1, last: 3, count: 4, rolledBack: true, left: []int{1, 2, 3, 4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				c, tx := r.client("ann"), crashXID(1)
				c.put(workQueue, nil, 1, 2, 3, 4, 5)
				consumer := c.consume(workQueue)
				m := c.want(consumer, 1, 2, 3, 4, 5)
				c.must(c.Begin(tx))
				c.must(c.ackRange(consumer, openwire.AckStandard, m[test.first-1], m[test.last-1], test.count, tx))
				if err := c.commit(tx, true); errors.Is(err, broker.ErrRolledBack) != test.rolledBack {
					t.Errorf("the commit returned %v; want a rollback: %t", err, test.rolledBack)
				}
				c.wantLeft(r, test.left...)
			})
		})
	}
}

func TestTransactedRangeMayCountCopiesFromBeforeAFailover(t *testing.T) {
	for name, test := range map[string]struct {
		last       int
		count      int32
		rolledBack bool
		left       []int
	}{
		"the first twice":         {last: 3, count: 4, left: []int{4, 5}},
		"the only one twice":      {last: 1, count: 2, left: []int{2, 3, 4, 5}},
		"more than each twice":    {last: 2, count: 5, rolledBack: true, left: []int{1, 2, 3, 4, 5}},
		"fewer than lie between":  {last: 4, count: 3, rolledBack: true, left: []int{1, 2, 3, 4, 5}},
		"the last may have leapt": {last: 5, count: 6, rolledBack: true, left: []int{1, 2, 3, 4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				c, tx := r.clientWith(openwire.ConnectionInfo{ClientID: "ann", FailoverReconnect: true}), crashXID(1)
				c.put(workQueue, nil, 1, 2, 3, 4)
				urgent := c.numbered(workQueue, 5, nil)
				urgent.Priority = 9
				c.send(urgent)
				consumer := c.consume(workQueue)
				m := c.want(consumer, 1, 2, 3, 4, 5)
				c.must(c.Begin(tx))
				c.must(c.ackRange(consumer, openwire.AckStandard, m[0], m[test.last-1], test.count, tx))
				if err := c.commit(tx, true); errors.Is(err, broker.ErrRolledBack) != test.rolledBack {
					t.Errorf("the commit returned %v; want a rollback: %t", err, test.rolledBack)
				}
				c.wantLeft(r, test.left...)
			})
		})
	}
}

func TestCommitWhoseAckWasLostInAFailoverRollsBack(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		c := r.clientWith(openwire.ConnectionInfo{ClientID: "ann", FailoverReconnect: true})
		local := func(n int64) openwire.TransactionID { return openwire.LocalTransactionID{ConnectionID: c.id, Value: n} }
		sending, consuming, later := local(1), local(2), local(3)
		c.must(c.Begin(sending))
		c.put(workQueue, sending, 1)
		c.must(c.Begin(consuming))
		c.must(c.commit(sending, true))
		if err := c.commit(consuming, true); !errors.Is(err, broker.ErrRolledBack) {
			t.Errorf("the commit returned %v, want a rollback", err)
		}
		c.must(c.Begin(later))
		c.must(c.commit(later, true))
	})
}

func TestTransactedRangeMayGrow(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c, tx := r.client("ann"), crashXID(1)
		c.put(workQueue, nil, 1, 2, 3, 4, 5)
		consumer := c.consume(workQueue)
		m := c.want(consumer, 1, 2, 3, 4, 5)
		c.must(c.Begin(tx))
		c.must(c.ackRange(consumer, openwire.AckStandard, m[0], m[1], 2, tx)) // the branch is suspended
		c.must(c.ackRange(consumer, openwire.AckStandard, m[0], m[3], 4, tx))
		c.must(c.commit(tx, true))
		c.wantLeft(r, 5)
	})
}

func TestTransactedRangeWhoseFirstHasGoneRollsBack(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		c, tx := r.client("ann"), crashXID(1)
		c.put(workQueue, nil, 1, 2, 3, 4)
		consumer := c.consume(workQueue)
		m := c.want(consumer, 1, 2, 3, 4)
		c.ack(consumer, openwire.AckIndividual, m[0], nil)
		c.must(c.Begin(tx))
		c.must(c.ackRange(consumer, openwire.AckStandard, m[0], m[2], 2, tx))
		if err := c.commit(tx, true); !errors.Is(err, broker.ErrRolledBack) {
			t.Errorf("the commit returned %v, want a rollback", err)
		}
		c.wantLeft(r, 2, 3, 4)
	})
}

func TestRangeNeedNotCountExpiredMessages(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c, tx := r.client("ann"), crashXID(1)
		c.put(workQueue, nil, 1)
		brief := c.numbered(workQueue, 2, nil)
		brief.Expiration = time.Now().Add(time.Second).UnixMilli()
		c.send(brief)
		c.put(workQueue, nil, 3, 4, 5)
		consumer := c.consume(workQueue)
		m := c.want(consumer, 1, 2, 3, 4, 5)
		time.Sleep(2 * time.Second)
		c.must(c.Begin(tx))
		c.must(c.ackRange(consumer, openwire.AckStandard, m[0], m[3], 3, tx))
		c.must(c.commit(tx, true))
		c.wantLeft(r, 5)
	})
}

func TestPoisonRangeSparesWhatWasNotHandedOver(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
		c := r.client("ann")
		c.put(workQueue, nil, 1, 2, 3)
		consumer := c.consume(workQueue)
		m := c.want(consumer, 1, 2, 3)
		c.must(c.ackRange(consumer, openwire.AckPoison, m[0], m[2], 2, nil))
		c.wantLeft(r, 2)
	})
}
