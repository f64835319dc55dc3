package browser

import (
	"cmp"
	"hash/fnv"
	"slices"
	"sort"
	"unsafe"

	"github.com/amqd/amqd/selector"
)

const (
	blockSize = 256 // postings, give or take a run of one key
	longRun   = 64  // so many postings with one key get a block of their own
)

// An entry is the key of one message.
type entry struct {
	key      selector.Key
	sequence uint64
}

// unreadable is the key of a message that could not be read, and so is a candidate for every condition.
const unreadable selector.Key = ""

var unreadableRange = selector.Range{Low: unreadable, High: "\x00"}

// A Segment indexes one field over a stretch of sequences, and never changes.
//
// It has a posting for each message, in the order of their keys, and the keys themselves only at
// the ends of each block. So it takes little more than eight bytes a message, however long the values are.
type Segment struct {
	base     uint64 // the sequence to which the postings are relative
	through  uint64 // it covers the sequences from the end of the segment before it to this one
	blocks   []block
	postings []posting
}

// A block is neighbouring postings. All postings of one key are in one block.
type block struct {
	first, last selector.Key
	end         int // of its postings, which start where those of the block before it end
}

// A posting stands for one message:
//
//	24 bits  order: the three bytes of its key that follow what all keys of its block begin with
//	16 bits  a hash of its key, which tells apart single keys of the same order
//	24 bits  its sequence, less the segment's base
type posting uint64

const (
	orderBytes = 3
	offsetBits = 24
	hashBits   = 16
	maxOffset  = 1<<offsetBits - 1
)

func (p posting) order() uint32  { return uint32(p >> (hashBits + offsetBits)) }
func (p posting) hash() uint16   { return uint16(p >> offsetBits) }
func (p posting) offset() uint64 { return uint64(p & maxOffset) }

// orderOf returns the order of a key in a block whose keys share that many bytes.
func orderOf(k selector.Key, shared int) (order uint32) {
	var next [orderBytes]byte
	copy(next[:], k[shared:])
	return uint32(next[0])<<16 | uint32(next[1])<<8 | uint32(next[2])
}

func hashOf(k selector.Key) uint16 {
	h := fnv.New32a()
	_, _ = h.Write([]byte(k)) // never fails
	return uint16(h.Sum32()>>hashBits ^ h.Sum32())
}

// shared returns the length of what all of the block's keys begin with.
func (b *block) shared() (n int) {
	for n < min(len(b.first), len(b.last)) && b.first[n] == b.last[n] {
		n++
	}
	return n
}

// seal returns one or more segments that end at through. It is given their entries in sequence order, and reorders them.
func seal(entries []entry, through uint64) (segments []*Segment) {
	for len(entries) > 0 && entries[len(entries)-1].sequence-entries[0].sequence > maxOffset {
		n := firstAfter(entries, entries[0].sequence+maxOffset)
		segments = append(segments, newSegment(entries[:n], entries[n].sequence-1))
		entries = entries[n:]
	}
	return append(segments, newSegment(entries, through))
}

// firstAfter returns the index of the first entry beyond a sequence.
func firstAfter(entries []entry, sequence uint64) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].sequence > sequence })
}

func newSegment(entries []entry, through uint64) *Segment {
	s := &Segment{through: through, postings: make([]posting, 0, len(entries))}
	if len(entries) > 0 {
		s.base = entries[0].sequence
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	for len(entries) > 0 {
		n := blockLength(entries)
		b := block{first: entries[0].key, last: entries[n-1].key, end: len(s.postings) + n}
		shared := b.shared()
		for _, e := range entries[:n] {
			key := posting(orderOf(e.key, shared))<<hashBits | posting(hashOf(e.key))
			s.postings = append(s.postings, key<<offsetBits|posting(e.sequence-s.base))
		}
		s.blocks = append(s.blocks, b)
		entries = entries[n:]
	}
	return s
}

// blockLength returns how many of the sorted entries make the next block. A common value has its own, or
// a range that ends just short of it, as "retries > 0" does, could not be told from one that includes it.
func blockLength(entries []entry) (n int) {
	for n < min(len(entries), blockSize) {
		run := 1
		for n+run < len(entries) && entries[n+run].key == entries[n].key {
			run++
		}
		if run >= longRun {
			return cmp.Or(n, run)
		}
		n += run
	}
	return n
}

// Through returns the last sequence that the segment covers.
func (s *Segment) Through() uint64 { return s.through }

// size returns the memory that the segment takes.
func (s *Segment) size() int64 {
	size := int(unsafe.Sizeof(*s)) + cap(s.postings)*int(unsafe.Sizeof(posting(0))) + cap(s.blocks)*int(unsafe.Sizeof(block{}))
	for _, b := range s.blocks {
		size += len(b.first) + len(b.last)
	}
	return int64(size)
}

// appendCandidates appends, in no order, sequences beyond after among which are all whose keys are in r.
// One that is near the end of two ranges may be a candidate for both.
func (s *Segment) appendCandidates(list []uint64, r selector.Range, after uint64) []uint64 {
	if len(s.blocks) == 0 || r.High <= s.blocks[0].first || r.Low > s.blocks[len(s.blocks)-1].last {
		return list
	}
	single, hash := r.IsSingle(), hashOf(r.Low)
	i := sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].last >= r.Low })
	for ; i < len(s.blocks) && s.blocks[i].first < r.High; i++ {
		for _, p := range s.postingsIn(i, r) {
			if sequence := s.base + p.offset(); sequence > after && (!single || p.hash() == hash) {
				list = append(list, sequence)
			}
		}
	}
	return list
}

// postingsIn returns those postings of a block whose order is that of a key in r, which overlaps the block.
// A key that lies between the block's ends begins as they do, and so has an order too.
func (s *Segment) postingsIn(i int, r selector.Range) []posting {
	b := &s.blocks[i]
	postings, shared := s.postings[:b.end], b.shared()
	if i > 0 {
		postings = postings[s.blocks[i-1].end:]
	}
	if r.High <= b.last {
		high := orderOf(r.High, shared)
		postings = postings[:sort.Search(len(postings), func(i int) bool { return postings[i].order() > high })]
	}
	if r.Low > b.first {
		low := orderOf(r.Low, shared)
		postings = postings[sort.Search(len(postings), func(i int) bool { return postings[i].order() >= low }):]
	}
	return postings
}
