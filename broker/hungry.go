package broker

import (
	"cmp"
	"slices"
)

// placeSearch bounds how many consumers one may pass to get its old place back.
const placeSearch = 32

// readyConsumers holds the consumers of a queue that may have room, in Classic's order:
// the highest priority, then the fewest message groups, then the longest unserved.
// Equals in the first two form a ring, so joining and leaving cost the same among
// a million others.
type readyConsumers struct {
	rings []*queueConsumer // the next to be served of each ring, in order
	clock uint64           // counts joins and deliveries
}

func (h *readyConsumers) empty() bool { return len(h.rings) == 0 }

func (h *readyConsumers) has(qc *queueConsumer) bool { return qc.next != nil }

func (h *readyConsumers) ring(qc *queueConsumer) (int, bool) {
	return slices.BinarySearchFunc(h.rings, qc, func(head, qc *queueConsumer) int {
		return cmp.Or(cmp.Compare(qc.priority, head.priority), cmp.Compare(head.rank, qc.rank))
	})
}

// join puts a new consumer behind its equals.
func (h *readyConsumers) join(qc *queueConsumer) {
	h.clock++
	qc.servedAt = h.clock
	h.add(qc)
}

// add puts a in its ring, unless it is there.
func (h *readyConsumers) add(qc *queueConsumer) {
	if qc.next != nil {
		return
	}
	i, found := h.ring(qc)
	if !found {
		qc.prev, qc.next = qc, qc
		h.rings = slices.Insert(h.rings, i, qc)
		return
	}
	next := h.rings[i]
	if qc.servedAt < next.servedAt {
		h.rings[i] = qc
	} else {
		for passed := 0; passed < placeSearch && next.prev.servedAt > qc.servedAt; passed++ {
			next = next.prev
		}
	}
	qc.prev, qc.next = next.prev, next
	qc.prev.next, qc.next.prev = qc, qc
}

func (h *readyConsumers) remove(qc *queueConsumer) {
	if qc.next == nil {
		return
	}
	if i, _ := h.ring(qc); qc.next == qc {
		h.rings = slices.Delete(h.rings, i, i+1)
	} else if h.rings[i] == qc {
		h.rings[i] = qc.next
	}
	qc.prev.next, qc.next.prev = qc.next, qc.prev
	qc.prev, qc.next = nil, nil
}

// served sends a to the back of its ring.
func (h *readyConsumers) served(qc *queueConsumer) {
	h.clock++
	qc.servedAt = h.clock
	if h.has(qc) && qc.next != qc {
		h.remove(qc)
		h.add(qc)
	}
}

// rerank moves a to the ring of those that own as many groups.
func (h *readyConsumers) rerank(qc *queueConsumer) {
	waits := h.has(qc)
	h.remove(qc)
	qc.rank = qc.groups
	if waits {
		h.add(qc)
	}
}

// after returns the consumer that follows a in serving order, or nil.
func (h *readyConsumers) after(qc *queueConsumer) *queueConsumer {
	i, _ := h.ring(qc)
	switch {
	case qc.next != h.rings[i]:
		return qc.next
	case i+1 < len(h.rings):
		return h.rings[i+1]
	}
	return nil
}

// all yields the consumers in serving order. The one yielded may be removed.
func (h *readyConsumers) all(yield func(*queueConsumer) bool) {
	for i := 0; i < len(h.rings); {
		rings, last := len(h.rings), h.rings[i].prev
		for qc, done := h.rings[i], false; !done; {
			next := qc.next
			if done = qc == last; !yield(qc) {
				return
			}
			qc = next
		}
		if len(h.rings) == rings {
			i++
		}
	}
}
