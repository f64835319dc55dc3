package store

import (
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/openwire"
)

// AllPriorities selects every priority in a [Range].
const AllPriorities = 1<<priorities - 1

// A Range selects the refs of a queue with After < Sequence <= UpTo.
type Range struct {
	Queue       QueueID
	Priorities  uint16 // bit p selects priority p
	After, UpTo uint64
	Only        []uint64 // if not nil, just these sequences, which are in order
	Filter      Filter   // nil reads all
	// Skim makes each Item valid only during its yield, with what [openwire.SkimMessage] reads of the message.
	Skim bool
	// RefsOnly leaves each Item without its Message.
	RefsOnly bool
}

// A Filter is asked about each message before the work of reading it is done.
type Filter interface {
	// Skips reports whether to pass over a ref.
	Skips(priority uint8, sequence uint64) bool
	// Admit is told about how large a message is. False ends the read before it.
	Admit(sequence uint64, size int) bool
}

// Scan yields the messages in a range by Sequence, until yield returns false. It
// sees every commit that was done when it began, and perhaps some that were not
// yet. A queue that does not exist is empty.
//
// A damaged message is left out and the scan goes on; it then returns a
// [*SkippedError] that lists what it skipped.
func (s *Store) Scan(r Range, yield func(Item) bool) error {
	if err := s.db.Acquire(); err != nil {
		return err
	}
	defer s.db.Release()
	var room [priorities]cursor
	prefix, cursors := s.catalog.plan(r, room[:0])
	if len(cursors) == 0 {
		return nil
	}
	v := view{store: s, queue: r.Queue, keyPrefix: prefix, filter: r.Filter, refsOnly: r.RefsOnly}
	defer v.close()
	if r.Skim {
		v.skimmed = new(openwire.Message)
	}

	var err error
	for i := range cursors {
		c := &cursors[i]
		first := c.from
		if err == nil {
			first, err = c.open(&v, r.UpTo)
		}
		if c.probe {
			s.catalog.endProbe(c.keyRange, position{sequence: first})
		}
	}
	for err == nil {
		c := earliest(cursors)
		if c == nil {
			break
		}
		if next, ok := r.firstFrom(c.sequence); !ok {
			break
		} else if next > c.sequence {
			err = c.stepToRef(c.it.SeekGE(v.refKey(c.priority, next, suffixRedeliveries)))
			continue
		}
		if v.skips(c.priority, c.sequence) {
			err = c.advance(&v, true)
			continue
		}
		item, ok, readErr := v.read(c)
		if errors.Is(readErr, errNotAdmitted) {
			break
		}
		if readErr != nil {
			return v.result(readErr)
		}
		if ok && !yield(item) {
			return v.result(nil)
		}
		err = c.advance(&v, ok)
	}
	return v.result(err)
}

// firstFrom returns the first sequence that is wanted, from one in the range on.
func (r *Range) firstFrom(sequence uint64) (first uint64, ok bool) {
	if r.Only == nil {
		return sequence, true
	}
	i, _ := slices.BinarySearch(r.Only, sequence)
	if i == len(r.Only) {
		return 0, false
	}
	return r.Only[i], true
}

// plan returns a cursor for each key range that may hold something in the range.
func (c *catalog) plan(r Range, cursors []cursor) (keyPrefix, []cursor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.queues[r.Queue]
	if q == nil || r.After >= r.UpTo {
		return 0, nil
	}
	for _, kr := range q.keyRanges {
		selected := r.Priorities&AllPriorities&(1<<kr.id) != 0
		if !selected || kr.low == maxPosition || kr.low.sequence > r.UpTo {
			continue
		}
		probe := r.After < kr.low.sequence && !kr.probing
		if probe {
			kr.beginProbeLocked()
		}
		cursors = append(cursors, cursor{
			keyRange: kr,
			priority: kr.id,
			from:     max(kr.low.sequence, r.After+1),
			probe:    probe,
		})
	}
	return q.keyPrefix, cursors
}

// A cursor walks the refs of one priority.
type cursor struct {
	keyRange *keyRange
	priority uint8
	from     uint64
	probe    bool // it is to raise the low-water mark

	it           *pebble.Iterator
	valid        bool // it is on a ref
	sequence     uint64
	redeliveries int32  // replaces the ref's own count, if redelivered
	trail        string // likewise, unless it is empty
	redelivered  bool
}

// open moves to the first ref, and returns a sequence that no ref is below.
func (c *cursor) open(v *view, upTo uint64) (uint64, error) {
	bounds := refKey(make([]byte, 0, 2*refKeyLen), v.keyPrefix, c.priority, c.from, suffixRedeliveries)
	bounds = refKey(bounds, v.keyPrefix, c.priority, upTo, suffixRef+1)
	var err error
	c.it, err = v.iterator(bounds[:refKeyLen], bounds[refKeyLen:])
	if err == nil {
		err = c.stepToRef(c.it.First())
	}
	switch {
	case err != nil:
		return c.from, err
	case c.valid:
		return c.sequence, nil
	default:
		return min(upTo, math.MaxUint64-1) + 1, nil
	}
}

// advance moves to the next ref. A failed read may have cost the iterator its place.
func (c *cursor) advance(v *view, wasRead bool) error {
	if wasRead {
		return c.stepToRef(c.it.Next())
	}
	return c.stepToRef(c.it.SeekGE(v.refKey(c.priority, c.sequence, suffixRef+1)))
}

// stepToRef steps from a redelivery count, if the iterator is on one, to its ref.
func (c *cursor) stepToRef(ok bool) error {
	c.valid, c.redelivered = false, false
	for ; ok; ok = c.it.Next() {
		key := c.it.Key()
		sequence := refSequence(key)
		if isRefKey(key) {
			c.redelivered = c.redelivered && sequence == c.sequence
			c.valid = true
			c.sequence = sequence
			return nil
		}
		value, err := c.it.ValueAndErr()
		if err != nil {
			return err
		}
		d := decoder{rest: value}
		c.sequence = sequence
		c.redeliveries, c.redelivered = int32(d.int()), true
		c.trail = string(d.rest)
	}
	return c.it.Error()
}

func earliest(cursors []cursor) *cursor {
	var first *cursor
	for i := range cursors {
		if c := &cursors[i]; c.valid && (first == nil || c.sequence < first.sequence) {
			first = c
		}
	}
	return first
}

// A Period selects the refs of a queue with From <= Deadline <= To.
type Period struct {
	Queue    QueueID
	From, To int64
	Filter   Filter // nil reads all
}

// Due yields the messages in a period, by Deadline and then Sequence, until
// yield returns false. It returns the first deadline that it did not reach, or 0
// if there is none. It sees commits and treats damage as Scan does.
func (s *Store) Due(p Period, yield func(Item) bool) (next int64, err error) {
	if err := s.db.Acquire(); err != nil {
		return 0, err
	}
	defer s.db.Release()
	v := view{store: s, queue: p.Queue, filter: p.Filter}
	defer v.close()
	index, err := v.openDeadlines(position{deadline: p.From})
	if index == nil || err != nil {
		return 0, v.result(err)
	}

	var c cursor
	for more := true; index.Valid(); index.Next() {
		at := deadlinePosition(index.Key())
		if at.deadline > p.To || !more {
			return at.deadline, v.result(nil)
		}
		if err := c.find(&v, index, at.sequence); err != nil {
			return 0, v.result(err)
		}
		if !c.valid {
			continue // skipped, or removed under another deadline than it was added with
		}
		item, ok, err := v.read(&c)
		if errors.Is(err, errNotAdmitted) {
			return at.deadline, v.result(nil)
		}
		if err != nil {
			return 0, v.result(err)
		}
		more = !ok || yield(item)
	}
	return 0, v.result(index.Error())
}

// openDeadlines returns an iterator on the queue's first deadline from a
// position on, or nil if the catalog knows of none.
func (v *view) openDeadlines(from position) (*pebble.Iterator, error) {
	catalog := &v.store.catalog
	catalog.mu.Lock()
	var kr *keyRange
	if q := catalog.queues[v.queue]; q != nil {
		v.keyPrefix, kr = q.keyPrefix, q.keyRange(deadlineKeyRange)
	}
	if kr == nil || kr.low == maxPosition {
		catalog.mu.Unlock()
		return nil, nil
	}
	first, probe := from, false
	if !kr.low.before(from) {
		first = kr.low
		probe = !kr.probing
	}
	if probe {
		kr.beginProbeLocked()
	}
	catalog.mu.Unlock()

	index, err := v.iterator(deadlineKey(nil, v.keyPrefix, first), keyRangeStart(nil, v.keyPrefix, deadlineKeyRange+1))
	if err == nil {
		if index.First() {
			first = deadlinePosition(index.Key())
		} else if err = index.Error(); err == nil {
			first = maxPosition
		}
	}
	if probe {
		catalog.endProbe(kr, first)
	}
	return index, err
}

// find moves to the ref that the deadline index is on.
func (c *cursor) find(v *view, index *pebble.Iterator, sequence uint64) error {
	value, err := index.ValueAndErr()
	if err != nil {
		return err
	}
	if len(value) != 1 {
		return errMalformed
	}
	c.priority = value[0]
	c.valid = false
	if v.skips(c.priority, sequence) {
		return nil
	}
	if c.it == nil {
		c.it, err = v.iterator(keyRangeStart(nil, v.keyPrefix, 0), keyRangeStart(nil, v.keyPrefix, deadlineKeyRange))
		if err != nil {
			return err
		}
	}
	if err := c.stepToRef(c.it.SeekGE(v.refKey(c.priority, sequence, suffixRedeliveries))); err != nil {
		return err
	}
	c.valid = c.valid && c.sequence == sequence
	return nil
}
