package broker

import (
	"cmp"
	"slices"
)

// placeSearch bounds how many consumers one may pass to get its old place back.
const placeSearch = 32

// hungry holds the consumers of a queue that may have room, in Classic's order:
// the highest priority, then the fewest message groups, then the longest unserved.
// Equals in the first two form a ring, so joining and leaving cost the same among
// a million others.
type hungry struct {
	rings []*attachment // the next to be served of each ring, in order
	clock uint64        // counts joins and deliveries
}

func (h *hungry) empty() bool { return len(h.rings) == 0 }

func (h *hungry) has(a *attachment) bool { return a.next != nil }

func (h *hungry) ring(a *attachment) (int, bool) {
	return slices.BinarySearchFunc(h.rings, a, func(head, a *attachment) int {
		return cmp.Or(cmp.Compare(a.priority, head.priority), cmp.Compare(head.rank, a.rank))
	})
}

// join puts a new consumer behind its equals.
func (h *hungry) join(a *attachment) {
	h.clock++
	a.servedAt = h.clock
	h.add(a)
}

// add puts a in its ring, unless it is there.
func (h *hungry) add(a *attachment) {
	if a.next != nil {
		return
	}
	i, found := h.ring(a)
	if !found {
		a.prev, a.next = a, a
		h.rings = slices.Insert(h.rings, i, a)
		return
	}
	next := h.rings[i]
	if a.servedAt < next.servedAt {
		h.rings[i] = a
	} else {
		for passed := 0; passed < placeSearch && next.prev.servedAt > a.servedAt; passed++ {
			next = next.prev
		}
	}
	a.prev, a.next = next.prev, next
	a.prev.next, a.next.prev = a, a
}

func (h *hungry) remove(a *attachment) {
	if a.next == nil {
		return
	}
	if i, _ := h.ring(a); a.next == a {
		h.rings = slices.Delete(h.rings, i, i+1)
	} else if h.rings[i] == a {
		h.rings[i] = a.next
	}
	a.prev.next, a.next.prev = a.next, a.prev
	a.prev, a.next = nil, nil
}

// served sends a to the back of its ring.
func (h *hungry) served(a *attachment) {
	h.clock++
	a.servedAt = h.clock
	if h.has(a) && a.next != a {
		h.remove(a)
		h.add(a)
	}
}

// rerank moves a to the ring of those that own as many groups.
func (h *hungry) rerank(a *attachment) {
	waits := h.has(a)
	h.remove(a)
	a.rank = a.groups
	if waits {
		h.add(a)
	}
}

// after returns the consumer that follows a in serving order, or nil.
func (h *hungry) after(a *attachment) *attachment {
	i, _ := h.ring(a)
	switch {
	case a.next != h.rings[i]:
		return a.next
	case i+1 < len(h.rings):
		return h.rings[i+1]
	}
	return nil
}

// all yields the consumers in serving order. The one yielded may be removed.
func (h *hungry) all(yield func(*attachment) bool) {
	for i := 0; i < len(h.rings); {
		rings, last := len(h.rings), h.rings[i].prev
		for a, done := h.rings[i], false; !done; {
			next := a.next
			if done = a == last; !yield(a) {
				return
			}
			a = next
		}
		if len(h.rings) == rings {
			i++
		}
	}
}
