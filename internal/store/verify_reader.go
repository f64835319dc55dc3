package store

import (
	"context"
	"errors"
	"math"
)

// endOfSequences is beyond any real one, and leaves room to add to it.
const endOfSequences = math.MaxInt64

// A salvageReader reads one queue around its damage. An iterator cannot step over
// a damaged block of a table, so the reader finds the block's edges by trying.
type salvageReader struct {
	*inspection
	ctx   context.Context
	keep  func(Item) error
	queue QueueID

	priority uint8
	after    uint64 // all up to here is dealt with
	err      error  // ends the work

	certain, doubtful int64 // read, from a sound store or from an older state of it
	skipped           int64
}

func (r *salvageReader) readPriority(priority uint8) error {
	r.priority = priority
	r.after = 0
	r.store.onSkip = func(ref Ref) {
		r.skipped++
		r.after = ref.Sequence - 1
		r.readOlder(ref.Sequence)
	}
	defer func() { r.store.onSkip = nil }()
	for width := uint64(endOfSequences); r.after < endOfSequences && r.err == nil; {
		upTo := min(r.after+width, endOfSequences)
		complete := r.scan(r.store, r.after, upTo, r.lostRecords)
		switch {
		case complete:
			r.after = upTo
		case width > 1:
			width /= 2
		default:
			r.readOlder(r.endOfDamage())
			width = endOfSequences
		}
	}
	return r.err
}

// scan reports whether it got to the end of the range.
func (r *salvageReader) scan(s *Store, after, upTo uint64, doubtful bool) bool {
	return r.reachedEnd(s.Scan(r.between(after, upTo), func(item Item) bool {
		r.after = item.Ref.Sequence
		if doubtful {
			r.doubtful++
			item.Ref.Redeliveries = max(item.Ref.Redeliveries, 1)
		} else {
			r.certain++
		}
		r.err = r.ctx.Err()
		if r.err == nil && r.keep != nil {
			r.err = r.keep(item)
		}
		return r.err == nil
	}))
}

func (r *salvageReader) between(after, upTo uint64) Range {
	return Range{Queue: r.queue, Priorities: 1 << r.priority, After: after, UpTo: upTo}
}

func (r *salvageReader) reachedEnd(err error) bool {
	if isSystemError(err) {
		r.err = err
	}
	_, skipped := errors.AsType[*SkippedError](err)
	return err == nil || skipped
}

// readOlder takes what the damage hides, up to a sequence, from the tables that are sound.
func (r *salvageReader) readOlder(upTo uint64) {
	if r.older != nil {
		r.scan(r.older, r.after, upTo, true)
	}
	r.after = upTo
}

// endOfDamage returns the last of the unreadable sequences that follow r.after.
// Its steps grow slowly, so as not to leap over what lies between two damaged blocks.
func (r *salvageReader) endOfDamage() uint64 {
	onSkip := r.store.onSkip
	r.store.onSkip = nil
	defer func() { r.store.onSkip = onSkip }()
	readable := func(sequence uint64) bool {
		return r.reachedEnd(r.store.Scan(r.between(sequence-1, sequence), func(Item) bool { return false }))
	}
	bad, next := r.after+1, r.after+2
	for next <= endOfSequences && r.err == nil && !readable(next) {
		bad, next = next, next+1+(next-r.after)/16
	}
	if next > endOfSequences {
		return endOfSequences
	}
	for bad+1 < next {
		if middle := bad + (next-bad)/2; readable(middle) {
			next = middle
		} else {
			bad = middle
		}
	}
	return bad
}
