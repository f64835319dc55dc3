package wildcard

import (
	"slices"
	"strings"
	"sync"
)

// Names holds values, each under a name of its own, and finds those that a pattern
// matches. A [Trie] alone would try every first segment for "*.orders", so such a
// pattern starts from the names that have its rarest literal segment.
// The zero value is empty, and is safe for concurrent use.
type Names[T comparable] struct {
	mu   sync.RWMutex
	trie Trie[named[T]]
	// bySegment is nil until a pattern needs it, as it takes much memory.
	bySegment map[segmentAt]map[named[T]]struct{}
}

type named[T comparable] struct {
	name  string
	value T
}

type segmentAt struct {
	position int
	text     string
}

// segmentsOf returns the segments of a name, as far as any ">".
func segmentsOf(name string) (all []segmentAt) {
	for text := range strings.SplitSeq(name, ".") {
		if text == anyRest {
			break
		}
		all = append(all, segmentAt{len(all), text})
	}
	return all
}

// Add puts v under name.
func (n *Names[T]) Add(name string, v T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trie.Add(name, named[T]{name, v})
	if n.bySegment != nil {
		n.indexLocked(named[T]{name, v})
	}
}

func (n *Names[T]) indexLocked(each named[T]) {
	for _, segment := range segmentsOf(each.name) {
		if n.bySegment[segment] == nil {
			n.bySegment[segment] = map[named[T]]struct{}{}
		}
		n.bySegment[segment][each] = struct{}{}
	}
}

// Remove takes v from under name.
func (n *Names[T]) Remove(name string, v T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trie.Remove(name, named[T]{name, v})
	if n.bySegment == nil {
		return
	}
	for _, segment := range segmentsOf(name) {
		delete(n.bySegment[segment], named[T]{name, v})
		if len(n.bySegment[segment]) == 0 {
			delete(n.bySegment, segment)
		}
	}
}

// Select calls visit, in no set order, with the value of each name that pattern
// matches. visit must not call n.
func (n *Names[T]) Select(pattern string, visit func(T)) {
	segments := segmentsOf(pattern)
	isWild := func(s segmentAt) bool { return s.text == anyOne }
	firstWild := slices.IndexFunc(segments, isWild)
	literals := slices.DeleteFunc(segments, isWild)
	if firstWild < 0 || firstWild == len(literals) { // no literal follows a "*"
		n.mu.RLock()
		defer n.mu.RUnlock()
		n.trie.Select(pattern, func(each named[T]) { visit(each.value) })
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for each := range n.candidatesLocked(literals) {
		if Match(pattern, each.name) {
			visit(each.value)
		}
	}
}

// candidatesLocked returns the names that have the rarest of some segments.
func (n *Names[T]) candidatesLocked(segments []segmentAt) map[named[T]]struct{} {
	if n.bySegment == nil {
		n.bySegment = map[segmentAt]map[named[T]]struct{}{}
		n.trie.Select(anyRest, n.indexLocked)
	}
	rarest := slices.MinFunc(segments, func(a, b segmentAt) int { return len(n.bySegment[a]) - len(n.bySegment[b]) })
	return n.bySegment[rarest]
}
