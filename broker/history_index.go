package broker

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A history's index is made in the background, from the stored messages, so an acknowledgement pays nothing for it.
// Part p of a history.Segment is the content of a message of priority p+1 in the history's queue,
// with the last number that it covers as its sequence. A search reads in full what no segment covers.
const (
	firstPartPriority = store.PastPriority + 1
	allParts          = (1<<history.Parts - 1) << firstPartPriority

	// The last segment is written again once it lacks manyUnindexed messages, or fewUnindexed after unindexedFor.
	// Fewer than that wait longer in proportion.
	manyUnindexed = 256
	fewUnindexed  = 16
	unindexedFor  = time.Minute
	// segmentsPerRead bounds a search's list of candidates.
	segmentsPerRead = 64
)

// lastIndexed returns the last number that a history's segments cover.
func (b *Broker) lastIndexed(id store.QueueID) (last uint64, err error) {
	segments := store.Range{Queue: id, Priorities: allParts, UpTo: math.MaxInt64, RefsOnly: true}
	err = b.storage.Store.Scan(segments, func(it store.Item) bool {
		last = it.Ref.Sequence
		return true
	})
	return last, exceptSkipped(err)
}

// exceptSkipped returns nil for a scan that has only passed over damaged messages.
func exceptSkipped(err error) error {
	if _, skipped := errors.AsType[*store.SkippedError](err); skipped {
		return nil
	}
	return err
}

// index writes the segments that are due, and reports whether more are.
func (u *historyUpkeep) index(h store.QueueState, state *historyState) (more bool, err error) {
	for range batchesPerTurn {
		after := max(state.indexed+1, state.first) - 1
		end := history.SegmentStart(after+1) + history.SegmentSize
		through := min(h.DeliveryMark, end)
		missing := int64(through) - int64(after)
		overdue := min(missing, fewUnindexed)*int64(time.Since(state.indexedAt)/unindexedFor) >= fewUnindexed
		due := through == end || missing >= manyUnindexed || overdue
		if !due || !u.b.storage.Store.HasRoom(0) {
			return false, nil
		}
		if err := u.writeSegment(h.ID, state.indexed, through); err != nil {
			return false, err
		}
		state.indexed, state.indexedAt = through, time.Now()
	}
	return true, nil
}

// writeSegment writes the segment that ends with through. It extends the last one, if that is its
// beginning. Within a turn only the first does so, since those that follow it begin after a full one.
func (u *historyUpkeep) writeSegment(id store.QueueID, indexed, through uint64) error {
	s := u.b.storage.Store
	var segment history.Segment
	var batch store.Batch
	after := history.SegmentStart(through)
	if indexed > after {
		var begun history.Segment
		parts := 0
		err := s.Scan(store.Range{Queue: id, Priorities: allParts, After: indexed - 1, UpTo: indexed}, func(it store.Item) bool {
			begun[it.Ref.Priority-firstPartPriority] = it.Message.Content
			batch.Remove(it.Ref)
			parts++
			return true
		})
		if err := removeSkipped(&batch, err); err != nil {
			return err
		}
		if parts == history.Parts {
			segment, after = begun, indexed
		}
	}
	for after < through {
		filter := skimFilter{b: u.b, through: through}
		span := store.Range{Queue: id, Priorities: 1 << store.PastPriority, After: after, UpTo: through, Filter: &filter, Skim: true}
		err := s.Scan(span, func(it store.Item) bool {
			segment.Add(it.Ref.Sequence, it.Message)
			return true
		})
		filter.decoding.Release()
		if err := exceptSkipped(err); err != nil {
			return err
		}
		after = filter.through
	}
	for part, postings := range segment {
		ref := store.Ref{Queue: id, Priority: uint8(firstPartPriority + part), Sequence: through}
		batch.Add(&openwire.Message{Kind: openwire.BytesMessage, Content: postings}, ref)
	}
	u.write(&batch)
	return nil
}

// trimIndex adds to batch the removal of the segments whose messages are all gone.
func (u *historyUpkeep) trimIndex(batch *store.Batch, h store.QueueState, state *historyState) error {
	unused := store.Range{Queue: h.ID, Priorities: allParts, UpTo: state.first - 1, RefsOnly: true}
	return removeSkipped(batch, u.b.storage.Store.Scan(unused, func(it store.Item) bool {
		batch.Remove(it.Ref)
		return true
	}))
}

// narrow returns the next read within a span of past messages. Its Only has those that the index
// proposes, or is nil if they must all be read. query may be nil.
func (b *Broker) narrow(span store.Range, query *history.Query) (store.Range, error) {
	if query == nil {
		return span, nil
	}
	start := history.SegmentStart(span.After + 1)
	through, candidates := min(span.UpTo, start+segmentsPerRead*history.SegmentSize), []uint64{}
	for part, hashes := range query {
		if len(hashes) == 0 {
			continue
		}
		covered := span.After
		segments := store.Range{Queue: span.Queue, Priorities: 1 << (firstPartPriority + part), After: covered, UpTo: math.MaxInt64}
		err := b.storage.Store.Scan(segments, func(it store.Item) bool {
			from := history.SegmentStart(it.Ref.Sequence)
			if from > covered {
				return false
			}
			candidates = query.AppendCandidates(candidates, part, from, it.Message.Content)
			covered = it.Ref.Sequence
			return covered < through
		})
		if err := exceptSkipped(err); err != nil {
			return span, err
		}
		through = min(through, covered)
	}
	if through == span.After {
		span.UpTo = min(span.UpTo, start+history.SegmentSize)
		return span, nil
	}
	candidates = slices.DeleteFunc(candidates, func(n uint64) bool { return n <= span.After || n > through })
	slices.Sort(candidates)
	span.UpTo, span.Only = through, slices.Compact(candidates)
	return span, nil
}
