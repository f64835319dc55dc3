// Package recent remembers the latest entries of an endless stream in bounded memory.
//
// Entries are forgotten a whole generation at a time, which costs nothing for
// each of them. When to begin a generation, and locking, are the caller's concern.
package recent

// A Map holds what was put in its current generation and in the one before. The zero Map is empty.
type Map[K comparable, V any] struct {
	current, previous map[K]V
}

// Rotate forgets the previous generation, and begins a new one.
func (m *Map[K, V]) Rotate() { m.previous, m.current = m.current, nil }

// CurrentLen returns the number of entries in the current generation.
func (m *Map[K, V]) CurrentLen() int { return len(m.current) }

// Get returns the latest value of key.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	value, found = m.current[key]
	if !found {
		value, found = m.previous[key]
	}
	return value, found
}

// Put sets key in the current generation.
func (m *Map[K, V]) Put(key K, value V) {
	if m.current == nil {
		m.current = map[K]V{}
	}
	m.current[key] = value
}

// Add is Put for a set. It reports whether key is new, and leaves one of the previous generation there.
func (m *Map[K, V]) Add(key K, value V) (isNew bool) {
	if _, found := m.previous[key]; found {
		return false
	}
	before := len(m.current)
	m.Put(key, value)
	return len(m.current) > before
}

// Update changes the latest value of key, if it has one, without making it any more recent.
func (m *Map[K, V]) Update(key K, value V) {
	for _, generation := range [...]map[K]V{m.current, m.previous} {
		if _, found := generation[key]; found {
			generation[key] = value
			return
		}
	}
}

// Delete forgets key.
func (m *Map[K, V]) Delete(key K) {
	delete(m.current, key)
	delete(m.previous, key)
}
