// Package tree is what the readers of YAML and of activemq.xml share: settings
// as text that remembers where it was written, and findings about them.
package tree

import (
	"slices"
	"strconv"
	"strings"
)

// Source is the place where a setting was given.
type Source struct {
	File string // or a flag or variable
	Line int
	Name string // what it is called there, if not by its YAML path
}

func (s Source) String() string {
	if s.Line == 0 {
		return s.File
	}
	return s.File + ":" + strconv.Itoa(s.Line)
}

// Kind is the shape of a Node.
type Kind uint8

// The kinds of Node.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is a setting, or a group of them.
type Node struct {
	Kind     Kind
	Source   Source
	Key      string  // its name in the Map that holds it
	Text     string  // of a Scalar
	Children []*Node // of a List or Map, in order
}

// Get returns the node at a dotted path below n, or nil. n may be nil.
func (n *Node) Get(path string) *Node {
	for key := range strings.SplitSeq(path, ".") {
		if n == nil {
			return nil
		}
		i := slices.IndexFunc(n.Children, func(c *Node) bool { return c.Key == key })
		if i < 0 {
			return nil
		}
		n = n.Children[i]
	}
	return n
}

// Value returns the text at path, or "".
func (n *Node) Value(path string) string {
	if found := n.Get(path); found != nil {
		return found.Text
	}
	return ""
}

// Items returns the children of the node at path, if there is one.
func (n *Node) Items(path string) []*Node {
	if found := n.Get(path); found != nil {
		return found.Children
	}
	return nil
}

// Make returns the node at path. It creates that node, and the maps that lead
// to it, in place of whatever is missing or of another kind.
func (n *Node) Make(path string, kind Kind, at Source) *Node {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		return n.Make(key, Map, at).Make(rest, kind, at)
	}
	child := n.Get(key)
	if child == nil {
		child = new(Node)
		n.Children = append(n.Children, child)
	}
	if child.Kind != kind {
		*child = Node{Kind: kind, Key: key, Source: at}
	}
	return child
}

// Set puts text at path.
func (n *Node) Set(path, text string, at Source) {
	child := n.Make(path, Scalar, at)
	child.Text, child.Source = text, at
}

// Append adds a node to the list at path, and returns it.
func (n *Node) Append(path string, kind Kind, at Source) *Node {
	list := n.Make(path, List, at)
	item := &Node{Kind: kind, Source: at}
	list.Children = append(list.Children, item)
	return item
}

// Delete removes the child named key.
func (n *Node) Delete(key string) {
	n.Children = slices.DeleteFunc(n.Children, func(c *Node) bool { return c.Key == key })
}

// Clone returns a deep copy of n.
func (n *Node) Clone() *Node {
	clone := *n
	clone.Children = make([]*Node, len(n.Children))
	for i, child := range n.Children {
		clone.Children[i] = child.Clone()
	}
	return &clone
}

// Merge lays later over n. Maps merge key by key, and anything else is replaced.
// A heading with nothing under it leaves a map as it is: it may hold the logins.
func (n *Node) Merge(later *Node) {
	if n.Kind == Map && later.Kind == Null {
		return
	}
	if n.Kind != Map || later.Kind != Map {
		*n = *later
		return
	}
	earlier := Node{Children: n.Children}
	for _, child := range later.Children {
		if old := earlier.Get(child.Key); old != nil {
			old.Merge(child)
		} else {
			n.Children = append(n.Children, child)
		}
	}
}
