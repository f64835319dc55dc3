package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// scanCount is the most messages in one read.
const scanCount = 256

// A scan reads one list, in memory and on disk, without keeping its queue locked. What
// it read may be consumed at any moment, so it is checked with currentLocked.
type scan struct {
	q    *queue
	list *priorityList
	// onlyOnDisk says that the caller has no use for the bodies of in-flight messages.
	onlyOnDisk bool
	single     bool     // a read takes one message from each store
	read       diskRead // the latest, whose memory counts until the next

	// queue.mu guards these: what has become of the entries in (after, upTo]
	// since a read may have seen them on disk.
	after, upTo uint64
	gone        map[uint64]struct{}
	recounts    map[uint64]int32
}

func (q *queue) beginScanLocked(l *priorityList) *scan {
	s := &scan{q: q, list: l}
	if q.pager.scans == nil {
		q.pager.scans = map[*scan]struct{}{}
	}
	q.pager.scans[s] = struct{}{}
	return s
}

func (s *scan) endLocked() {
	s.read.end()
	delete(s.q.pager.scans, s)
}

// Close implements browser.Scan.
func (s *scan) Close() {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	s.endLocked()
}

// cursorLocked returns a cursor over the list's messages in (after, upTo].
func (s *scan) cursorLocked(sel *selector.Selector, after, upTo uint64) browser.Cursor {
	l := s.list
	c := browser.Cursor{Source: s, After: max(after, l.floor()), UpTo: upTo, Selector: sel}
	if sel == nil {
		return c
	}
	if len(s.q.b.routes().keepDestination) > 0 {
		c.Source = shownScan{s}
	}
	c.OnError = func(err error) { s.q.b.selectorFailed(sel, err) }
	if len(sel.Conditions()) > 0 && l.depth() >= indexDepth {
		c.Index = s.q.indexLocked()
	}
	return c
}

// A shownScan gives a selector the messages as consumers see them.
type shownScan struct{ *scan }

// Read implements browser.Source.
func (s shownScan) Read(after, upTo uint64, only []uint64) ([]browser.Item, uint64, error) {
	items, through, err := s.scan.Read(after, upTo, only)
	for i := range items {
		items[i].Message = s.q.b.routes().consumerView(items[i].Message)
	}
	return items, through, err
}

// Read implements browser.Source. Each item's handle is its entry.
func (s *scan) Read(after, upTo uint64, only []uint64) ([]browser.Item, uint64, error) {
	q, l := s.q, s.list
	s.read.end()
	q.mu.Lock()
	s.after = after
	s.gone, s.recounts = nil, nil
	s.read = diskRead{q: q, single: s.single, includesOnDisk: after >= l.loadedThrough && l.onDiskTotal() > 0}
	if !s.read.includesOnDisk && l.onDiskTotal() > 0 {
		upTo = min(upTo, l.loadedThrough)
	}
	// What is in memory now may be consumed or evicted while the disk is read.
	items, through, masks := s.readMemoryLocked(after, upTo, only)
	s.upTo = through
	if s.read.includesOnDisk {
		masks[inSpill] |= l.onDiskMask[inSpill]
		masks[inStore] |= l.onDiskMask[inStore]
	}
	unloads := q.pager.unloads
	mustSync := s.read.includesOnDisk && unloads != q.pager.syncedUnloads
	q.mu.Unlock()
	if masks == [tiers]uint16{} {
		return items, through, nil
	}

	if mustSync {
		if err := q.awaitRemovals(unloads); err != nil {
			return nil, 0, err
		}
	}
	items, through, err := s.readDisk(items, masks, after, through, only)
	q.mu.Lock()
	defer q.mu.Unlock()
	s.upTo = through
	return items, through, err
}

// readMemoryLocked returns a batch of the entries in memory, and how far it got. masks has,
// for each tier, the priorities of the items whose bodies must be read from there.
func (s *scan) readMemoryLocked(after, upTo uint64, only []uint64) (items []browser.Item, through uint64, masks [tiers]uint16) {
	bytes := 0
	for _, each := range s.list.slotsAfter(after, only) {
		if each.seq > upTo {
			break
		}
		if len(items) == scanCount || bytes >= budget.MaxReadBytes {
			return items, each.seq - 1, masks
		}
		e := each.entry
		if e == nil || e.bodyless && e.tier == inMemory { // its body is not kept anywhere
			continue
		}
		item := browser.Item{Sequence: e.seq, Message: e.msg, Handle: e}
		if e.bodyless && !s.onlyOnDisk {
			item.Message = nil
			masks[e.tier] |= 1 << e.priority
		}
		items = append(items, item)
		bytes += e.msg.Size()
	}
	return items, upTo, masks
}

// slotsAfter returns the slots beyond a sequence. If only is not nil, it returns the slots of those sequences instead.
func (l *priorityList) slotsAfter(after uint64, only []uint64) (slots []slot) {
	if only == nil {
		return l.slots[l.search(after+1):]
	}
	for _, seq := range only {
		if e := l.find(seq); e != nil {
			slots = append(slots, slot{seq, e})
		}
	}
	return slots
}

// awaitRemovals waits until the store has applied the removals made before pager.unloads reached unloads.
func (q *queue) awaitRemovals(unloads int) error {
	if q.stored {
		if err := await(q.b.storage.Committer, &store.Batch{}); err != nil {
			return err
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pager.syncedUnloads = max(q.pager.syncedUnloads, unloads)
	return nil
}

// readDisk completes the items in memory from both stores, and returns how far it got.
func (s *scan) readDisk(
	fromMemory []browser.Item, masks [tiers]uint16, after, upTo uint64, only []uint64,
) (items []browser.Item, through uint64, err error) {
	s.read.known = fromMemory
	through = upTo
	for _, in := range []tier{inSpill, inStore} {
		if masks[in] == 0 {
			continue
		}
		from, err := s.q.b.readable(in)
		if err != nil {
			return nil, 0, err
		}
		s.read.begin()
		span := store.Range{Queue: s.q.id, Priorities: masks[in], After: after, UpTo: through, Only: only, Filter: &s.read}
		err = from.Scan(span, func(it store.Item) bool {
			e := s.q.load(it, in)
			if known := s.read.find(e.seq); known != nil {
				known.Message = e.msg
			} else {
				items = append(items, browser.Item{Sequence: e.seq, Message: e.msg, Handle: e})
			}
			return true
		})
		s.read.finish()
		if err := s.q.setAsideDamaged(err); err != nil {
			return nil, 0, err
		}
		if s.read.stoppedAt != 0 {
			through = s.read.stoppedAt - 1
		}
	}
	s.read.known = nil
	if through == after {
		return nil, 0, errNoMemory
	}
	items = append(items, fromMemory...)
	items = slices.DeleteFunc(items, func(it browser.Item) bool { return it.Sequence > through || it.Message == nil })
	slices.SortFunc(items, func(a, b browser.Item) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return items, through, nil
}

// readable returns a tier's store, once a read will find every message that is on disk only.
// Stored messages were written before they became visible, but spilled ones may still be on their way.
func (b *Broker) readable(in tier) (*store.Store, error) {
	if in == inStore {
		return b.storage.Store, nil
	}
	return b.storage.Spill, await(b.storage.Spill, &store.Batch{})
}

// Visit implements browser.Scan.
func (s *scan) Visit(items []browser.Item, visit func(browser.Item)) {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	for _, it := range items {
		if e := s.currentLocked(it); e != nil {
			visit(browser.Item{Sequence: e.seq, Message: e.msg, Handle: e})
		}
	}
}

// currentLocked returns the entry that now stands for an item, which may be on disk,
// ready or in flight, or nil if the message is gone. The entry has its body, and so
// one that is in flight may be a copy.
func (s *scan) currentLocked(it browser.Item) *entry {
	e := s.findLocked(it.Handle.(*entry))
	if e == nil {
		return nil
	}
	count, recounted := s.recounts[e.seq]
	recounted = recounted && e.state == onDisk
	if !e.bodyless && !recounted {
		return e
	}
	c := &entry{
		q: e.q, dest: e.dest, seq: e.seq, body: e.body, deadline: e.deadline, diskBytes: e.diskBytes, priority: e.priority,
		msg: e.messageWithBody(it.Message), state: e.state, tier: e.tier, trail: e.trail,
	}
	if recounted {
		c.msg.RedeliveryCounter = count
	}
	return c
}

// findLocked is currentLocked without regard for the body.
func (s *scan) findLocked(read *entry) *entry {
	l := s.q.listOf(read)
	if e := l.find(read.seq); e != nil {
		return e
	}
	_, deleting := s.q.pager.deleting[read.seq]
	_, deleted := s.gone[read.seq]
	inDiskRange := read.seq > l.loadedThrough && read.seq <= l.newest
	if read.state != onDisk || !inDiskRange || deleting || deleted || s.q.damaged.has(read.seq) {
		return nil
	}
	return read
}

// hideUntilDeletedLocked hides removed entries beyond loadedThrough from scans until the
// store has deleted them. The caller passes the returned Reply to the write that does so.
func (q *queue) hideUntilDeletedLocked(toHide []uint64) Reply {
	if len(toHide) == 0 {
		return nil
	}
	if q.pager.deleting == nil {
		q.pager.deleting = map[uint64]struct{}{}
	}
	for _, seq := range toHide {
		q.pager.deleting[seq] = struct{}{}
	}
	return func(_ *Deferred, err error) {
		if err != nil {
			return
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, seq := range toHide {
			delete(q.pager.deleting, seq)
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

func (s *scan) noteRecountLocked(e *entry) {
	if e.seq <= s.after || e.seq > s.upTo {
		return
	}
	if s.recounts == nil {
		s.recounts = map[uint64]int32{}
	}
	s.recounts[e.seq] = e.msg.RedeliveryCounter
}

// errNoMemory says that a read must be tried again later, as its next message is large.
var errNoMemory = errors.New("there is no memory to read the next message")

// A diskRead is the store.Filter of one read. It skips what is in memory,
// and ends the read at a batch, or where the memory budget says.
type diskRead struct {
	q              *queue
	known          []browser.Item // in memory; those without a Message are to be read all the same
	includesOnDisk bool           // the read also wants the messages that are not in known
	single         bool           // a batch is one message

	decoding  *budget.Lease // if the batch is one large message
	borrowed  int64
	count     int
	bytes     int64
	limit     int64
	stoppedAt uint64 // the first sequence that was not admitted; zero if there was none
}

// begin starts a batch from one store.
func (r *diskRead) begin() {
	r.count, r.bytes = 0, 0
	r.limit = r.q.b.budget.Memory.ReadBytes()
	r.stoppedAt = 0
}

// finish follows a batch, once the store has let go of what it read.
func (r *diskRead) finish() {
	r.decoding.Release()
	r.decoding = nil
}

// end gives back the memory of what was read.
func (r *diskRead) end() {
	if r.borrowed > 0 {
		r.q.b.budget.Memory.Return(r.borrowed)
		r.borrowed = 0
	}
}

func (r *diskRead) find(seq uint64) *browser.Item {
	i, found := slices.BinarySearchFunc(r.known, seq, func(it browser.Item, seq uint64) int { return cmp.Compare(it.Sequence, seq) })
	if !found {
		return nil
	}
	return &r.known[i]
}

// Skips implements store.Filter.
func (r *diskRead) Skips(_ uint8, seq uint64) bool {
	if known := r.find(seq); known != nil {
		return known.Message != nil
	}
	return !r.includesOnDisk
}

// Admit implements store.Filter.
func (r *diskRead) Admit(seq uint64, size int) bool {
	cost := int64(size + new(openwire.Message).Size())
	admitted := r.count == 0 || !r.single && r.count < scanCount && r.bytes+cost <= r.limit
	switch memory := &r.q.b.budget.Memory; {
	case !admitted:
	case r.count == 0 && r.borrowed > 0: // or the other store's batch could keep this one out for ever
		memory.Borrow(cost)
	default:
		admitted = memory.TryBorrow(cost)
	}
	if r.count == 0 {
		r.q.b.noteRead(admitted)
	}
	if !admitted {
		r.stoppedAt = seq
		return false
	}
	if cost > budget.MaxReadBytes {
		r.decoding, _ = r.q.b.budget.Memory.Decoding.Acquire(r.q.b.ctx, cost, nil) // fails only as the broker stops
	}
	r.count++
	r.bytes += cost
	r.borrowed += cost
	return true
}
