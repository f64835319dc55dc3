package broker

import (
	"cmp"
	"math"
	"slices"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/selector"
)

const (
	scanCount = 256     // messages in one read
	scanBytes = 1 << 20 // ends a read from disk early
	// indexDepth is the depth from which equality selectors earn an index.
	indexDepth = 1000
)

// A scan reads one lane, in memory and on disk, without holding its queue. What
// it read may be consumed at any moment, so it is checked with currentLocked.
type scan struct {
	q    *queue
	lane *lane

	// queue.mu guards these: the entries in (after, upTo] that were removed,
	// and that a read already under way may still have seen on disk.
	after, upTo uint64
	gone        map[uint64]struct{}
}

func (q *queue) beginScanLocked(l *lane) *scan {
	s := &scan{q: q, lane: l}
	if q.pager.scans == nil {
		q.pager.scans = map[*scan]struct{}{}
	}
	q.pager.scans[s] = struct{}{}
	return s
}

func (s *scan) endLocked() { delete(s.q.pager.scans, s) }

func (s *scan) end() {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	s.endLocked()
}

// cursorLocked returns a cursor over the lane's messages in (after, upTo].
func (s *scan) cursorLocked(sel *selector.Selector, after, upTo uint64) browser.Cursor {
	l := s.lane
	c := browser.Cursor{Source: s, After: max(after, l.floor()), UpTo: upTo, Selector: sel}
	if sel == nil {
		return c
	}
	c.OnError = func(err error) { s.q.b.selectorFailed(sel, err) }
	if _, _, ok := sel.Equality(); ok && l.depth() >= indexDepth {
		if l.index == nil {
			l.index = new(browser.Index)
		}
		l.index.Trim(l.floor(), l.depth())
		c.Index = l.index
	}
	return c
}

// Read implements browser.Source. Each item's handle is its entry.
func (s *scan) Read(after, upTo uint64) ([]browser.Item, uint64, error) {
	q, l := s.q, s.lane
	q.mu.Lock()
	s.after, s.upTo, s.gone = after, upTo, nil
	if after < l.horizon || l.colds() == 0 {
		defer q.mu.Unlock()
		if l.colds() > 0 {
			upTo = min(upTo, l.horizon)
		}
		items, through := s.inMemoryLocked(after, upTo)
		s.upTo = through
		return items, through, nil
	}
	ranges := [homes]store.Range{inSpill: l.coldRange(q.id, inSpill, after, upTo), inStore: l.coldRange(q.id, inStore, after, upTo)}
	// What is in memory now may be consumed or evicted while the disk is read.
	items, through := s.inMemoryLocked(after, upTo)
	q.mu.Unlock()

	for _, in := range []home{inSpill, inStore} {
		var err error
		ranges[in].UpTo = through
		if items, through, err = s.onDisk(items, in, ranges[in]); err != nil {
			return nil, 0, err
		}
	}
	slices.SortStableFunc(items, func(a, b browser.Item) int { return cmp.Compare(a.Sequence, b.Sequence) })
	items = slices.CompactFunc(items, func(a, b browser.Item) bool { return a.Sequence == b.Sequence })
	return slices.DeleteFunc(items, func(it browser.Item) bool { return it.Sequence > through }), through, nil
}

func (s *scan) inMemoryLocked(after, upTo uint64) (items []browser.Item, through uint64) {
	for _, each := range s.lane.slots[s.lane.search(after+1):] {
		if each.seq > upTo {
			break
		}
		if len(items) == scanCount {
			return items, each.seq - 1
		}
		if e := each.entry; e != nil {
			items = append(items, browser.Item{Sequence: e.seq, Message: e.msg, Handle: e})
		}
	}
	return items, upTo
}

// onDisk appends a batch from one store, and returns how far it got.
func (s *scan) onDisk(items []browser.Item, in home, r store.Range) ([]browser.Item, uint64, error) {
	if r.Priorities == 0 {
		return items, r.UpTo, nil
	}
	from, err := s.q.b.readable(in)
	if err != nil {
		return nil, 0, err
	}
	count, bytes, through := 0, 0, r.UpTo
	err = from.Scan(r, func(it store.Item) bool {
		e := s.q.load(it, in)
		items = append(items, browser.Item{Sequence: e.seq, Message: e.msg, Handle: e})
		if count, bytes = count+1, bytes+e.msg.Size(); count == scanCount || bytes >= scanBytes {
			through = e.seq
			return false
		}
		return true
	})
	return items, through, s.q.pastDamage(err)
}

// readable returns the store for a home, once it shows every cold message. The
// broker waits for stored messages to be written, but not for spilled ones.
func (b *Broker) readable(in home) (*store.Store, error) {
	if in == inStore {
		return b.storage.Store, nil
	}
	return b.storage.Spill, await(b.storage.Spill, &store.Batch{})
}

// currentLocked returns the entry that now stands for one that was read, which
// may be cold, ready or held, or nil if the message is gone.
func (s *scan) currentLocked(read *entry) *entry {
	l := s.q.laneOf(read)
	if e := l.find(read.seq); e != nil {
		return e
	}
	_, dying := s.q.pager.dying[read.seq]
	_, dead := s.gone[read.seq]
	if read.state != cold || read.seq <= l.horizon || read.seq > l.newest || dying || dead || s.q.damaged.has(read.seq) {
		return nil
	}
	return read
}

// buryLocked hides removed entries beyond the horizon from scans until the
// store has forgotten them, which the returned Reply is to hear.
func (q *queue) buryLocked(outliers []uint64) Reply {
	if len(outliers) == 0 {
		return nil
	}
	if q.pager.dying == nil {
		q.pager.dying = map[uint64]struct{}{}
	}
	for _, seq := range outliers {
		q.pager.dying[seq] = struct{}{}
	}
	return func(_ *Turn, err error) {
		if err != nil {
			return
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, seq := range outliers {
			delete(q.pager.dying, seq)
			for s := range q.pager.scans {
				s.noteGoneLocked(seq)
			}
		}
	}
}

func (s *scan) noteGoneLocked(seq uint64) {
	if seq <= s.after || seq > s.upTo {
		return
	}
	if s.gone == nil {
		s.gone = map[uint64]struct{}{}
	}
	s.gone[seq] = struct{}{}
}

// walk calls visit, under the queue's lock, with each message that sel matches,
// in delivery order. After each batch it calls pause without the lock, and goes
// on if that returns nil.
func (q *queue) walk(sel *selector.Selector, visit func(*entry), pause func() error) error {
	for i := range q.lanes {
		if err := q.walkLane(&q.lanes[i], sel, 0, math.MaxUint64, visit, pause); err != nil {
			return err
		}
	}
	return nil
}

// walkLane is walk for one lane's messages in (after, upTo].
func (q *queue) walkLane(l *lane, sel *selector.Selector, after, upTo uint64, visit func(*entry), pause func() error) error {
	q.mu.Lock()
	s := q.beginScanLocked(l)
	cursor := s.cursorLocked(sel, after, min(upTo, l.newest))
	q.mu.Unlock()
	defer s.end()
	for !cursor.Done() {
		items, err := cursor.Next()
		if err != nil {
			return err
		}
		q.mu.Lock()
		for _, it := range items {
			if e := s.currentLocked(it.Handle.(*entry)); e != nil {
				visit(e)
			}
		}
		q.mu.Unlock()
		if err := pause(); err != nil {
			return err
		}
	}
	return nil
}
