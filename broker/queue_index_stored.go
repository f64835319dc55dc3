package broker

import (
	"errors"
	"math"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// segmentsPerWrite bounds one write of a stored index to a few MiB.
const segmentsPerWrite = 8

// storedIndexes keeps the index of the properties that a queue's policy names built, and in the store.
// That is done on a goroutine that lives only while it is behind, so a send does none of it.
//
// Each property has a store queue of its own, whose messages are the index's segments, under the last sequence
// that each covers. So they are synced, replicated, budgeted and backed up as any message is. They cannot
// be out of date: a segment is written after the messages that it covers, and its sequence is never used again.
//
// The queue's mu guards it.
type storedIndexes struct {
	byProperty map[string]*storedIndex
	running    bool // a goroutine is in updateStoredIndexes
	due        bool // which is to start over
}

// A storedIndex has the first so many of one property's segments, and no others.
type storedIndex struct {
	id   store.QueueID
	refs map[*browser.Segment]store.Ref // nil until they have been read after a start
}

// recoverIndex hands a stored index to its queue, or deletes it if that is gone.
func (b *Broker) recoverIndex(r store.Queue) {
	d, ok := b.destinations.Load(r.Destination)
	if !ok || d.queue == nil {
		b.dropStored(r.ID)
		return
	}
	d.queue.mu.Lock()
	defer d.queue.mu.Unlock()
	d.queue.storedIndexes.add(r.Selector, &storedIndex{id: r.ID})
}

func (s *storedIndexes) add(property string, x *storedIndex) {
	if s.byProperty == nil {
		s.byProperty = map[string]*storedIndex{}
	}
	s.byProperty[property] = x
}

func (b *Broker) dropStored(id store.QueueID) {
	var batch store.Batch
	batch.DropQueue(id)
	b.write(&batch, nil)
}

// dropStoredIndexesLocked deletes the stored indexes of all but some properties.
func (q *queue) dropStoredIndexesLocked(except []string) {
	for property := range q.storedIndexes.byProperty {
		if !slices.Contains(except, property) {
			q.dropStoredIndexLocked(property)
		}
	}
}

func (q *queue) dropStoredIndexLocked(property string) {
	if x := q.storedIndexes.byProperty[property]; x != nil {
		q.b.dropStored(x.id)
		delete(q.storedIndexes.byProperty, property)
	}
}

// renewStoredIndexesLocked is called at a start, for a new policy, and after each segment's worth of sends.
func (q *queue) renewStoredIndexesLocked() {
	s, properties := &q.storedIndexes, q.policy().IndexedProperties
	q.dropStoredIndexesLocked(properties)
	isShallow := q.depthLocked() < browser.SegmentSize && len(s.byProperty) == 0 // a search indexes it in no time
	if len(properties) == 0 || isShallow {
		return
	}
	s.due = true
	if !s.running {
		s.running = true
		q.b.spawn(q.updateStoredIndexes)
	}
}

func (q *queue) updateStoredIndexes(*Deferred) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := &q.storedIndexes
	for s.due && q.depthLocked() > 0 {
		s.due = false
		index, properties, upTo := q.indexLocked(), q.policy().IndexedProperties, q.tail
		q.mu.Unlock()
		for _, property := range properties {
			if err := q.updateStoredIndex(index, property, upTo); err != nil && !q.b.stopping() {
				q.b.indexLog.Warn(q.b.log, "a property's index is incomplete, so a search by it reads the rest of the queue",
					logrus.Fields{"destination": q.name, "property": property, "error": err})
			}
		}
		q.mu.Lock()
	}
	s.running = false
	if q.depthLocked() == 0 {
		q.dropIndexLocked()
	}
}

func (q *queue) updateStoredIndex(index *browser.Index, property string, upTo uint64) error {
	if err := q.loadIndex(index, property); err != nil {
		return err
	}
	for !q.b.stopping() {
		q.b.indexing <- struct{}{}
		segments, isBuilt, err := index.Extend(property, upTo)
		<-q.b.indexing
		if err != nil && !errors.Is(err, browser.ErrNoRoom) {
			return err
		}
		isStored := q.storeSegments(index, property, segments)
		if isStored && (isBuilt || err != nil) {
			return q.unlessReplaced(index, err)
		}
		if !isStored {
			_ = await(q.b.storage.Committer, &store.Batch{}) // a failed write stops the broker
		}
	}
	return nil
}

// unlessReplaced returns err, unless the index was closed since its queue became empty.
func (q *queue) unlessReplaced(index *browser.Index, err error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.index != index {
		return nil
	}
	return err
}

// loadIndex gives index what an earlier broker stored of a property. What is damaged is deleted, and built again.
func (q *queue) loadIndex(index *browser.Index, property string) error {
	q.mu.Lock()
	x := q.storedIndexes.byProperty[property]
	isLoaded := x == nil || x.refs != nil
	q.mu.Unlock()
	if isLoaded {
		return nil
	}
	// Queues take turns, or each would count on the same room in the budget.
	q.b.indexing <- struct{}{}
	defer func() { <-q.b.indexing }()
	segments, refs, err := readSegments(q.b.storage.Store, x.id, q.b.budget.Memory.TablesFit)
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.storedIndexes.byProperty[property] != x:
	case err == nil:
		x.refs = refs
		index.Restore(property, segments)
	case q.b.stopping():
		return err
	default:
		q.b.log.WithFields(logrus.Fields{"destination": q.name, "property": property, "error": err}).Warn("building a stored index again")
		q.dropStoredIndexLocked(property)
	}
	return nil
}

// readSegments reads a stored index, or as much of its start as fits in memory.
func readSegments(
	from *store.Store, id store.QueueID, fits func(bytes int64) bool,
) (segments []*browser.Segment, refs map[*browser.Segment]store.Ref, err error) {
	refs = map[*browser.Segment]store.Ref{}
	var malformed error
	var bytes int64
	hasRoom := true
	err = from.Scan(store.Range{Queue: id, Priorities: store.AllPriorities, UpTo: math.MaxUint64}, func(it store.Item) bool {
		s := new(browser.Segment)
		refs[s] = it.Ref
		bytes += int64(it.Ref.Size)
		hasRoom = hasRoom && fits(bytes) // room may come back, but a gap would hide the messages in it
		if hasRoom {
			malformed = s.UnmarshalBinary(it.Message.Content)
			segments = append(segments, s)
		}
		return malformed == nil
	})
	return segments, refs, errors.Join(err, malformed)
}

// storeSegments makes one write towards having just these segments stored. It reports false if another
// should follow. It stores nothing on a full disk, nor in a group of which a node could not read it.
func (q *queue) storeSegments(index *browser.Index, property string, segments []*browser.Segment) (done bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	mayStore := q.stored && q.b.storage.Committer.Writable() >= store.FormatMoves
	if q.index != index || !mayStore || !slices.Contains(q.policy().IndexedProperties, property) {
		return true
	}
	x := q.storedIndexes.byProperty[property]
	kept := x.countLeading(segments)
	if kept == 0 {
		q.dropStoredIndexLocked(property)
		x = &storedIndex{id: store.QueueID(q.b.next())}
	}
	var batch store.Batch
	x.removeAllBut(&batch, segments[:kept])
	done = len(segments)-kept <= segmentsPerWrite
	for _, s := range segments[kept:min(kept+segmentsPerWrite, len(segments))] {
		content, _ := s.MarshalBinary() // never fails
		if !q.b.budget.Store.Fits(int64(batch.Len() + len(content))) {
			done = true
			break
		}
		if len(x.refs) == 0 {
			batch.PutQueue(store.Queue{ID: x.id, Kind: store.KindIndex, Destination: q.name, Selector: property})
			q.storedIndexes.add(property, x)
		}
		m := &openwire.Message{Kind: openwire.BytesMessage, Content: content}
		x.refs[s] = store.Ref{Queue: x.id, Sequence: s.Through(), Size: diskSize(m)}
		batch.Add(m, x.refs[s])
	}
	if !batch.Empty() {
		q.b.writeNew(&batch)
	}
	return done
}

// countLeading returns how many of the first segments are stored. x may be nil.
func (x *storedIndex) countLeading(segments []*browser.Segment) (n int) {
	for x != nil && n < len(segments) && x.refs[segments[n]] != (store.Ref{}) {
		n++
	}
	return n
}

func (x *storedIndex) removeAllBut(batch *store.Batch, segments []*browser.Segment) {
	kept := make(map[*browser.Segment]store.Ref, len(segments))
	for _, s := range segments {
		kept[s] = x.refs[s]
		delete(x.refs, s)
	}
	for _, r := range x.refs {
		batch.Remove(r)
	}
	x.refs = kept
}
