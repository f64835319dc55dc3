package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/openwire"
)

var (
	errBodyMissing = errors.New("its body is missing")
	errNotAdmitted = errors.New("the filter has ended the read")
)

const largeValueBytes = 1 << 20

// A view reads one queue as it was at one instant, so a ref that it finds still
// has its body, whatever has been removed since.
type view struct {
	store     *Store
	queue     QueueID
	keyPrefix keyPrefix
	filter    Filter
	skimmed   *openwire.Message // if not nil, each message is skimmed into it
	refsOnly  bool

	iterators []*pebble.Iterator
	bodies    *pebble.Iterator
	key       []byte
	damage    *SkippedError
}

func (v *view) iterator(from, to []byte) (it *pebble.Iterator, err error) {
	bounds := &pebble.IterOptions{LowerBound: from, UpperBound: to}
	if len(v.iterators) == 0 {
		it, err = v.store.db.Pebble().NewIter(bounds)
	} else {
		it, err = v.iterators[0].Clone(pebble.CloneOptions{IterOptions: bounds})
	}
	if err == nil {
		v.iterators = append(v.iterators, it)
	}
	return it, err
}

// value returns the value that an iterator is on. If that fails it replaces the
// iterator with one yet to be positioned, since Pebble would take the next seek
// for one past the end.
func (v *view) value(it **pebble.Iterator) ([]byte, error) {
	failed := *it
	value, err := failed.ValueAndErr()
	if err == nil {
		return value, nil
	}
	fresh, cloneErr := failed.Clone(pebble.CloneOptions{})
	if cloneErr != nil {
		return nil, cloneErr
	}
	*it, v.iterators[slices.Index(v.iterators, failed)] = fresh, fresh
	_ = failed.Close() // repeats err
	return nil, err
}

func (v *view) close() {
	for _, it := range v.iterators {
		_ = it.Close() // repeats an error that was already handled
	}
}

// refKey returns a key that is valid until the view's next call.
func (v *view) refKey(priority uint8, sequence uint64, suffix byte) []byte {
	v.key = refKey(v.key[:0], v.keyPrefix, priority, sequence, suffix)
	return v.key
}

// read returns the message that a cursor is on, or notes that it is damaged.
func (v *view) read(c *cursor) (item Item, ok bool, err error) {
	item.Ref = Ref{Queue: v.queue, Priority: c.priority, Sequence: c.sequence}
	encoded, header, err := v.fetch(c, &item.Ref)
	if err == nil {
		item.Message, err = v.decode(encoded, header)
		if err == nil {
			return item, true, nil
		}
	} else if !engine.IsDamage(err) && !errors.Is(err, errMalformed) && !errors.Is(err, errBodyMissing) {
		return Item{}, false, err
	}
	if v.damage == nil {
		v.damage = &SkippedError{
			DamageError: &engine.DamageError{File: v.store.db.Path(), Cause: err},
			Scratch:     v.store.role == roleScratch,
		}
		if found, ok := errors.AsType[*engine.DamageError](v.store.db.Explain(err)); ok {
			v.damage.File, v.damage.Cause = found.File, found.Cause
			v.store.logDamage(found) // Pebble reports none in a blob file
		}
	}
	if v.store.onSkip != nil {
		v.store.onSkip(item.Ref)
	}
	v.damage.Skipped = append(v.damage.Skipped, item.Ref)
	return Item{}, false, nil
}

// decode takes only the Content from a message whose ref has a header.
func (v *view) decode(encoded, header []byte) (*openwire.Message, error) {
	if v.refsOnly {
		return nil, nil
	}
	if v.skimmed != nil {
		return v.skimmed, openwire.SkimMessage(v.skimmed, encoded)
	}
	m, err := openwire.DecodeMessage(encoded)
	if err != nil || len(header) == 0 {
		return m, err
	}
	moved, err := openwire.DecodeMessage(header)
	if err != nil {
		return nil, err
	}
	moved.Content = m.Content
	return moved, nil
}

func (v *view) skips(priority uint8, sequence uint64) bool {
	return v.filter != nil && v.filter.Skips(priority, sequence)
}

// fetch completes a ref, and returns its encoded message and its own header, if
// it has one. They are valid until the view's next call.
func (v *view) fetch(c *cursor, r *Ref) (message, header []byte, err error) {
	// A large value is a message in its ref, and reading it is the work to ask about.
	size := valueLen(c.it)
	large := size >= largeValueBytes
	if large && !v.admit(c, size) {
		return nil, nil, errNotAdmitted
	}
	value, err := v.value(&c.it)
	if err != nil {
		return nil, nil, err
	}
	d := decoder{rest: value}
	d.refDetails(r)
	if c.redelivered {
		r.Redeliveries, r.Trail = c.redeliveries, cmp.Or(c.trail, r.Trail)
	}
	if d.err != nil {
		return nil, nil, d.err
	}
	inRef := r.Body == 0 || v.refsOnly || v.skimmed != nil && len(d.rest) > 0 // a header has all that a skim reads
	if !inRef {
		if err := v.seekBody(r.Body); err != nil {
			return nil, nil, err
		}
		size += valueLen(v.bodies)
	}
	if !large && !v.admit(c, size) {
		return nil, nil, errNotAdmitted
	}
	if inRef {
		return d.rest, nil, nil
	}
	message, err = v.value(&v.bodies)
	return message, d.rest, err
}

func (v *view) admit(c *cursor, size int) bool {
	return v.filter == nil || v.filter.Admit(c.sequence, size)
}

func (v *view) seekBody(id BodyID) (err error) {
	if v.bodies == nil {
		v.bodies, err = v.iterator([]byte{prefixBody}, []byte{prefixBody + 1})
		if err != nil {
			return err
		}
	}
	v.key = numberKey(v.key[:0], prefixBody, id)
	if v.bodies.SeekGE(v.key) && bytes.Equal(v.bodies.Key(), v.key) {
		return nil
	}
	return cmp.Or(v.bodies.Error(), errBodyMissing)
}

// result is what a read returns that ended with err, which may be nil.
func (v *view) result(err error) error {
	if err == nil && v.damage == nil {
		return nil
	}
	if failure := v.store.db.Err(); failure != nil {
		return failure // the files that it could not read were never written
	}
	name := v.store.catalog.describe(v.queue)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, v.store.db.Explain(err))
	}
	skipped := v.damage.Skipped
	v.damage.Cost = fmt.Sprintf("%s of %s, from sequence %d to %d",
		countOf(int64(len(skipped)), "message"), name, skipped[0].Sequence, skipped[len(skipped)-1].Sequence)
	return v.damage
}
