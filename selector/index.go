package selector

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// An Index holds members that each have a selector, and finds those whose selectors may match a
// message without trying the others. Its costs grow with the logarithm of their number.
//
// The zero value is empty. It is not safe for concurrent use.
type Index[T comparable] struct {
	places    map[T]place
	unindexed []T // their selectors have no condition
	trees     []fieldTree[T]
	added     int
}

// A place finds a member again.
type place struct {
	condition *Condition // nil if it is in unindexed
	number    int        // its position there, or else its serial in its tree
}

// A fieldTree has a node for each range that a member accepts of one field.
type fieldTree[T any] struct {
	field Field
	root  *rangeNode[T]
}

// Len returns the number of members.
func (x *Index[T]) Len() int { return len(x.places) }

// AppendAll appends the members.
func (x *Index[T]) AppendAll(list []T) []T {
	list = append(list, x.unindexed...)
	if len(x.unindexed) == len(x.places) {
		return list
	}
	for member, p := range x.places {
		if p.condition != nil {
			list = append(list, member)
		}
	}
	return list
}

// Add makes a member, unless it is one.
func (x *Index[T]) Add(member T, s *Selector) {
	if _, known := x.places[member]; known {
		return
	}
	if x.places == nil {
		x.places = map[T]place{}
	}
	if len(s.Conditions()) == 0 {
		x.places[member] = place{number: len(x.unindexed)}
		x.unindexed = append(x.unindexed, member)
		return
	}
	c := &s.Conditions()[0]
	x.added++
	x.places[member] = place{c, x.added}
	x.changeTree(c, func(root *rangeNode[T], r Range) *rangeNode[T] {
		return root.with(&rangeNode[T]{Range: r, serial: x.added, member: member, highest: r.High, rank: rand.Uint32()})
	})
}

// Remove undoes Add.
func (x *Index[T]) Remove(member T) {
	p, known := x.places[member]
	switch {
	case !known:
	case p.condition == nil:
		last := len(x.unindexed) - 1
		moved := x.unindexed[last]
		x.unindexed[p.number], x.places[moved] = moved, p
		x.unindexed = slices.Delete(x.unindexed, last, last+1)
	default:
		x.changeTree(p.condition, func(root *rangeNode[T], r Range) *rangeNode[T] { return root.without(r.Low, p.number) })
	}
	delete(x.places, member)
}

// changeTree changes the tree of a condition's field for each of its ranges, and keeps no tree that is empty.
func (x *Index[T]) changeTree(c *Condition, change func(*rangeNode[T], Range) *rangeNode[T]) {
	i, found := slices.BinarySearchFunc(x.trees, c.Field, func(t fieldTree[T], f Field) int { return t.field.compare(f) })
	if !found {
		x.trees = slices.Insert(x.trees, i, fieldTree[T]{field: c.Field})
	}
	for _, r := range c.Ranges {
		x.trees[i].root = change(x.trees[i].root, r)
	}
	if x.trees[i].root == nil {
		x.trees = slices.Delete(x.trees, i, i+1)
	}
}

func (f Field) compare(other Field) int {
	return cmp.Or(cmp.Compare(f.Name, other.Name), cmp.Compare(boolValue(f.Converted).bits, boolValue(other.Converted).bits))
}

// AppendCandidates appends members, each once, among which are all whose selectors match m.
func (x *Index[T]) AppendCandidates(list []T, m *openwire.Message) []T {
	list = append(list, x.unindexed...)
	for _, t := range x.trees {
		if key, ok := t.field.Key(m); ok {
			list = t.root.appendContaining(list, key)
		}
	}
	return list
}

// A rangeNode is the root of an interval tree, and nil is an empty one. The tree is in order of Low
// and serial. It is balanced as a treap is: a node's random rank is above those of its descendants.
type rangeNode[T any] struct {
	Range
	highest     Key // the greatest High in the tree
	left, right *rangeNode[T]
	serial      int
	rank        uint32
	member      T
}

func (n *rangeNode[T]) appendContaining(list []T, k Key) []T {
	for ; n != nil && k < n.highest; n = n.right {
		list = n.left.appendContaining(list, k)
		if k < n.Low {
			break
		}
		if k < n.High {
			list = append(list, n.member)
		}
	}
	return list
}

func (n *rangeNode[T]) with(added *rangeNode[T]) *rangeNode[T] {
	before, rest := n.split(added.Low, added.serial)
	return before.join(added).join(rest)
}

func (n *rangeNode[T]) without(low Key, serial int) *rangeNode[T] {
	before, rest := n.split(low, serial)
	_, after := rest.split(low, serial+1)
	return before.join(after)
}

// split divides the tree into the nodes before a position and the rest.
func (n *rangeNode[T]) split(low Key, serial int) (before, rest *rangeNode[T]) {
	switch {
	case n == nil:
		return nil, nil
	case cmp.Or(cmp.Compare(n.Low, low), cmp.Compare(n.serial, serial)) < 0:
		n.right, rest = n.right.split(low, serial)
		return n.updated(), rest
	default:
		before, n.left = n.left.split(low, serial)
		return before, n.updated()
	}
}

// join undoes split.
func (n *rangeNode[T]) join(later *rangeNode[T]) *rangeNode[T] {
	switch {
	case n == nil || later == nil:
		return cmp.Or(n, later)
	case n.rank > later.rank:
		n.right = n.right.join(later)
		return n.updated()
	default:
		later.left = n.join(later.left)
		return later.updated()
	}
}

// updated returns n, once highest agrees with its children.
func (n *rangeNode[T]) updated() *rangeNode[T] {
	n.highest = n.High
	for _, child := range [...]*rangeNode[T]{n.left, n.right} {
		if child != nil {
			n.highest = max(n.highest, child.highest)
		}
	}
	return n
}
