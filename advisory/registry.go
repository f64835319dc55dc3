package advisory

import (
	"cmp"
	"slices"

	"github.com/puzpuzpuz/xsync/v3"
)

// A registry holds what is open, and can list it in order of arrival.
//
// Every browse adds and removes a consumer, so neither may scan (AMQ-4853). A
// mesh of brokers needs the order (AMQ-2327), but only at a replay, so that is
// where it is paid for.
type registry[K comparable, V any] struct {
	entries  *xsync.MapOf[K, arrival[V]]
	arrivals uint64
}

type arrival[V any] struct {
	number uint64
	value  V
}

func newRegistry[K comparable, V any]() registry[K, V] {
	return registry[K, V]{entries: xsync.NewMapOf[K, arrival[V]]()}
}

func (r *registry[K, V]) add(key K, value V) {
	r.arrivals++
	r.entries.Store(key, arrival[V]{r.arrivals, value})
}

func (r *registry[K, V]) remove(key K) { r.entries.Delete(key) }

func (r *registry[K, V]) get(key K) (value V, ok bool) {
	entry, ok := r.entries.Load(key)
	return entry.value, ok
}

func (r *registry[K, V]) inOrder(yield func(V) bool) {
	all := make([]arrival[V], 0, r.entries.Size())
	for _, entry := range r.entries.Range {
		all = append(all, entry)
	}
	slices.SortFunc(all, func(a, b arrival[V]) int { return cmp.Compare(a.number, b.number) })
	for _, entry := range all {
		if !yield(entry.value) {
			return
		}
	}
}
