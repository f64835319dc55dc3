package browser

import (
	"errors"
	"slices"
	"sync"

	"github.com/amqd/amqd/selector"
)

// maxColumns is how many fields are indexed at once, besides those that are kept. The least recently used makes way.
const maxColumns = 4

// ErrNoRoom says that an index has reached the end of its Budget.
var ErrNoRoom = errors.New("there is no memory for more of the index")

// A Budget counts the memory of indexes.
type Budget interface {
	TablesFit(bytes int64) bool
	AddTables(bytes int64)
}

// An Index remembers which messages of one queue have which value. Cursors build it as they pass, so
// sending and consuming pay nothing for it. It only proposes: the Source says whether a message is still there,
// and the selector whether it matches. Where the budget has no room for it, cursors read every message.
//
// It is safe for concurrent use.
type Index struct {
	source Skimmer
	budget Budget
	// extending is a semaphore for the one cursor that skims, or each that arrived meanwhile would do the same work again.
	extending chan struct{}

	mu      sync.Mutex
	columns []*column // the most recently used is first
	kept    []string  // see Keep
	floor   uint64
	closed  bool
}

// NewIndex returns an empty index. Close it to give its memory back.
func NewIndex(source Skimmer, budget Budget) *Index {
	return &Index{source: source, budget: budget, extending: make(chan struct{}, 1)}
}

// Close empties the index for good. Cursors that have it go on without it.
func (x *Index) Close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closed = true
	x.deleteLocked(func(*column) bool { return true })
}

// Bytes returns what the budget counts for the index.
func (x *Index) Bytes() (bytes int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, c := range x.columns {
		bytes += c.bytes
	}
	return bytes
}

// Trim frees what the index holds for consumed messages, given that none is
// left at or below floor and that the queue holds depth of them.
func (x *Index) Trim(floor uint64, depth int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.floor = max(x.floor, floor)
	for i, c := range x.columns {
		x.setLocked(i, c.trimmed(x.floor))
	}
	// One old message can keep floor low for ever, so drop a column that is mostly consumed messages.
	x.deleteLocked(func(c *column) bool { return c.sealed() > 2*(depth+SegmentSize) })
}

func (x *Index) setLocked(i int, c *column) {
	x.budget.AddTables(c.bytes - x.columns[i].bytes)
	x.columns[i] = c
}

func (x *Index) deleteLocked(unwanted func(*column) bool) {
	left := x.columns[:0]
	for _, c := range x.columns {
		if drop := unwanted(c); drop {
			x.budget.AddTables(-c.bytes)
		} else {
			left = append(left, c)
		}
	}
	clear(x.columns[len(left):])
	x.columns = left
}

// A read is what a cursor passes to its Source next. Nothing between the cursor and after can match.
type read struct {
	after, upTo uint64
	only        []uint64
}

// plan returns the next read within (after, upTo] that is worth its while, after a bounded
// amount of work. It is empty if nothing matches as far as its end. x may be nil.
func (x *Index) plan(sel *selector.Selector, after, upTo uint64) (read, error) {
	all := read{after: after, upTo: upTo}
	if x == nil || len(sel.Conditions()) == 0 {
		return all, nil
	}
	cond := x.choose(sel.Conditions())
	c, err := x.reach(cond.Field, after, upTo)
	switch {
	case errors.Is(err, ErrNoRoom):
		return all, nil
	case err != nil:
		return read{}, err
	case after < c.from:
		return read{after: after, upTo: min(upTo, c.from)}, nil
	case after >= c.through: // it is catching up
		return read{after: after, upTo: after}, nil
	}
	only, through := c.candidates(cond, after, min(upTo, c.through))
	if len(only) == 0 {
		return read{after: through, upTo: through}, nil
	}
	return read{only[0] - 1, through, only}, nil
}

// choose prefers a field that is kept, and so is ready.
func (x *Index) choose(conditions []selector.Condition) *selector.Condition {
	x.mu.Lock()
	defer x.mu.Unlock()
	return &conditions[max(slices.IndexFunc(conditions, func(c selector.Condition) bool { return x.keepsLocked(c.Field) }), 0)]
}

// reach returns the field's column. Unless that goes beyond after already, it first extends it towards upTo.
func (x *Index) reach(field selector.Field, after, upTo uint64) (*column, error) {
	c, err := x.use(field, after, upTo)
	if err != nil || c.suffices(after, upTo) {
		return c, err
	}
	x.extending <- struct{}{}
	defer func() { <-x.extending }()
	c, err = x.use(field, after, upTo)
	if err != nil || c.suffices(after, upTo) {
		return c, err
	}
	c, err = c.extended(x.source, upTo)
	if err == nil {
		x.offer(c)
	}
	return c, err
}

// use returns the field's column for a cursor that is at after, and starts one if need be.
// If the cursor has to extend it, the budget has room for that.
func (x *Index) use(field selector.Field, after, upTo uint64) (*column, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed {
		return nil, ErrNoRoom
	}
	start := max(after, x.floor)
	if x.keepsLocked(field) {
		start = x.floor
	}
	// A short column that began with a cursor far ahead is of less use than a new one.
	x.deleteLocked(func(c *column) bool { return c.field == field && start < c.from && c.from-start > c.through-c.from })
	c := &column{field: field, from: start, through: start}
	if i := x.findLocked(field); i >= 0 {
		c = x.columns[i]
		x.columns = slices.Delete(x.columns, i, i+1)
	}
	x.columns = slices.Insert(x.columns, 0, c)
	x.limitLocked(field, maxColumns-1)
	if c.suffices(after, upTo) || x.budget.TablesFit(c.maxGrowth(upTo)) {
		return c, nil
	}
	x.limitLocked(field, 0)
	if !x.budget.TablesFit(c.maxGrowth(upTo)) {
		return c, ErrNoRoom
	}
	return c, nil
}

// limitLocked leaves the columns that are kept, the one of a field, and so many others.
func (x *Index) limitLocked(field selector.Field, others int) {
	x.deleteLocked(func(c *column) bool {
		if c.field == field || x.keepsLocked(c.field) {
			return false
		}
		others--
		return others < 0
	})
}

// offer puts c in the place of its field's column, if it covers more. Another cursor may have been quicker.
func (x *Index) offer(c *column) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if i := x.findLocked(c.field); i >= 0 && c.from <= x.columns[i].from && c.through > x.columns[i].through {
		x.setLocked(i, c)
	}
}

func (x *Index) findLocked(field selector.Field) int {
	return slices.IndexFunc(x.columns, func(c *column) bool { return c.field == field })
}

func (x *Index) keepsLocked(field selector.Field) bool {
	return !field.Converted && slices.Contains(x.kept, field.Name)
}
