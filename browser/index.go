package browser

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/amqd/amqd/selector"
)

const (
	maxColumns  = 4       // identifiers indexed at once; the least recently used makes way
	segmentSize = 1 << 15 // postings sorted together
	runGap      = 16      // candidates this close in sequence are cheaper read as one range
	runLength   = 256
)

// An Index remembers which messages of one Source have which value, at eight
// bytes a message and identifier. Cursors build it as they pass, so sending and
// consuming pay nothing for it. It only proposes: the Source says whether a
// message is still there, and the selector whether it matches.
//
// The zero value is empty, and safe for concurrent use.
type Index struct {
	mu      sync.Mutex
	columns []*column // the most recently used is first
}

// Trim frees what the index holds for consumed messages, given that none is
// left at or below floor and that the Source holds depth of them.
func (x *Index) Trim(floor uint64, depth int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.columns = slices.DeleteFunc(x.columns, func(c *column) bool {
		// One old message can keep floor low for ever, so drop a column that is mostly consumed messages.
		return c.trim(floor) > 2*(depth+segmentSize)
	})
}

// BytesWith returns the size of the index once it covers an identifier, in a Source of a depth.
func (x *Index) BytesWith(identifier string, depth int) int64 {
	const postingBytes = 8
	x.mu.Lock()
	defer x.mu.Unlock()
	postings := depth
	for _, c := range x.columns {
		held := c.trim(0)
		if c.identifier == identifier {
			held = max(held-depth, 0)
		}
		postings += held
	}
	return int64(postings) * postingBytes
}

func (x *Index) column(identifier string, after uint64) *column {
	x.mu.Lock()
	defer x.mu.Unlock()
	i := slices.IndexFunc(x.columns, func(c *column) bool { return c.identifier == identifier })
	if i < 0 {
		i = min(len(x.columns), maxColumns-1)
		x.columns = append(x.columns[:i], &column{identifier: identifier, from: after, through: after})
	}
	c := x.columns[i]
	copy(x.columns[1:], x.columns[:i])
	x.columns[0] = c
	return c
}

// A column indexes one identifier over the sequences in (from, through].
type column struct {
	identifier string

	mu            sync.Mutex
	from, through uint64
	segments      []segment // all but the last are sorted
}

// A segment holds postings. A posting is one message: 32 bits of its value's hash, then its
// sequence less base. They are in sequence order until the next segment begins, and then sorted.
type segment struct {
	base, last uint64
	postings   []uint64
}

const offsetMask = math.MaxUint32

// narrow returns the next range within (after, upTo] that is worth reading. It
// starts before after if the column must catch up, and is empty if nothing
// matches as far as its end.
func (c *column) narrow(hash, after, upTo uint64) (uint64, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case after < c.from:
		return after, min(upTo, c.from)
	case after >= c.through:
		return c.through, upTo
	}
	upTo = min(upTo, c.through)
	start, _ := slices.BinarySearchFunc(c.segments, after+1, func(s segment, seq uint64) int { return cmp.Compare(s.last, seq) })
	for i := start; i < len(c.segments) && c.segments[i].base <= upTo; i++ {
		if first, last := c.segments[i].run(hash<<32, after, i < len(c.segments)-1); first != 0 {
			return min(first-1, upTo), min(last, upTo)
		}
	}
	return upTo, upTo
}

// run returns the first stretch of neighbouring candidates beyond after, or zeros.
func (s *segment) run(key, after uint64, sorted bool) (first, last uint64) {
	offset := max(after+1, s.base) - s.base
	var i int
	if sorted {
		i, _ = slices.BinarySearch(s.postings, key|offset)
	} else {
		i, _ = slices.BinarySearchFunc(s.postings, offset, func(p, o uint64) int { return cmp.Compare(p&offsetMask, o) })
	}
	n := 0
	for _, p := range s.postings[i:] {
		seq, hit := s.base+p&offsetMask, p&^offsetMask == key
		if sorted && !hit || n > 0 && seq > last+runGap || n == runLength {
			break
		}
		if hit {
			first, last = cmp.Or(first, seq), seq
			n++
		}
	}
	return first, last
}

// extend adds what a read of (after, through] found beyond the column's end.
func (c *column) extend(items []Item, after, through uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if after > c.through || through <= c.through {
		return
	}
	for _, it := range items {
		if it.Sequence <= c.through {
			continue
		}
		if hash, present := selector.Hash(it.Message, c.identifier); present {
			c.add(hash, it.Sequence)
		}
	}
	c.through = through
}

func (c *column) add(hash, seq uint64) {
	n := len(c.segments)
	if n == 0 || len(c.segments[n-1].postings) == segmentSize || seq-c.segments[n-1].base > offsetMask {
		if n > 0 {
			c.segments[n-1].postings = slices.Clone(c.segments[n-1].postings) // sheds spare capacity
			slices.Sort(c.segments[n-1].postings)
		}
		c.segments = append(c.segments, segment{base: seq})
	}
	s := &c.segments[len(c.segments)-1]
	s.postings = append(s.postings, hash<<32|(seq-s.base))
	s.last = seq
}

// trim drops the segments at or below floor and returns how many postings remain.
func (c *column) trim(floor uint64) (postings int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.through = max(c.through, floor)
	c.segments = slices.DeleteFunc(c.segments, func(s segment) bool { return s.last <= floor })
	for _, s := range c.segments {
		postings += len(s.postings)
	}
	return postings
}
