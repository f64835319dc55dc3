package broker_test

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

// The broker must come back in a state that the workload passed through, and no
// earlier than the last that was confirmed. So nothing confirmed is lost, nothing
// rolled back appears, nothing consumed returns, and no transaction is split.
func TestBrokerKeepsItsPromisesThroughAFaultAtEveryStep(t *testing.T) {
	storetest.AtEveryStep(t, func(t *testing.T, seed uint64, disk *storetest.Disk, afterwards func() *storetest.Disk) {
		r, w := newCrashRig(t, policy.Set{}, disk), newCrashWorkload(seed)
		live := func() error {
			err := r.boot()
			if err == nil {
				w.live(r, 14)
			}
			return err
		}
		err := errors.Join(live(), r.shutDown())
		if err == nil {
			err = live()
		}
		r.disk = afterwards() // before the stop, which would flush what was never synced
		if err = errors.Join(err, r.shutDown()); !errors.Is(err, syscall.EIO) {
			r.check(err)
		}

		r.check(r.boot())
		audit := crashAudit{crashWorkload: w, rig: r, auditor: r.client("ann"), taps: map[string]openwire.ConsumerID{}}
		state := audit.match(audit.look())
		audit.repeatSends(state)
		audit.wantNothingLeft()
	})
}

// A crashAudit holds a recovered broker to what a workload did.
type crashAudit struct {
	*crashWorkload
	rig     *crashRig
	auditor *crashClient
	taps    map[string]openwire.ConsumerID // by holder
}

func (a *crashAudit) look() crashView {
	stored, err := a.rig.storage.Store.Recover()
	a.rig.check(err)
	view := crashView{Selectors: map[string]string{}, Prepared: crashSorted(a.rig.Prepared())}
	for _, q := range stored.Queues {
		if q.Kind == store.KindSubscription {
			view.Selectors[q.SubscriptionName] = q.Selector
		}
	}
	for _, holder := range slices.AppendSeq(slices.Clone(crashQueues), maps.Keys(view.Selectors)) {
		a.taps[holder] = a.auditor.subscribe(crashConsumerInfo(holder, view.Selectors[holder]))
	}
	view.Waiting = a.drain()
	for i, xid := range view.Prepared {
		if i%2 == 0 {
			a.rig.check(a.auditor.commit(xid, false))
		} else {
			a.rig.check(a.auditor.rollBack(xid))
		}
	}
	view.Freed = a.drain()
	for _, numbers := range view.Freed {
		slices.Sort(numbers)
	}
	return view
}

// drain consumes all that waits, and checks each message's body and flag.
func (a *crashAudit) drain() map[string][]int {
	found := map[string][]int{}
	for holder, tap := range a.taps {
		for _, m := range a.auditor.received(tap) {
			n, flagged := crashNumber(m), m.RedeliveryCounter > 0
			if a.delivered[crashCopy{holder, n}] && !flagged || holder == crashIdle && flagged {
				a.rig.tb.Errorf("message %d of %s has a redelivery count of %d", n, holder, m.RedeliveryCounter)
			}
			if !bytes.Equal(m.Content, crashBody(n)) {
				a.rig.tb.Errorf("message %d of %s has the wrong body", n, holder)
			}
			found[holder] = append(found[holder], n)
			a.auditor.ack(tap, openwire.AckIndividual, m, nil)
		}
	}
	return found
}

// match returns the indexes of the first and the last state that look like the view.
func (a *crashAudit) match(got crashView) (span [2]int) {
	var matches []int
	for i := a.confirmed; i < len(a.states); i++ {
		if reflect.DeepEqual(got, a.states[i].view()) {
			matches = append(matches, i)
		}
	}
	if len(matches) == 0 {
		a.rig.tb.Fatalf("recovered\n%+v\nbut confirmed was\n%+v\nand last asked for\n%+v", got, a.states[a.confirmed].view(), a.view())
	}
	return [2]int{matches[0], matches[len(matches)-1]}
}

// repeatSends does as a failover client would: those that were stored must be
// dropped, and those to a queue that were not must be stored now.
func (a *crashAudit) repeatSends(recovered [2]int) {
	want := map[string][]int{}
	for _, s := range a.sent {
		lost := s.state > recovered[1] && s.message.Destination.IsQueue()
		if to := s.message.Destination.Name; lost {
			want[to] = append(want[to], crashNumber(&s.message))
		}
		if lost || s.state <= recovered[0] {
			a.auditor.send(&s.message)
		}
	}
	if got := a.drain(); !reflect.DeepEqual(got, want) {
		a.rig.tb.Fatalf("repeating the sends gave %v, want %v", got, want)
	}
}

func (a *crashAudit) wantNothingLeft() {
	time.Sleep(10 * time.Millisecond)
	stored, err := a.rig.storage.Store.Recover()
	a.rig.check(err)
	for _, q := range stored.Queues {
		if q.Bytes != 0 || slices.Max(q.Counts[:]) != 0 {
			a.rig.tb.Errorf("the store still has %+v", q)
		}
	}
	if usage := a.rig.Usage(); usage != (broker.Usage{}) || len(stored.Branches) > 0 {
		a.rig.tb.Errorf("an empty broker uses %+v and has %d branches", usage, len(stored.Branches))
	}
	a.rig.check(a.rig.shutDown())
}
