package broker_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// open returns a consumer of workQueue.
func (l *load) open(prefetch int32) *broker.Consumer {
	id := openwire.ConsumerID{ConnectionID: l.id, SessionID: 1, Value: l.next()}
	c, err := l.AddConsumer(&openwire.ConsumerInfo{ConsumerID: id, Destination: workQueue, PrefetchSize: prefetch}, nil)
	l.must(err)
	return c
}

func (l *load) arrived() []broker.Outgoing {
	l.deferred.Flush()
	synctest.Wait()
	return l.deliveries()
}

func (l *load) depth(name openwire.Destination) (n int64) {
	l.r.check(l.await(l.Sync))
	for _, d := range l.r.Destinations(name) {
		n += d.Size
	}
	return n
}

func TestEachOutcomeDisposesOfItsMessage(t *testing.T) {
	for name, c := range map[string]struct {
		outcome    broker.Outcome
		left, dead int64
		count      int32
	}{
		"accepted": {outcome: broker.Accepted},
		"released": {outcome: broker.Released, left: 1},
		"failed":   {outcome: broker.Failed, left: 1, count: 1},
		"rejected": {outcome: broker.Rejected, dead: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
				consumer := l.open(1)
				l.fill(workQueue, 1, kib, true)
				s := broker.Settlement{Tag: l.arrived()[0].Tag, Outcome: c.outcome}
				l.must(consumer.Settle(l.deferred, s))
				if left, dead := l.depth(workQueue), l.depth(openwire.Queue("ActiveMQ.DLQ")); left != c.left || dead != c.dead {
					t.Errorf("%d are left and %d dead", left, dead)
				}
				again := l.arrived()
				if int64(len(again)) != c.left || c.left > 0 && again[0].Message.RedeliveryCounter != c.count {
					t.Errorf("then came %+v", again)
				}
				if err := consumer.Settle(l.deferred, s); !errors.Is(err, broker.ErrNotOutstanding) {
					t.Errorf("settling the tag again gives %v", err)
				}
			})
		})
	}
}

func TestAcceptanceInATransactionWaitsForItsCommit(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		consumer := l.open(3)
		l.fill(workQueue, 3, kib, true)
		got := l.arrived()
		for n, commit := range []bool{false, true} {
			tx := openwire.LocalTransactionID{ConnectionID: l.id, Value: int64(n)}
			l.must(l.Begin(tx))
			l.must(consumer.Settle(l.deferred, broker.Settlement{Tag: got[1].Tag, Cumulative: true, Transaction: tx}))
			inside := consumer.Settle(l.deferred, broker.Settlement{Tag: got[0].Tag, Transaction: tx})
			outside := consumer.Settle(l.deferred, broker.Settlement{Tag: got[0].Tag})
			if !errors.Is(inside, broker.ErrAlreadyAccepted) || !errors.Is(outside, broker.ErrNotOutstanding) || l.depth(workQueue) != 3 {
				t.Fatalf("a repeat gives %v in the transaction and %v outside, with %d left", inside, outside, l.depth(workQueue))
			}
			if commit {
				l.must(l.await(func(done broker.Reply) { l.Commit(tx, true, done) }))
			} else {
				l.must(l.await(func(done broker.Reply) { l.Rollback(tx, done) }))
			}
		}
		if left := l.depth(workQueue); left != 1 {
			t.Errorf("%d are left, want the third", left)
		}
	})
}

func TestOnlyWrittenMessagesAreFoundAndFlagged(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		consumer := l.open(2)
		l.fill(workQueue, 2, kib, false)
		got := l.arrived()
		found := func(n int) int { return len(l.FindWritten(got[n].Message.MessageID.String())) }
		if open := consumer.MarkWritten(&got[0]); !open || found(0) != 1 || found(1) != 0 {
			t.Fatalf("open: %t; found %d and %d", open, found(0), found(1))
		}
		l.must(l.RemoveConsumer(consumer.Info().ConsumerID, broker.NoneDelivered))
		if open := consumer.MarkWritten(&got[1]); open || found(0)+found(1) != 0 {
			t.Errorf("after the close, open: %t; found %d and %d", open, found(0), found(1))
		}
		l.open(2)
		if again := l.arrived(); again[0].Message.RedeliveryCounter != 1 || again[1].Message.RedeliveryCounter != 0 {
			t.Errorf("the counts are %d and %d", again[0].Message.RedeliveryCounter, again[1].Message.RedeliveryCounter)
		}
	})
}

func TestLinkCreditBoundsDeliveriesAndDrains(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		info := &openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: l.id, SessionID: 1, Value: l.next()}, Destination: workQueue}
		consumer, err := l.AddConsumerWith(info, broker.ConsumerOptions{ByCredit: true})
		l.must(err)
		want := func(step string, kinds ...broker.OutgoingKind) {
			var got []broker.OutgoingKind
			for _, item := range l.arrived() {
				got = append(got, item.Kind)
			}
			if !slices.Equal(got, kinds) {
				t.Errorf("%s: got %v, want %v", step, got, kinds)
			}
		}
		l.fill(workQueue, 3, kib, false)
		want("no credit")
		l.must(consumer.GrantUpTo(2, false))
		want("two of three", broker.Delivery, broker.Delivery)
		l.must(consumer.GrantUpTo(7, true))
		want("a drain", broker.Delivery, broker.NoMessage)
		l.fill(workQueue, 1, kib, false)
		want("after the drain")
		l.must(consumer.GrantUpTo(9, false))
		l.must(consumer.GrantUpTo(7, false))
		l.fill(workQueue, 1, kib, false)
		want("credit that was withdrawn", broker.Delivery)
	})
}
