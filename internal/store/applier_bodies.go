package store

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/recent"
)

// recentBodies bounds each generation of the cache of ref counts.
const recentBodies = 1 << 14

// bodies tracks the messages stored apart from their refs. One is either staged
// or has a count of refs, and is deleted at the end of the batch that leaves it
// with neither.
type bodies struct {
	staged       map[BodyID]int32    // with its size
	unreferenced map[BodyID]int32    // left by the current batch with no ref and not staged; with its size
	changed      map[BodyID]refCount // not yet written

	// Two generations of written counts spare a read while consumers keep up.
	written recent.Map[BodyID, refCount]
	reader  refCountReader
}

// A refCount carries its body's size, so that freeing the body need not read it.
type refCount struct {
	refs uint64
	size int32
	past uint32 // how many of the refs are in history
}

// pastBytes is what the body adds to [Store.HistoryBytes].
func (c refCount) pastBytes() int64 {
	if c.refs > 0 && c.refs == uint64(c.past) {
		return int64(c.size)
	}
	return 0
}

func newBodies() bodies {
	return bodies{
		staged:       make(map[BodyID]int32),
		unreferenced: make(map[BodyID]int32),
		changed:      make(map[BodyID]refCount),
	}
}

// emptied clears a map, or replaces one that a large transaction has grown.
func emptied[V any](m map[BodyID]V) map[BodyID]V {
	if len(m) > 1024 {
		return make(map[BodyID]V)
	}
	clear(m)
	return m
}

// findBody returns a body's count of refs, and whether it is stored.
func (a *applier) findBody(id BodyID) (count refCount, stored bool, err error) {
	b := &a.bodies
	if id > a.head.lastBody {
		return count, false, nil
	}
	for _, sizes := range [...]map[BodyID]int32{b.staged, b.unreferenced} {
		if size, ok := sizes[id]; ok {
			return refCount{size: size}, true, nil
		}
	}
	if count, ok := b.changed[id]; ok {
		return count, count.refs > 0, nil
	}
	if count, ok := b.written.Get(id); ok {
		return count, count.refs > 0, nil
	}
	value, err := b.reader.read(a.db, numberKey(a.key, prefixRefCount, id))
	if errors.Is(err, pebble.ErrNotFound) {
		return count, false, nil
	} else if err != nil {
		return count, false, err
	}
	d := decoder{rest: value}
	count.refs = d.uint()
	if len(d.rest) > 0 {
		count.size = int32(d.uint())
	} else { // the first release did not keep it
		a.eachKey(numberKey(nil, prefixBody, id), numberKey(nil, prefixBody, id+1), func(it *pebble.Iterator) {
			count.size = int32(valueLen(it))
		})
	}
	if len(d.rest) > 0 {
		count.past = uint32(d.uint())
	}
	return count, true, d.err
}

// putBody stores a message, as unreferenced, unless it is stored already. It reports whether any
// ref points to it.
func (a *applier) putBody(id BodyID, message []byte) (linked bool, err error) {
	count, stored, err := a.findBody(id)
	if err == nil && !stored {
		a.noteSequence(uint64(id))
		a.head.lastBody = max(a.head.lastBody, id)
		a.set(numberKey(a.key, prefixBody, id), message)
		a.bodies.unreferenced[id] = int32(len(message))
		a.head.bytes += int64(len(message))
	}
	return count.refs > 0, err
}

func (a *applier) addShared(refs []Ref, message []byte) error {
	if _, err := a.putBody(refs[0].Body, message); err != nil {
		return err
	}
	return a.link(refs[0].Body, refs, nil)
}

func (a *applier) stage(id BodyID, message []byte) error {
	linked, err := a.putBody(id, message)
	if _, staged := a.bodies.staged[id]; err != nil || linked || staged {
		return err
	}
	delete(a.bodies.unreferenced, id)
	a.bodies.staged[id] = int32(len(message))
	a.value = appendUints(a.value[:0], uint64(len(message)))
	a.set(numberKey(a.key, prefixStaged, id), a.value)
	return nil
}

func (a *applier) unstage(id BodyID) {
	if size, ok := a.bodies.staged[id]; ok {
		delete(a.bodies.staged, id)
		a.bodies.unreferenced[id] = size
		a.deleteSetOnce(numberKey(a.key, prefixStaged, id))
	}
}

// link gives each ref the header, if any, to use in place of the body's own.
func (a *applier) link(id BodyID, refs []Ref, header []byte) error {
	count, stored, err := a.findBody(id)
	if err != nil {
		return err
	}
	if !stored || id == 0 {
		// Ignoring this would confirm a message that can never be delivered.
		return fmt.Errorf("%w: link to body %d, which is not stored", ErrImpossible, id)
	}
	a.unstage(id)
	a.head.pastBytes -= count.pastBytes()
	for _, r := range refs {
		r.Body = id
		q := a.addRef(r, header)
		if q == nil {
			continue
		}
		count.refs++
		if q.isHistory() {
			count.past++
		}
	}
	a.head.pastBytes += count.pastBytes()
	if count.refs > 0 {
		delete(a.bodies.unreferenced, id)
		a.bodies.changed[id] = count
	}
	return nil
}

// releaseBody takes a removed ref off its body's count. past says that it was in history.
func (a *applier) releaseBody(id BodyID, past bool) error {
	count, _, err := a.findBody(id)
	if err != nil || count.refs == 0 {
		return ignoreDamage(err) // keeping the body for ever beats refusing the ack
	}
	a.head.pastBytes -= count.pastBytes()
	count.refs--
	if past {
		count.past--
	}
	a.head.pastBytes += count.pastBytes()
	a.bodies.changed[id] = count
	if count.refs == 0 {
		a.bodies.unreferenced[id] = count.size
	}
	return nil
}

// ignoreDamage returns nil for damage, which has been reported already.
func ignoreDamage(err error) error {
	if err != nil && pebble.IsCorruptionError(err) {
		return nil
	}
	return err
}

func (a *applier) freeUnreferencedBodies() {
	if len(a.bodies.unreferenced) == 0 {
		return
	}
	for id, size := range a.bodies.unreferenced {
		a.deleteSetOnce(numberKey(a.key, prefixBody, id))
		a.freed += int64(size)
		a.head.bytes -= int64(size)
	}
	a.bodies.unreferenced = emptied(a.bodies.unreferenced)
}

func (a *applier) writeRefCounts() {
	b := &a.bodies
	if len(b.changed) == 0 {
		return
	}
	for id, count := range b.changed {
		key := numberKey(a.key, prefixRefCount, id)
		if count.refs == 0 {
			a.delete(key)
			b.written.Delete(id)
			continue
		}
		a.value = appendUints(a.value[:0], count.refs, uint64(count.size))
		if count.past > 0 {
			a.value = appendUints(a.value, uint64(count.past))
		}
		a.set(key, a.value)
		if b.written.CurrentLen() >= recentBodies {
			b.written.Rotate()
		}
		b.written.Put(id, count)
	}
	b.changed = emptied(b.changed)
}
