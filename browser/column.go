package browser

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

const (
	// SegmentSize is how many messages one segment covers, or a few less.
	SegmentSize = 1 << 15
	// SkimCount is how many messages a Skimmer should visit in one call.
	SkimCount = 1 << 11

	maxCandidates = 256 // in one read
	parallelSkims = 7
)

// A Skimmer shows an index the messages of a queue, in all of its lists. It is safe for concurrent use.
type Skimmer interface {
	// Skim visits a first batch of the messages with after < Sequence <= upTo, and returns the sequence through which
	// it has left out none, which is beyond after. It may visit others too, and any twice, in any order.
	//
	// m is valid only during the visit, and needs only what a selector.Field reads. It is nil if it cannot be read now.
	Skim(after, upTo uint64, visit func(sequence uint64, m *openwire.Message)) (through uint64, err error)
}

// A column indexes one field over the sequences in (from, through]. It never changes,
// so that it can be searched, and the next one built, without a lock.
type column struct {
	field         selector.Field
	from, through uint64
	segments      []*Segment
	recent        []*batch // what follows the segments, until there is enough for another
	bytes         int64
}

// A batch is what one call of Skim found.
type batch struct {
	after, through uint64
	entries        []entry    // in sequence order
	segments       []*Segment // of these entries alone, which are searched until they are sealed with others
	messages       int        // with a key or without
	bytes          int64
}

func skim(source Skimmer, field selector.Field, after, upTo uint64) (*batch, error) {
	b := &batch{after: after, entries: make([]entry, 0, min(upTo-after, SkimCount))}
	var err error
	b.through, err = source.Skim(after, upTo, func(sequence uint64, m *openwire.Message) {
		b.messages++
		if m == nil {
			b.entries = append(b.entries, entry{unreadable, sequence})
		} else if key, ok := field.Key(m); ok {
			b.entries = append(b.entries, entry{key, sequence})
		}
	})
	slices.SortFunc(b.entries, func(x, y entry) int { return cmp.Compare(x.sequence, y.sequence) })
	b.entries = b.entries[:firstAfter(b.entries, b.through)]
	if len(b.entries) < cap(b.entries)/2 {
		b.entries = slices.Clone(b.entries)
	}
	return b.indexed(), err
}

// indexed returns b, once it has the segments and the bytes that go with its entries.
func (b *batch) indexed() *batch {
	b.segments = seal(slices.Clone(b.entries), b.through)
	b.bytes = bytesOf(b.segments) + int64(cap(b.entries))*int64(unsafe.Sizeof(entry{}))
	for _, e := range b.entries {
		b.bytes += int64(len(e.key))
	}
	return b
}

// suffices reports whether a cursor can go on from after without a longer column.
func (c *column) suffices(after, upTo uint64) bool { return after < c.through || c.through >= upTo }

// maxGrowth returns about the most bytes that extended can add.
func (c *column) maxGrowth(upTo uint64) int64 {
	const entryBytes = 110
	return entryBytes * int64(min(upTo-c.through, (1+parallelSkims)*SkimCount))
}

// extended returns a column that reaches further towards upTo, for a bounded amount of work.
func (c *column) extended(source Skimmer, upTo uint64) (*column, error) {
	first, err := skim(source, c.field, c.through, upTo)
	if err != nil {
		return nil, err
	}
	if c.from == c.through {
		return c.with(first), nil // a new column may make way for another before much of it is used
	}
	// The first batch shows how many sequences one holds. Those after it are given a few less, so that they are likely to meet.
	span := max((first.through-c.through)/8*7, 1)
	c = c.with(first)
	batches, errs := make([]*batch, min((upTo-c.through+span-1)/span, parallelSkims)), make([]error, parallelSkims)
	var skims sync.WaitGroup
	for i := range batches {
		after := c.through + uint64(i)*span
		skims.Go(func() { batches[i], errs[i] = skim(source, c.field, after, min(after+span, upTo)) })
	}
	skims.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	for _, b := range batches {
		if b.after == c.through {
			c = c.with(b)
		}
	}
	return c, nil
}

// with returns a column that ends with b.
func (c *column) with(b *batch) *column {
	next := *c
	next.through = b.through
	next.bytes -= bytesOf(c.recent)
	next.recent = slices.Concat(c.recent, []*batch{b})
	if n := len(c.recent); n > 0 && c.recent[n-1].messages+b.messages <= SkimCount/2 {
		next.recent = append(next.recent[:n-1], joined(next.recent[n-1:]).indexed())
	}
	messages := 0
	for _, each := range next.recent {
		messages += each.messages
	}
	if messages <= SegmentSize-SkimCount { // so another batch fits
		next.bytes += bytesOf(next.recent)
		return &next
	}
	sealed := seal(joined(next.recent).entries, b.through)
	next.bytes += bytesOf(sealed)
	next.segments, next.recent = slices.Concat(c.segments, sealed), nil
	return &next
}

// joined returns one batch for several that follow each other.
func joined(batches []*batch) *batch {
	all := &batch{after: batches[0].after, through: batches[len(batches)-1].through}
	entries := make([][]entry, len(batches))
	for i, b := range batches {
		entries[i] = b.entries
		all.messages += b.messages
	}
	all.entries = slices.Concat(entries...)
	return all
}

func (b *batch) size() int64 { return b.bytes }

func bytesOf[T interface{ size() int64 }](parts []T) (bytes int64) {
	for _, part := range parts {
		bytes += part.size()
	}
	return bytes
}

// trimmed returns a column without what is wholly at or below floor.
func (c *column) trimmed(floor uint64) *column {
	if floor >= c.through {
		return &column{field: c.field, from: floor, through: floor}
	}
	n := c.firstSegmentAfter(floor)
	if n == 0 {
		return c
	}
	next := *c
	next.from = max(c.from, c.segments[n-1].through)
	next.segments = slices.Clone(c.segments[n:])
	next.bytes -= bytesOf(c.segments[:n])
	return &next
}

func (c *column) firstSegmentAfter(sequence uint64) int {
	return sort.Search(len(c.segments), func(i int) bool { return c.segments[i].through > sequence })
}

// sealed returns how many messages have postings in the segments.
func (c *column) sealed() (postings int) {
	for _, s := range c.segments {
		postings += len(s.postings)
	}
	return postings
}

// candidates returns, in order, sequences in (after, through] among which are all whose messages pass
// the condition. It ends at the first segment that has any, or else at upTo, which the column covers.
func (c *column) candidates(cond *selector.Condition, after, upTo uint64) (found []uint64, through uint64) {
	for _, s := range c.segmentsAfter(after) {
		found = s.appendCandidates(found, unreadableRange, after)
		for _, r := range cond.Ranges {
			found = s.appendCandidates(found, r, after)
		}
		if len(found) > 0 || s.through >= upTo {
			return firstOf(found, min(s.through, upTo))
		}
	}
	return nil, upTo
}

// segmentsAfter returns the segments that reach beyond a sequence, with those of the recent batches.
func (c *column) segmentsAfter(sequence uint64) []*Segment {
	segments := slices.Clip(c.segments[c.firstSegmentAfter(sequence):])
	for _, b := range c.recent {
		for _, s := range b.segments {
			if s.through > sequence {
				segments = append(segments, s)
			}
		}
	}
	return segments
}

// firstOf sorts about one read's worth of the candidates up to upTo, and returns where those end.
func firstOf(found []uint64, upTo uint64) (first []uint64, through uint64) {
	through = upTo
	if reads := uint64(len(found) / maxCandidates); reads > 1 {
		least := slices.Min(found)
		through = min(least+(slices.Max(found)-least)/reads, upTo)
	}
	found = slices.DeleteFunc(found, func(sequence uint64) bool { return sequence > through })
	slices.Sort(found)
	return slices.Compact(found), through
}
