package advisory

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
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
	yieldInOrder(all, yield)
}

func yieldInOrder[V any](all []arrival[V], yield func(V) bool) {
	slices.SortFunc(all, func(a, b arrival[V]) int { return cmp.Compare(a.number, b.number) })
	for _, entry := range all {
		if !yield(entry.value) {
			return
		}
	}
}

// A familyRegistry is a registry of what is announced on one topic for each
// destination. A replay of some of those topics does not visit the rest.
type familyRegistry[K comparable, V any] struct {
	registry[K, V]
	family  family
	topicOf func(V) openwire.Destination
	// byTopic is nil until a replay needs it, so that adding and removing stay cheap where none does.
	byTopic *wildcard.Trie[K]
}

func newFamilyRegistry[K comparable, V any](f family, topicOf func(V) openwire.Destination) familyRegistry[K, V] {
	return familyRegistry[K, V]{registry: newRegistry[K, V](), family: f, topicOf: topicOf}
}

func (r *familyRegistry[K, V]) add(key K, value V) {
	r.unindex(key)
	r.registry.add(key, value)
	if r.byTopic != nil {
		r.byTopic.Add(r.topicOf(value).Name, key)
	}
}

func (r *familyRegistry[K, V]) remove(key K) {
	r.unindex(key)
	r.registry.remove(key)
}

func (r *familyRegistry[K, V]) unindex(key K) {
	if r.byTopic == nil {
		return
	}
	if value, ok := r.get(key); ok {
		r.byTopic.Remove(r.topicOf(value).Name, key)
	}
}

// matching yields, in order of arrival, the values whose topic one of the patterns matches.
func (r *familyRegistry[K, V]) matching(patterns []openwire.Destination) iter.Seq[V] {
	if slices.ContainsFunc(patterns, func(p openwire.Destination) bool { return wildcard.Covers(p.Name, r.family.prefix()+">") }) {
		return r.inOrder
	}
	if r.byTopic == nil {
		r.byTopic = new(wildcard.Trie[K])
		for key, entry := range r.entries.Range {
			r.byTopic.Add(r.topicOf(entry.value).Name, key)
		}
	}
	found := map[K]arrival[V]{}
	for _, pattern := range patterns {
		r.byTopic.Select(pattern.Name, func(key K) { found[key], _ = r.entries.Load(key) })
	}
	return func(yield func(V) bool) { yieldInOrder(slices.Collect(maps.Values(found)), yield) }
}
