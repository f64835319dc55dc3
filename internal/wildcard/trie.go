package wildcard

// A Trie holds values under names or patterns. Adding and removing cost the
// same however many it holds. The zero value is empty; callers lock it.
type Trie[T comparable] struct {
	children map[string]*Trie[T]
	values   map[T]struct{}
}

// Add puts v under key.
func (t *Trie[T]) Add(key string, v T) {
	for p := (path{rest: key}); !p.done; {
		var segment string
		segment, p = p.next()
		child := t.children[segment]
		if child == nil {
			if t.children == nil {
				t.children = map[string]*Trie[T]{}
			}
			child = &Trie[T]{}
			t.children[segment] = child
		}
		t = child
		if segment == anyRest {
			break
		}
	}
	if t.values == nil {
		t.values = map[T]struct{}{}
	}
	t.values[v] = struct{}{}
}

// Remove takes v from under key, and frees the nodes that this leaves empty.
func (t *Trie[T]) Remove(key string, v T) { t.remove(path{rest: key}, v) }

func (t *Trie[T]) remove(p path, v T) {
	if p.done {
		delete(t.values, v)
		return
	}
	segment, rest := p.next()
	child := t.children[segment]
	if child == nil {
		return
	}
	rest.done = rest.done || segment == anyRest
	child.remove(rest, v)
	if len(child.values) == 0 && len(child.children) == 0 {
		delete(t.children, segment)
	}
}

// Match calls visit, in no set order, with the value of each pattern that matches name.
func (t *Trie[T]) Match(name string, visit func(T)) {
	t.match(path{rest: name}, func(node *Trie[T]) { node.each(visit) })
}

// Count returns how many values Match would visit, without visiting them.
func (t *Trie[T]) Count(name string) int {
	n := 0
	t.match(path{rest: name}, func(node *Trie[T]) { n += len(node.values) })
	return n
}

func (t *Trie[T]) match(p path, visit func(*Trie[T])) {
	if child := t.children[anyRest]; child != nil {
		visit(child)
	}
	if p.done {
		visit(t)
		return
	}
	segment, rest := p.next()
	if child := t.children[anyOne]; child != nil {
		child.match(rest, visit)
	}
	if child := t.children[segment]; child != nil && vagueness(segment) == 0 {
		child.match(rest, visit)
	}
}

// Select calls visit, in no set order, with the value of each name that pattern matches.
func (t *Trie[T]) Select(pattern string, visit func(T)) { t.selectBelow(path{rest: pattern}, visit) }

func (t *Trie[T]) selectBelow(p path, visit func(T)) {
	if p.done {
		t.each(visit)
		return
	}
	switch segment, rest := p.next(); segment {
	case anyRest:
		t.each(visit)
		for _, child := range t.children {
			child.selectBelow(p, visit)
		}
	case anyOne:
		for _, child := range t.children {
			child.selectBelow(rest, visit)
		}
	default:
		if child := t.children[segment]; child != nil {
			child.selectBelow(rest, visit)
		}
	}
}

// Overlapping calls visit, in no set order, with the value of each name or
// pattern that [Overlaps] pattern.
func (t *Trie[T]) Overlapping(pattern string, visit func(T)) { t.overlap(path{rest: pattern}, visit) }

func (t *Trie[T]) overlap(p path, visit func(T)) {
	segment, rest := p.next()
	if segment == anyRest {
		t.selectBelow(p, visit)
		return
	}
	if child := t.children[anyRest]; child != nil {
		child.each(visit)
	}
	switch {
	case p.done:
		t.each(visit)
	case segment == anyOne:
		for key, child := range t.children {
			if key != anyRest {
				child.overlap(rest, visit)
			}
		}
	default:
		for _, key := range [...]string{segment, anyOne} {
			if child := t.children[key]; child != nil {
				child.overlap(rest, visit)
			}
		}
	}
}

func (t *Trie[T]) each(visit func(T)) {
	for v := range t.values {
		visit(v)
	}
}
