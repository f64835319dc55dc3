package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

func indexing(properties ...string) policy.Set {
	return ruled(inbound, func(p *policy.Policy) { p.IndexedProperties, p.DetectDuplicates = properties, false })
}

func (r *crashRig) sender() *crashClient { return r.client(fmt.Sprint("sender-", r.clients)) }

// stockSegments sends a segment's worth of messages so many times, numbered from 0. To save time only one in twenty is persistent.
func (r *crashRig) stockSegments(segments int) {
	r.sender().stock(inbound, segments*browser.SegmentSize, func(n int, m *openwire.Message) { m.Persistent = n%20 == 0 })
}

// storedIndexes returns the store's queues of segments by property, once all is written.
func (r *crashRig) storedIndexes() map[string]store.QueueState {
	time.Sleep(time.Second)
	state, err := r.storage.Store.Recover()
	r.check(err)
	found := map[string]store.QueueState{}
	for _, q := range state.Queues {
		if q.Kind == store.KindIndex {
			found[q.Selector] = q
		}
	}
	return found
}

func (r *crashRig) wantSegments(want string) {
	r.tb.Helper()
	got := map[string]int64{}
	for property, q := range r.storedIndexes() {
		got[property] = q.Counts[0]
	}
	if fmt.Sprint(got) != "map["+want+"]" {
		r.tb.Fatalf("the stored segments are %v, want %s", got, want)
	}
	r.check(r.AuditBudget())
}

func (r *crashRig) wantFound(text string, want ...int) {
	r.tb.Helper()
	if got := stockNumbers(r.search(inbound, text)); !slices.Equal(got, want) {
		r.tb.Fatalf("%s finds %v, want %v", text, got, want)
	}
}

func TestAStoredIndexOutlivesAPowerCutAndGoesWithItsMessages(t *testing.T) {
	crashTest(t, indexing("n"), func(t *testing.T, r *crashRig) {
		r.stockSegments(2)
		r.wantSegments("n:2")
		before := r.storedIndexes()["n"].ID

		r.cutPower()
		r.wantSegments("n:2")
		if r.storedIndexes()["n"].ID != before || r.Passing() < 15*browser.SegmentSize {
			t.Fatalf("the index was built again, or has only %d bytes in memory", r.Passing())
		}
		// The last sequences that it covers were those of messages that are lost. These must not get them.
		r.sender().stock(inbound, 1000)
		r.wantFound("n = 0 OR n BETWEEN 65500 AND 70000", 0, 65500, 65520, 0)

		ann := r.client("ann")
		id := ann.subscribe(openwire.ConsumerInfo{Destination: inbound, PrefetchSize: 2500})
		for _, m := range ann.received(id) {
			ann.ack(id, openwire.AckIndividual, m, nil)
		}
		ann.leave(broker.NoneDelivered)
		r.reconfigure(indexing("n", "odd"))
		r.wantSegments("n:1")
		r.restart()
		r.wantFound("n BETWEEN 1000 AND 50020", 50000, 50020)

		r.check(r.operator().Apply(t.Context(), broker.BulkOp{Action: broker.Purge, Queue: inbound}, new(broker.Progress)))
		r.wantSegments("")
		if r.Usage().Store != 0 || r.Passing() != 0 {
			t.Errorf("the empty queue takes %d bytes of the store and %d of memory", r.Usage().Store, r.Passing())
		}
	})
}

func TestStoredIndexesFollowTheSettingAndTheQueue(t *testing.T) {
	crashTest(t, indexing(), func(_ *testing.T, r *crashRig) {
		r.stockSegments(1)
		r.wantFound("n = 7", 7)
		r.wantSegments("")
		r.reconfigure(indexing("n", "odd", "missing"))
		r.wantSegments("missing:1 n:1 odd:1")
		r.reconfigure(indexing("n", "odd"))
		r.wantSegments("n:1 odd:1")

		r.opts.Set = indexing("n")
		r.opts.Rules[0].Policy.Prioritized = true
		r.restart()
		r.wantSegments("n:1")
		r.sender().stock(inbound, 1000, func(_ int, m *openwire.Message) { m.Priority = 9 })
		r.wantFound("n IN ('x') OR n = 100", 100, 100)

		r.check(r.operator().Delete(inbound))
		r.wantSegments("")
	})
}

// An olderGroup has a node that reads only the first format.
type olderGroup struct {
	store.Committer
	writable store.Format
}

func (g *olderGroup) Writable() store.Format { return g.writable }

func TestAnIndexIsNotStoredUntilEveryNodeCanReadIt(t *testing.T) {
	crashTest(t, indexing("n"), func(t *testing.T, r *crashRig) {
		r.check(r.Close())
		group := &olderGroup{r.storage.Store, store.FormatFirst}
		r.opts.Storage.Committer = group
		var err error
		r.Broker, err = broker.New(r.opts)
		r.check(err)
		r.check(r.Start())

		r.stockSegments(1)
		r.wantSegments("")
		r.wantFound("n = 7", 7)
		if format := r.storage.Store.Format(); format != store.FormatFirst {
			t.Fatalf("the store has format %d", format)
		}
		group.writable = store.LatestFormat
		r.stockSegments(1)
		r.wantSegments("n:2")
		if format := r.storage.Store.Format(); format != store.FormatMoves {
			t.Fatalf("the store has format %d", format)
		}
	})
}

func TestAStoredIndexKeepsToTheBudgets(t *testing.T) {
	crashTest(t, indexing(), func(_ *testing.T, r *crashRig) {
		r.stockSegments(1)
		full := indexing("n")
		full.Limits.Store = r.Usage().Store
		r.reconfigure(full)
		r.wantSegments("")
		r.wantFound("n = 7", 7)
	})
}

func TestAStoredIndexThatDoesNotFitInMemoryHidesNothing(t *testing.T) {
	const tables, segment = 64 << 20, 8 * browser.SegmentSize
	set := indexing("n")
	set.Limits.Memory = 4 * tables
	crashTest(t, set, func(t *testing.T, r *crashRig) {
		r.stockSegments(2)
		asked := 0
		roomComesBack := func(int64) bool {
			asked++
			return asked > 1
		}
		segments, refs, err := broker.ReadSegments(r.storage.Store, r.storedIndexes()["n"].ID, roomComesBack)
		if err != nil || len(segments) != 0 || len(refs) != 2 {
			t.Fatalf("with no room for the first of %d segments, %d were read, and the error is %v", len(refs), len(segments), err)
		}

		r.check(r.Close())
		r.Broker, err = broker.New(r.opts)
		r.check(err)
		const taken = tables - 3*segment/2
		r.AddTables(taken)
		r.check(r.Start())
		if stored := r.storedIndexes()["n"].Counts[0]; stored != 1 {
			t.Fatalf("%d segments are left, want the one that fits", stored)
		}
		r.wantFound("n = 20 OR n = 40000 OR n = 65520", 20, 40000, 65520)

		r.AddTables(-taken)
		r.stockSegments(1)
		r.wantSegments("n:2")
		r.restart()
		r.wantFound("n = 20 OR n = 40000 OR n = 65520", 20, 40000, 65520, 20)
	})
}

func TestAMalformedStoredIndexIsDropped(t *testing.T) {
	crashTest(t, indexing("n"), func(_ *testing.T, r *crashRig) {
		r.stockSegments(1)
		var batch store.Batch
		batch.Add(&openwire.Message{Content: []byte("no segment")}, store.Ref{Queue: r.storedIndexes()["n"].ID, Sequence: 1 << 40})
		batch.PutQueue(store.Queue{ID: 1 << 30, Kind: store.KindIndex, Destination: outbound, Selector: "of no queue"})
		r.storage.Store.Commit(&batch, nil)
		r.restart()
		r.sender().stock(inbound, 1000)
		r.wantSegments("")
		r.wantFound("n = 100", 100, 100)
	})
}

func TestAStoredIndexMissesNothingWhereverTheDiskFails(t *testing.T) {
	for step, failed := 0, true; failed; step = 2*step + 1 {
		crashTest(t, indexing(), func(_ *testing.T, r *crashRig) {
			r.stockSegments(1)
			synctest.Wait()
			r.disk.FailFrom(r.disk.Steps() + step)
			r.opts.Set = indexing("n")
			r.Reconfigure(r.opts.Set)
			time.Sleep(time.Second)
			failed = r.disk.Failed()
			left := r.disk.LosePower(uint64(step))
			_ = r.shutDown() // reports the failure
			r.disk = left
			r.check(r.boot())
			r.sender().stock(inbound, 1000)
			r.wantFound("n < 2 OR n >= 32750", 0, 32760, 0, 1)
			if !failed {
				r.wantSegments("n:1")
			}
		})
	}
}
