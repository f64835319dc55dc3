package store

import (
	"github.com/cockroachdb/pebble/v2"
)

// RefBytes is what a ref counts for apart from its message.
const RefBytes = 64

// Bytes returns the size of all that the store holds for its queues, history aside. A shared
// body counts once, in full, until its last ref has gone or is in history.
func (s *Store) Bytes() int64 { return s.bytes.Load() }

// publishBytes shows readers the head's totals.
func (s *Store) publishBytes() {
	h := &s.applier.head
	s.bytes.Store(h.bytes - h.pastBytes)
	s.pastBytes.Store(h.pastBytes)
}

// cost is what a ref adds to [Store.Bytes]. A shared body counts by itself.
func (r Ref) cost() int64 {
	if r.Body != 0 {
		return RefBytes
	}
	return int64(r.Size)
}

// recount works out the head's total of bytes, which the first release did not keep.
func (a *applier) recount() (total int64) {
	// Damage only makes the total low, and is reported by whoever needs those messages.
	a.eachKey([]byte{prefixBody}, []byte{prefixBody + 1}, func(it *pebble.Iterator) { total += int64(valueLen(it)) })
	for _, q := range a.catalog.queues {
		total += a.recountQueue(q)
	}
	for _, d := range a.dropped {
		a.eachKey(d.resume, keyRangeStart(nil, d.keyPrefix, deadlineKeyRange), func(it *pebble.Iterator) { total += refDetailsAt(it).cost() })
	}
	return total
}

// recountQueue reads refs only if the queue has both kinds.
func (a *applier) recountQueue(q *queue) int64 {
	const longestDetails = 1024 // a longer value holds a message
	if int64(q.shared) == q.count() {
		return q.count() * RefBytes
	}
	total := q.bytes
	if q.shared == 0 {
		return total
	}
	a.eachKey(keyRangeStart(nil, q.keyPrefix, 0), keyRangeStart(nil, q.keyPrefix, deadlineKeyRange), func(it *pebble.Iterator) {
		if valueLen(it) <= longestDetails {
			r := refDetailsAt(it)
			total += r.cost() - int64(r.Size)
		}
	})
	return total
}

func (a *applier) eachKey(from, to []byte, visit func(*pebble.Iterator)) {
	it, err := a.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return
	}
	defer it.Close()
	for ok := it.First(); ok; ok = it.Next() {
		visit(it)
	}
}

// valueLen does not read the value.
func valueLen(it *pebble.Iterator) int {
	value := it.LazyValue()
	return value.Len()
}

// refDetailsAt returns the zero Ref unless the iterator is on one that can be read.
func refDetailsAt(it *pebble.Iterator) (r Ref) {
	if isRefKey(it.Key()) {
		d := decoder{rest: it.Value()}
		d.refDetails(&r)
	}
	return r
}
