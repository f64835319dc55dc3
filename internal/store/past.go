package store

import (
	"cmp"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// PastPriority is that of the refs in a queue of KindHistory which are the messages that have left
// its destination, numbered from 1 in the order of their commits. The other priorities are the
// caller's, for an index. The applier creates the queue and numbers the refs, so that no
// lock is needed to keep them in order, and its delivery mark is the last number given.
const PastPriority = 0

// firstHistoryID is far above any number of the broker's sequence.
const firstHistoryID QueueID = 1 << 62

// Keep adds a message to the history of a destination. Of r it uses Size, Body, Redeliveries and Trail.
//
// If r.Body is 0, m is stored in the ref. Otherwise that body is not written again, and m, which may be
// nil, is a header as in [Batch.Move]. The body must be staged, or be that of a ref which this batch removes
// from r.Queue; if that queue has been dropped, nothing is kept. Keep needs [FormatMoves].
func (b *Batch) Keep(of openwire.Destination, r Ref, m *openwire.Message) {
	l := b.begin(opKeep, uint64(of.Kind))
	l.bytes = appendRef(appendString(l.bytes, of.Name), Ref{
		Queue: r.Queue, Size: r.Size, Body: r.Body, Redeliveries: r.Redeliveries, Trail: r.Trail,
	})
	switch {
	case m == nil:
		l.bytes = append(l.bytes, 0, 0, 0, 0, 0) // a sequence, and a length
	case r.Body != 0:
		header := *m
		header.Content = nil
		l.appendMessage(&header)
	default:
		l.appendMessage(m)
	}
}

// DropIfEmpty deletes a queue unless it has a ref. A history may have gained one since the caller looked.
func (b *Batch) DropIfEmpty(id QueueID) { b.begin(opDropIfEmpty, uint64(id)) }

// Rename gives a queue another record, with another ID, and keeps its messages.
// To later operations the old ID is that of a dropped queue. It needs [FormatMoves].
func (b *Batch) Rename(id QueueID, to Queue) {
	l := b.begin(opRename, uint64(id))
	l.bytes = appendQueue(l.bytes, to)
}

// HistoryBytes returns the size of what the store holds for history alone, which [Store.Bytes] leaves out.
func (s *Store) HistoryBytes() int64 { return s.pastBytes.Load() }

// Histories returns the queues of KindHistory and KindDeleted, by ID, after the commits done so far.
func (s *Store) Histories() (all []QueueState) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
	for _, q := range s.catalog.queues {
		if q.isHistory() || q.record.Kind == KindDeleted {
			all = append(all, q.stateLocked())
		}
	}
	slices.SortFunc(all, func(a, b QueueState) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (q *queue) isHistory() bool { return q.record.Kind == KindHistory }

// past reads the operands of opKeep. The name is valid as long as the batch.
func (d *decoder) past() (kind openwire.DestinationKind, name []byte, r Ref) {
	return openwire.DestinationKind(d.uint()), d.take(d.uint()), d.ref()
}

func (a *applier) keep(d *decoder) error {
	kind, name, r := d.past()
	message := a.decodeMessage(d)
	if r.Body != 0 {
		if r.Queue != 0 && a.catalog.queues[r.Queue] == nil {
			return nil // each node frees a dropped queue's bodies in its own time
		}
		if _, stored, err := a.findBody(r.Body); !stored || err != nil {
			return ignoreDamage(err)
		}
	}
	q := a.historyOf(kind, name)
	r.Queue, r.Priority, r.Sequence = q.record.ID, PastPriority, q.deliveryMark+1
	if r.Body == 0 {
		a.addRef(r, message)
		return nil
	}
	a.refs = append(a.refs[:0], r)
	return a.link(r.Body, a.refs, message)
}

// historyOf creates the history if there is none.
func (a *applier) historyOf(kind openwire.DestinationKind, name []byte) *queue {
	if q := a.histories[openwire.Destination{Kind: kind, Name: string(name)}]; q != nil {
		return q
	}
	record := Queue{
		ID:   firstHistoryID + QueueID(a.head.lastKeyPrefix),
		Kind: KindHistory, Destination: openwire.Destination{Kind: kind, Name: string(name)},
	}
	for a.catalog.queues[record.ID] != nil { // a salvaged store has its old ids
		record.ID++
	}
	a.putQueue(record)
	return a.histories[record.Destination]
}

func (a *applier) dropIfEmpty(id QueueID) {
	if q := a.catalog.queues[id]; q != nil && q.isEmpty() {
		a.dropQueue(id)
	}
}

func (a *applier) rename(id QueueID, to Queue) {
	q := a.markDirty(id)
	if q == nil {
		return
	}
	a.delete(numberKey(a.key, prefixQueue, id))
	a.delete(numberKey(a.key, prefixCounters, id))
	a.catalog.mu.Lock()
	delete(a.catalog.queues, id)
	a.catalog.queues[to.ID] = q
	a.catalog.mu.Unlock()
	a.putQueue(to)
}

// noteTrail raises the format for a ref that the first release would misread.
func (a *applier) noteTrail(r Ref) {
	if r.Trail != "" {
		a.head.format = max(a.head.format, FormatMoves)
	}
}

func (a *applier) noteTrails(b Branch) {
	for _, s := range b.Sends {
		for _, r := range s.Refs {
			a.noteTrail(r)
		}
	}
	for _, r := range b.Acks {
		a.noteTrail(r)
	}
}
