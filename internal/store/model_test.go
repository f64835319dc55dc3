package store

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/openwire"
)

// A model is what a store should hold, kept the obvious way.
type model struct {
	queues       map[QueueID]QueueState // without the counts, which follow from refs
	refs         []modelRef             // by Sequence
	branches     []Branch               // by XID
	fingerprints []Fingerprint
	lastSequence uint64
}

type modelRef struct {
	Ref
	message uint64 // its number
}

func (m model) clone() model {
	return model{maps.Clone(m.queues), slices.Clone(m.refs), slices.Clone(m.branches), slices.Clone(m.fingerprints), m.lastSequence}
}

// A workload makes up batches as a broker would, and keeps the model in step.
type workload struct {
	model
	random   *rand.Rand
	sequence uint64
	open     []StagedSend // staged by a transaction that is still open
	ids      []QueueID    // dropped ones too, since operations may race with a drop
}

func newWorkload(seed uint64) *workload {
	return &workload{model: model{queues: map[QueueID]QueueState{}}, random: rand.New(rand.NewPCG(seed, 1))}
}

func (w *workload) next() uint64 {
	w.sequence++
	return w.sequence
}

// numbered returns messages on both sides of the size that goes to blob files.
func numbered(n uint64) *openwire.Message { return message(n, []int{10, 700, 3000}[n%3]) }

func (w *workload) fill(b *Batch) {
	steps := []func(*Batch){
		w.send, w.send, w.send, w.publish, w.publish, w.ack, w.ack, w.ack, w.redeliver, w.mark,
		w.stage, w.stage, w.endTransaction, w.endBranch, w.putOrDropQueue,
	}
	for len(w.queues) < 3 {
		w.putQueue(b, QueueID(w.next()))
	}
	for range 1 + w.random.IntN(5) {
		steps[w.random.IntN(len(steps))](b)
	}
	// A fingerprint in every batch tells each state from all the others.
	f := Fingerprint{byte(len(w.fingerprints)), byte(len(w.fingerprints) >> 8)}
	b.Remember(f)
	w.fingerprints = append(w.fingerprints, f)
}

func (w *workload) anyQueue() QueueID {
	recent := w.ids[max(len(w.ids)-5, 0):]
	return recent[w.random.IntN(len(recent))]
}

func (w *workload) putQueue(b *Batch, id QueueID) {
	q := w.queues[id]
	q.Queue = Queue{ID: id, Kind: KindSubscription, Destination: openwire.Topic("t.>"), ClientID: "client", SubscriptionName: fmt.Sprint("name", id), Selector: fmt.Sprint("a = ", w.next()), NoLocal: id%2 == 0}
	b.PutQueue(q.Queue)
	w.queues[id], w.ids, w.lastSequence = q, append(w.ids, id), max(w.lastSequence, uint64(id))
}

func (w *workload) putOrDropQueue(b *Batch) {
	id := w.anyQueue()
	if w.random.IntN(2) == 0 {
		w.putQueue(b, id) // updates a queue, or uses a dropped one's id again
		return
	}
	b.DropQueue(id)
	delete(w.queues, id)
	w.refs = slices.DeleteFunc(w.refs, func(r modelRef) bool { return r.Queue == id })
}

func (w *workload) newRefs(n int, body BodyID) (refs []Ref) {
	for range n {
		refs = append(refs, Ref{
			Queue: w.anyQueue(), Priority: []uint8{0, 4, 4, 9}[w.random.IntN(4)], Body: body,
			Deadline: []int64{0, 0, -5, 10, 20}[w.random.IntN(5)], Size: w.random.Int32N(5000),
			Redeliveries: w.random.Int32N(2), Topic: []string{"", "t.a"}[w.random.IntN(2)],
		})
	}
	return refs
}

// place gives refs their sequences, and enters them in the model.
func (w *workload) place(message uint64, refs []Ref) []Ref {
	refs = slices.Clone(refs)
	for i := range refs {
		refs[i].Sequence = w.next()
		w.lastSequence = w.sequence
		if _, ok := w.queues[refs[i].Queue]; ok {
			w.refs = append(w.refs, modelRef{refs[i], message})
		}
	}
	return refs
}

func (w *workload) send(b *Batch) {
	n := w.next()
	b.Add(numbered(n), w.place(n, w.newRefs(1, 0))...)
}

func (w *workload) publish(b *Batch) {
	n := w.next()
	b.Add(numbered(n), w.place(n, w.newRefs(3, BodyID(n)))...)
}

func (w *workload) ack(b *Batch) {
	if len(w.refs) > 0 {
		i := w.random.IntN(len(w.refs))
		b.Remove(w.refs[i].Ref)
		w.refs = slices.Delete(w.refs, i, i+1)
	}
}

func (w *workload) redeliver(b *Batch) {
	if len(w.refs) > 0 {
		r := &w.refs[w.random.IntN(len(w.refs))]
		r.Redeliveries++
		b.SetRedeliveries(r.Ref)
	}
}

func (w *workload) mark(b *Batch) {
	id, mark := w.anyQueue(), w.next()
	b.SetDeliveryMark(id, mark)
	b.SetFloor(id, uint64(id))
	w.lastSequence = mark
	if q, ok := w.queues[id]; ok {
		q.DeliveryMark, q.Floor = mark, uint64(id)
		w.queues[id] = q
	}
}

func (w *workload) stage(b *Batch) {
	n := w.next()
	b.Stage(BodyID(n), numbered(n))
	w.lastSequence = n
	w.open = append(w.open, StagedSend{BodyID(n), Fingerprint{byte(n)}, w.newRefs(2, BodyID(n))})
}

func (w *workload) endTransaction(b *Batch) {
	if w.random.IntN(2) == 0 {
		w.commitOrRollBack(b, w.open)
	} else {
		xid := openwire.XATransactionID{FormatID: -7, GlobalID: fmt.Sprintf("%09d", w.next()), BranchQualifier: "\x00\xff"}
		branch := Branch{XID: xid, Owner: "ann", Sends: w.open, Acks: w.newRefs(1, 0)}
		b.PutBranch(branch)
		w.branches = append(w.branches, branch)
	}
	w.open = nil
}

func (w *workload) endBranch(b *Batch) {
	if len(w.branches) > 0 {
		b.DeleteBranch(w.branches[0].XID)
		w.commitOrRollBack(b, w.branches[0].Sends)
		w.branches = w.branches[1:]
	}
}

func (w *workload) commitOrRollBack(b *Batch, sends []StagedSend) {
	commit := w.random.IntN(3) > 0
	for _, send := range sends {
		if commit {
			b.Link(send.Body, w.place(uint64(send.Body), send.Refs)...)
		} else {
			b.Unstage(send.Body)
		}
	}
}

// verify compares all that a store can tell with the model.
func (m model) verify(t *testing.T, s *Store) {
	t.Helper()
	state := recovered(t, s)
	if len(state.Queues) != len(m.queues) || state.LastSequence != m.lastSequence {
		t.Fatalf("got %d queues and last sequence %d, want %d and %d", len(state.Queues), state.LastSequence, len(m.queues), m.lastSequence)
	}
	if len(state.Branches)+len(m.branches) > 0 && !reflect.DeepEqual(state.Branches, m.branches) {
		t.Fatalf("got branches %+v, want %+v", state.Branches, m.branches)
	}
	if !slices.EqualFunc(state.Fingerprints, m.fingerprints, func(r Remembered, f Fingerprint) bool { return r.Fingerprint == f }) {
		t.Fatalf("got fingerprints %v, want %v", state.Fingerprints, m.fingerprints)
	}
	for _, q := range state.Queues {
		m.verifyQueue(t, s, q)
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if got, want := s.Bytes(), s.applier.recount(); got != want {
		t.Fatalf("the store counts %d bytes, and holds %d", got, want)
	}
}

func (m model) verifyQueue(t *testing.T, s *Store, got QueueState) {
	t.Helper()
	want := m.queues[got.ID]
	var refs, timed []modelRef
	for _, r := range m.refs {
		if r.Queue == got.ID {
			want.Counts[r.Priority]++
			want.Bytes += int64(r.Size)
			if refs = append(refs, r); r.Deadline != 0 {
				timed = append(timed, r)
			}
		}
	}
	slices.SortStableFunc(timed, func(a, b modelRef) int { return cmp.Compare(a.Deadline, b.Deadline) })
	if len(timed) > 0 && got.NextDeadline != 0 {
		want.NextDeadline = min(got.NextDeadline, timed[0].Deadline)
	} else if len(timed) > 0 {
		want.NextDeadline = timed[0].Deadline
	}
	if got != want {
		t.Fatalf("got queue %+v, want %+v", got, want)
	}
	wantItems(t, scan(t, s, whole(got.ID)), refs)
	var due []Item
	_, err := s.Due(Period{Queue: got.ID, From: -1 << 62, To: math.MaxInt64}, collect(&due))
	check(t, err)
	wantItems(t, due, timed)
}

func wantItems(t *testing.T, got []Item, want []modelRef) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(item Item, r modelRef) bool {
		return item.Ref == r.Ref && bytes.Equal(item.Message.Content, numbered(r.message).Content)
	}) {
		t.Fatalf("got items %+v, want %+v", got, want)
	}
}

// verifyNoLeaks empties a store that was just opened, and expects no key to be left.
func (m model) verifyNoLeaks(t *testing.T, s *Store) {
	t.Helper()
	do(t, s, func(b *Batch) {
		for _, branch := range m.branches {
			b.DeleteBranch(branch.XID)
			for _, send := range branch.Sends {
				b.Unstage(send.Body)
			}
		}
		for _, r := range m.refs {
			b.Remove(r.Ref)
		}
	})
	synctest.Wait()
	if left := s.Bytes(); left != 0 {
		t.Fatalf("%d bytes are still counted", left)
	}
	for _, prefix := range []byte{prefixDropped, prefixRefCount, prefixStaged, prefixBranch, prefixBody, prefixMessages} {
		if n := countKeys(t, s, prefix); n > 0 {
			t.Fatalf("%d keys are left under %q", n, prefix)
		}
	}
}
