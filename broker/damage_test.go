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
	r.check(r.disk.Corrupt("data/store/"+blob, 500))
	r.check(r.boot())
	return blob
}

func (r *crashRig) wantSize(size int64) {
	r.tb.Helper()
	synctest.Wait()
	if got := r.queue("orders").Size; got != size {
		r.tb.Fatalf("the queue's size is %d, want %d", got, size)
	}
}

func TestDamagedMessageIsLoggedAndStopsCounting(t *testing.T) {
	for name, read := range map[string]func(*crashRig){
		"by a consumer": func(r *crashRig) { r.wantQueued(crashOrders, 1, 3) },
		"by a browser": func(r *crashRig) {
			bob := r.client("bob")
			bob.received(bob.subscribe(openwire.ConsumerInfo{Destination: crashOrders, PrefetchSize: 10, Browser: true}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			crashTest(t, broker.Options{}, func(t *testing.T, r *crashRig) {
				r.client("ann").putAroundLarge()
				blob := r.damageBlob()
				read(r)
				if !slices.ContainsFunc(r.log.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(fmt.Sprint(e.Data), blob) }) {
					t.Error("the damage was not logged")
				}
				r.wantSize(2)
				r.restart()
				r.wantSize(2)

				ann := r.client("ann")
				id := ann.consume(crashOrders)
				for _, m := range ann.want(id, 1, 3) {
					ann.ack(id, openwire.AckStandard, m, nil)
				}
				before := r.Usage().Store
				r.restart()
				if r.wantSize(0); before != 0 || r.Usage().Store != 0 {
					t.Errorf("the empty queue uses %d bytes, and %d after a restart", before, r.Usage().Store)
				}
				state, err := r.storage.Store.Recover()
				r.check(err)
				for _, q := range state.Queues {
					if q.NextDeadline != 0 {
						t.Errorf("%s still has a deadline", q.Destination)
					}
				}
			})
		})
	}
}

func TestDamagedMessageLeavesWhenItExpires(t *testing.T) {
	crashTest(t, broker.Options{}, func(_ *testing.T, r *crashRig) {
		r.client("ann").putAroundLarge()
		r.damageBlob()
		time.Sleep(time.Hour + time.Second)
		r.wantSize(0)
		r.wantQueued(openwire.Queue(crashDeadLetters), 1, 3)
	})
}

func TestPreparedBranchOutlivesDamageToWhatItHolds(t *testing.T) {
	crashTest(t, broker.Options{}, func(_ *testing.T, r *crashRig) {
		ann, xid := r.client("ann"), crashXID(1)
		ann.putAroundLarge()
		id := ann.consume(crashOrders)
		ann.must(ann.Begin(xid))
		ann.ack(id, openwire.AckIndividual, ann.want(id, 1, 2, 3)[1], xid)
		ann.mustPrepare(xid)
		r.damageBlob()
		r.restart()
		r.check(r.client("bob").commit(xid, false))
		r.restart()
		r.wantSize(2)
	})
}
