package store

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

// A pastRig is a store in which two queues share a body, and the first has put its ref into history.
type pastRig struct {
	*testing.T
	*Store
	opts   Options
	second Ref
}

var (
	pastOrders = openwire.Queue("orders")
	pastBody   = bytes.Repeat([]byte("body"), 1000)
)

func newPastRig(t *testing.T) *pastRig {
	r := &pastRig{T: t, opts: Options{Dir: "data", FS: storetest.NewDisk()}}
	r.open()
	t.Cleanup(func() { r.ok(r.Close()) })
	first := Ref{Queue: 1, Sequence: 4, Body: 3, Size: 4000, Trail: "sent"}
	r.second = Ref{Queue: 2, Sequence: 5, Body: 3, Size: 4000, Trail: "sent"}
	r.commit(func(b *Batch) {
		b.PutQueue(Queue{ID: 1, Destination: pastOrders})
		b.PutQueue(Queue{ID: 2, Destination: openwire.Queue("copies")})
		b.Add(&openwire.Message{Kind: openwire.BytesMessage, Content: pastBody}, first, r.second)
		b.Remove(first)
		first.Trail = "sent, acknowledged"
		b.Keep(pastOrders, first, nil)
	})
	return r
}

func (r *pastRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *pastRig) open() {
	var err error
	r.Store, err = Open(r.opts)
	r.ok(err)
}

func (r *pastRig) commit(fill func(*Batch)) {
	var batch Batch
	fill(&batch)
	done := make(chan error, 1)
	r.Commit(&batch, func(err error) { done <- err })
	r.ok(<-done)
}

func (r *pastRig) items(id QueueID) (all []Item) {
	r.ok(r.Scan(Range{Queue: id, Priorities: AllPriorities, UpTo: math.MaxInt64}, func(it Item) bool {
		all = append(all, it)
		return true
	}))
	return all
}

func (r *pastRig) wantPast(count int) []Item {
	r.Helper()
	past := r.items(r.Histories()[len(r.Histories())-1].ID)
	if len(past) != count || past[count-1].Ref.Sequence != uint64(count) ||
		past[0].Ref.Trail != "sent, acknowledged" || !bytes.Equal(past[0].Message.Content, pastBody) {
		r.Fatalf("history has %.300v", past)
	}
	return past
}

func TestABodyCountsAsHistoryOnceOnlyHistoryHasIt(t *testing.T) {
	r := newPastRig(t)
	total := r.Bytes() + r.HistoryBytes()
	if r.HistoryBytes() != RefBytes {
		t.Errorf("history counts %d bytes while a queue has the body", r.HistoryBytes())
	}
	r.ok(r.Close())
	r.open()
	r.commit(func(b *Batch) { b.Remove(r.second) })
	if r.Bytes() != 0 || r.HistoryBytes() != total-RefBytes {
		t.Errorf("of %d bytes, %d are live and %d history", total, r.Bytes(), r.HistoryBytes())
	}
	past := r.wantPast(1)[0].Ref
	r.commit(func(b *Batch) { b.DropIfEmpty(past.Queue) })
	r.wantPast(1)
	r.commit(func(b *Batch) {
		b.Remove(past)
		b.DropIfEmpty(past.Queue)
	})
	if r.Bytes()+r.HistoryBytes() != 0 || len(r.Histories()) > 0 {
		t.Errorf("%d and %d bytes are left in %v", r.Bytes(), r.HistoryBytes(), r.Histories())
	}
}

// An acknowledgement that comes after its queue's deletion must not release the body a second time.
func TestBatchesThatReadManyCountsOfRefsFreeEachBodyWithItsLastRef(t *testing.T) {
	const count = 100
	opts := small(storetest.NewDisk())
	s, err := Open(opts)
	check(t, err)
	putQueues(t, s, "a", "b")
	ref := func(q QueueID, n int) Ref {
		return Ref{Queue: q, Sequence: uint64(10 + n), Body: BodyID(10 + n), Size: 10}
	}
	do(t, s, func(b *Batch) {
		for n := range count {
			b.Add(message(uint64(10+n), 10), ref(1, n), ref(2, n))
		}
	})
	order := rand.New(rand.NewPCG(1, 1))
	for i, q := range []QueueID{1, 2} {
		check(t, s.Close())
		s, err = Open(opts) // which forgets the counts
		check(t, err)
		do(t, s, func(b *Batch) {
			for _, n := range order.Perm(count) {
				b.Remove(ref(q, n))
				if n%10 == 0 {
					b.Keep(pastOrders, Ref{Body: BodyID(1 + n/20)}, nil) // which is not stored, so nothing is kept
				}
			}
		})
		want := count * (1 - i)
		if bodies, counts := countKeys(t, s, prefixBody), countKeys(t, s, prefixRefCount); bodies != want || counts != want || len(s.Histories()) > 0 {
			t.Errorf("%d bodies, %d counts and %v are left, want %d", bodies, counts, s.Histories(), want)
		}
	}
	check(t, s.Close())
}

func TestARenamedQueueIgnoresItsOldID(t *testing.T) {
	r := newPastRig(t)
	r.commit(func(b *Batch) {
		b.Rename(2, Queue{ID: 9, Kind: KindDeleted, Destination: pastOrders, OfflineSince: 1})
		b.Remove(r.second)
		b.Keep(pastOrders, r.second, nil)
	})
	r.ok(r.Close())
	r.open()
	r.wantPast(1)
	if left := r.items(9); len(left) != 1 || left[0].Ref.Trail != "sent" || len(r.items(2)) > 0 {
		t.Errorf("the renamed queue has %.300v", left)
	}
}

func TestAcceptingALossKeepsHistory(t *testing.T) {
	r := newPastRig(t)
	live, past := r.Bytes(), r.HistoryBytes()
	r.ok(r.Close())
	x, err := inspect(t.Context(), r.opts.withDefaults())
	r.ok(err)
	r.ok(x.replaceStore(t.Context()))
	r.open()
	if r.Bytes() != live || r.HistoryBytes() != past {
		t.Errorf("it has %d live bytes and %d of history, want %d and %d", r.Bytes(), r.HistoryBytes(), live, past)
	}
	r.commit(func(b *Batch) {
		b.Remove(r.second)
		b.Keep(pastOrders, r.second, nil)
	})
	r.wantPast(2)
}
