package broker

import (
	"cmp"
	"slices"
)

// hungry holds the consumers of a queue that may have room, as one ring for
// each priority. Joining and leaving cost the same among a million others.
type hungry struct {
	rings []*attachment // the next to be served of each priority, highest first
}

func (h *hungry) empty() bool { return len(h.rings) == 0 }

func (h *hungry) has(a *attachment) bool { return a.next != nil }

func (h *hungry) ring(a *attachment) (int, bool) {
	return slices.BinarySearchFunc(h.rings, a.priority, func(head *attachment, p int8) int { return cmp.Compare(p, head.priority) })
}

// add puts a last in its ring, unless it is there.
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
	a.prev, a.next = h.rings[i].prev, h.rings[i]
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
	if a.next != a {
		h.remove(a)
		h.add(a)
	}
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
