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

func (c *crashClient) begin() openwire.TransactionID {
	id := openwire.LocalTransactionID{ConnectionID: c.id, Value: c.next()}
	c.must(c.Begin(id))
	return id
}

func (c *crashClient) mustPrepare(xid openwire.XATransactionID) {
	c.r.tb.Helper()
	c.r.check(c.await(func(done broker.Reply) { c.prepare(xid, done) }))
}

// The codes of javax.transaction.xa.XAException.
const (
	crashRolledBack = 100
	crashUnknownID  = -4
	crashProtocol   = -6
)

func crashWantCode(t *testing.T, err error, code int) {
	t.Helper()
	if xa, ok := errors.AsType[*broker.XAError](err); !ok || xa.Code != code {
		t.Fatalf("got %#v, want the XA code %d", err, code)
	}
}

func TestLargeTransactionIsAtomicInBoundedMemory(t *testing.T) {
	const count, size = 6, 1 << 20
	var all []int
	for n := range count {
		all = append(all, n+1)
	}
	for name, c := range map[string]struct {
		end  func(*crashClient, openwire.TransactionID) error
		want []int
	}{
		"committed":   {func(c *crashClient, tx openwire.TransactionID) error { return c.commit(tx, true) }, all},
		"rolled back": {end: (*crashClient).rollBack},
		"left open":   {end: func(c *crashClient, _ openwire.TransactionID) error { return c.await(c.Sync) }},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				ann := r.client("ann")
				tx := ann.begin()
				for _, n := range all {
					m := ann.numbered(crashOrders, n, tx)
					m.Content = make([]byte, size)
					ann.send(m)
				}
				if usage := r.Usage(); usage.Memory > 5<<20 || usage.Store == 0 {
					t.Errorf("an open transaction of %d bytes uses %+v", count*size, usage)
				}
				r.wantQueued(crashOrders)
				r.check(c.end(ann, tx))
				r.cutPower()
				r.wantQueued(crashOrders, c.want...)
				if used := r.Usage().Store; (used > 0) != (c.want != nil) {
					t.Errorf("%d bytes are stored", used)
				}
			})
		})
	}
}

func TestRefusedSendMakesTheCommitRollBack(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann, xid := r.client("ann"), crashXID(1)
		ann.must(ann.Begin(xid))
		local := ann.begin()
		for _, tx := range []openwire.TransactionID{local, xid} {
			ann.put(crashOrders, tx, 1)
			ann.Send(ann.numbered(openwire.Destination{}, 2, tx), func(*broker.Deferred, error) {})
		}
		if err := ann.commit(local, true); !errors.Is(err, broker.ErrRolledBack) {
			t.Errorf("the commit ended with %v", err)
		}
		crashWantCode(t, ann.await(func(done broker.Reply) { ann.prepare(xid, done) }), crashRolledBack)
		r.wantQueued(crashOrders)
	})
}

func TestPreparedBranchHoldsOnlyItsOwnMessagesAcrossRestarts(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*crashClient, openwire.XATransactionID, broker.Reply)
		want []int
	}{
		"commit":   {func(c *crashClient, xid openwire.XATransactionID, done broker.Reply) { c.Commit(xid, false, done) }, []int{2, 3, 9}},
		"rollback": {func(c *crashClient, xid openwire.XATransactionID, done broker.Reply) { c.Rollback(xid, done) }, []int{-1, 2, 3}},
		"forget":   {func(c *crashClient, xid openwire.XATransactionID, done broker.Reply) { c.Forget(xid, done) }, []int{-1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				ann, xid := r.client("ann"), crashXID(1)
				ann.put(crashOrders, nil, 1, 2)
				id := ann.consume(crashOrders)
				ann.must(ann.Begin(xid))
				ann.ack(id, openwire.AckStandard, ann.want(id, 1, 2)[0], xid)
				ann.put(crashOrders, xid, 9)
				ann.mustPrepare(xid)
				ann.leave(broker.NoneDelivered)
				r.restart()
				r.cutPower()

				bob := r.client("bob")
				bob.put(crashOrders, nil, 3)
				r.wantQueued(crashOrders, 2, 3)
				crashWantError(t, bob.RemoveDestination(&openwire.DestinationInfo{Destination: crashOrders}), "a transaction holds")
				if got := r.Prepared(); !slices.Equal(got, []openwire.XATransactionID{xid}) {
					t.Fatalf("the prepared branches are %v", got)
				}
				r.check(bob.await(func(done broker.Reply) { c.end(bob, xid, done) }))
				r.restart()
				if got := r.wantQueued(crashOrders, c.want...); got[0].RedeliveryCounter > 1 || len(r.Prepared()) > 0 {
					t.Errorf("the first message was redelivered %d times, and %v are prepared", got[0].RedeliveryCounter, r.Prepared())
				}
			})
		})
	}
}

func TestBranchStepsOutOfOrderAreRefused(t *testing.T) {
	crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
		ann, xid := r.client("ann"), crashXID(1)
		crashWantCode(t, ann.commit(xid, false), crashUnknownID)
		crashWantCode(t, ann.rollBack(xid), crashUnknownID)

		ann.must(ann.Begin(xid))
		var readOnly bool
		ann.Prepare(xid, func(_ *broker.Deferred, vote bool, err error) { readOnly = vote && err == nil })
		if crashWantCode(t, ann.commit(xid, false), crashUnknownID); !readOnly {
			t.Error("an empty branch did not vote read-only")
		}

		ann.must(ann.Begin(xid))
		ann.put(crashOrders, xid, 1)
		crashWantCode(t, ann.commit(xid, false), crashProtocol)
		ann.mustPrepare(xid)
		crashWantError(t, ann.await(func(done broker.Reply) { ann.Send(ann.numbered(crashOrders, 2, xid), done) }), "already ended")
		r.check(r.client("bob").commit(xid, false))
		r.wantQueued(crashOrders, 1)
	})
}

func TestFailoverClientMayReplayAPreparedBranch(t *testing.T) {
	crashTest(t, policy.Set{}, func(_ *testing.T, r *crashRig) {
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

// A client forgets its work once it has an answer, whichever attempt that answers.
func TestRetryIsNotAnsweredBeforeTheFirstAttemptIsStored(t *testing.T) {
	ignore := func(*broker.Deferred, error) {}
	commit := func(c *crashClient, m openwire.Message, done broker.Reply) {
		m.TransactionID = c.begin()
		c.send(new(m))
		c.Commit(m.TransactionID, true, done)
	}
	secondPhase := func(c *crashClient, _ openwire.Message, done broker.Reply) { c.Commit(crashXID(1), false, done) }
	for name, attempt := range map[string]func(*crashClient, openwire.Message, broker.Reply){
		"send":         func(c *crashClient, m openwire.Message, done broker.Reply) { c.Send(&m, done) },
		"commit":       commit,
		"second phase": secondPhase,
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				ann, bob := r.client("ann"), r.client("bob")
				ann.must(ann.Begin(crashXID(1)))
				ann.put(crashOrders, crashXID(1), 1)
				ann.mustPrepare(crashXID(1))
				m := *ann.numbered(crashOrders, 2, nil)

				release, answers := r.hold(), make(chan error, 1)
				attempt(ann, m, ignore)
				attempt(bob, m, func(_ *broker.Deferred, err error) { answers <- err })
				synctest.Wait()
				early := len(answers)
				if release(); early != 0 || len(answers) != 1 || r.queue("orders").Size != 1 {
					t.Fatalf("%d answers came early and %d in all; %d messages are queued", early, len(answers), r.queue("orders").Size)
				}
			})
		})
	}
}
