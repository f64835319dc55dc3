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
	// read is to be tried again.
	Read(after, upTo uint64) (items []Item, through uint64, err error)
}

// A Cursor walks the messages of Source with After < Sequence <= UpTo.
type Cursor struct {
	Source      Source
	After, UpTo uint64
	Selector    *selector.Selector // nil selects all
	// Index, if set, is consulted and extended for an equality selector.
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
	after, upTo := c.After, c.UpTo
	var column *column
	if c.Index != nil && c.Selector != nil {
		if identifier, hash, ok := c.Selector.Equality(); ok {
			column = c.Index.column(identifier, after)
			after, upTo = column.narrow(hash, after, upTo)
		}
	}
	if after >= upTo {
		c.After = upTo
		return nil, nil
	}
	items, through, err := c.Source.Read(after, upTo)
	if err != nil {
		return nil, err
	}
	if column != nil {
		column.extend(items, after, through)
	}
	items = slices.DeleteFunc(items, func(it Item) bool { return it.Sequence <= c.After || !c.matches(it.Message) })
	c.After = max(c.After, through)
	return items, nil
}

func (c *Cursor) matches(m *openwire.Message) bool {
	ok, err := c.Selector.Match(m)
	if err != nil && c.OnError != nil {
		c.OnError(err)
	}
	return ok && err == nil
}
