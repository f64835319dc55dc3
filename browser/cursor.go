package browser

import (
	"slices"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// An Item is a message and its place in a Source.
type Item struct {
	Sequence uint64
	Message  *openwire.Message
	Handle   any // the Source's own, passed through untouched
}

// A Source is a queue's messages, ordered by sequence. It grows only at its end.
type Source interface {
	// Read returns a first batch of the messages with after < Sequence <= upTo,
	// and the sequence through which it looked, which is beyond after unless the
	// read is to be tried again. If only is not nil, it reads just those sequences, which are in order.
	Read(after, upTo uint64, only []uint64) (items []Item, through uint64, err error)
}

// A Cursor walks the messages of Source with After < Sequence <= UpTo.
type Cursor struct {
	Source      Source
	After, UpTo uint64
	Selector    *selector.Selector // nil selects all
	// Index, if set, is consulted and extended if the selector has a condition that it can answer.
	Index *Index
	// OnError, if set, is called with evaluation errors, which count as no match.
	OnError func(error)
}

// Done reports whether the cursor has reached its end.
func (c *Cursor) Done() bool { return c.After >= c.UpTo }

// Next reads one batch, advances After, and returns the matches, which may be
// none. It does a bounded amount of work, so callers can take turns.
func (c *Cursor) Next() ([]Item, error) {
	if c.Done() {
		return nil, nil
	}
	next, err := c.Index.plan(c.Selector, c.After, c.UpTo)
	if err != nil {
		return nil, err
	}
	if next.after >= next.upTo {
		c.After = next.upTo
		return nil, nil
	}
	items, through, err := c.Source.Read(next.after, next.upTo, next.only)
	if err != nil {
		return nil, err
	}
	c.After = through
	return slices.DeleteFunc(items, func(it Item) bool { return !c.matches(it.Message) }), nil
}

func (c *Cursor) matches(m *openwire.Message) bool {
	ok, err := c.Selector.Match(m)
	if err != nil && c.OnError != nil {
		c.OnError(err)
	}
	return ok && err == nil
}
