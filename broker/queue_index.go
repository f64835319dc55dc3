package broker

import (
	"errors"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// indexDepth is the depth from which a list is searched by way of its queue's index.
	indexDepth = 1000
	// skimBytes ends a skim of large messages before it has its count.
	skimBytes = 4 << 20
)

// indexLocked returns the queue's index, rid of what has been consumed.
func (q *queue) indexLocked() *browser.Index {
	if q.index == nil {
		q.index = browser.NewIndex(q, &q.b.budget.Memory)
	}
	q.index.Trim(q.floorLocked(), q.depthLocked())
	q.index.Keep(q.policy().IndexedProperties)
	return q.index
}

func (q *queue) depthLocked() (depth int) {
	for i := range q.lists {
		depth += q.lists[i].depth()
	}
	return depth
}

// dropIndexLocked frees the index, in memory and in the store, of a queue that is empty or deleted.
func (q *queue) dropIndexLocked() {
	if q.index != nil {
		q.index.Close()
		q.index = nil
	}
	q.dropStoredIndexesLocked(nil)
}

// Skim implements browser.Skimmer. A message can go from memory to the spill
// but never back, so by looking at memory first it misses none.
func (q *queue) Skim(after, upTo uint64, visit func(uint64, *openwire.Message)) (through uint64, err error) {
	q.mu.Lock()
	unwritten, through := q.unwrittenLocked(after, upTo)
	written := [tiers]bool{inSpill: q.spilled, inStore: q.stored}
	q.mu.Unlock()
	for _, in := range []tier{inStore, inSpill} {
		if !written[in] {
			continue
		}
		through, err = q.skimDisk(in, after, through, visit)
		if err != nil {
			return 0, err
		}
	}
	for _, it := range unwritten {
		if it.Sequence <= through {
			visit(it.Sequence, it.Message)
		}
	}
	return through, nil
}

// unwrittenLocked returns a batch of the messages in (after, upTo] that are in neither store, and how far it got.
func (q *queue) unwrittenLocked(after, upTo uint64) (items []browser.Item, through uint64) {
	through = upTo
	for i := range q.lists {
		if slots := q.lists[i].slotsAfter(after, nil); len(slots) > browser.SkimCount {
			through = min(through, slots[browser.SkimCount-1].seq)
		}
	}
	for i := range q.lists {
		for _, s := range q.lists[i].slotsAfter(after, nil) {
			if s.seq > through {
				break
			}
			if e := s.entry; e != nil && e.tier == inMemory {
				items = append(items, browser.Item{Sequence: e.seq, Message: e.msg})
			}
		}
	}
	return items, through
}

func (q *queue) skimDisk(in tier, after, upTo uint64, visit func(uint64, *openwire.Message)) (through uint64, err error) {
	from, err := q.b.readable(in)
	if err != nil {
		return 0, err
	}
	filter := skimFilter{b: q.b, through: upTo}
	span := store.Range{Queue: q.id, Priorities: store.AllPriorities, After: after, UpTo: upTo, Filter: &filter, Skim: true}
	err = from.Scan(span, func(it store.Item) bool {
		visit(it.Ref.Sequence, it.Message)
		return true
	})
	filter.decoding.Release()
	if damage, ok := errors.AsType[*store.SkippedError](err); ok {
		for _, r := range damage.Skipped {
			visit(r.Sequence, nil)
		}
		err = nil
	}
	return filter.through, err
}

// A skimFilter is the store.Filter of one skim, which has only one message in memory at a time.
type skimFilter struct {
	b            *Broker
	through      uint64
	count, bytes int
	decoding     *budget.Lease // if that message is large
}

// Skips implements store.Filter.
func (*skimFilter) Skips(uint8, uint64) bool { return false }

// Admit implements store.Filter.
func (f *skimFilter) Admit(seq uint64, size int) bool {
	if f.count == browser.SkimCount || f.bytes >= skimBytes {
		f.through = seq - 1
		return false
	}
	f.count++
	f.bytes += size
	if size > budget.MaxReadBytes {
		f.decoding.Release()
		f.decoding, _ = f.b.budget.Memory.Decoding.Acquire(f.b.ctx, int64(size), nil) // fails only as the broker stops
	}
	return true
}
