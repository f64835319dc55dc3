package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/store/engine"
)

// A SkippedError is the damage that a read went past. The messages that it left out may be removed
// like any others, but may lack their Size, which then stays in the queue's Bytes until it is empty.
type SkippedError struct {
	*engine.DamageError
	Skipped []Ref
	Scratch bool // Skipped are a scratch store's
}

func (e *SkippedError) Unwrap() error { return e.DamageError }

func (c *catalog) describe(id QueueID) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q := c.queues[id]; q != nil {
		return q.record.describe()
	}
	return "a deleted queue"
}

// cost says what a table with these first and last keys holds.
func (c *catalog) cost(first, last []byte) string {
	var parts []string
	if first[0] < bookkeepingEnd {
		parts = append(parts, "the records of queues, transactions and recent sends")
	}
	if first[0] <= prefixBody && last[0] >= prefixBody {
		parts = append(parts, "messages sent in transactions or to several subscribers")
	}
	if last[0] >= prefixMessages {
		parts = append(parts, c.queuesBetween(first, last)...)
	}
	return cmp.Or(strings.Join(parts, ", "), "only deleted queues")
}

func (c *catalog) queuesBetween(first, last []byte) []string {
	const listed = 10
	from, to := keyPrefix(0), keyPrefix(keyNumber(last))
	if first[0] == prefixMessages {
		from = keyPrefix(keyNumber(first))
	}
	var span string
	bothRefs := len(first) == refKeyLen && len(last) == refKeyLen
	if from == to && bothRefs && first[keyRangeStartLen-1] == last[keyRangeStartLen-1] {
		span = fmt.Sprintf(" from sequence %d to %d", refSequence(first), refSequence(last))
	}
	var names []string
	c.mu.Lock()
	for _, q := range c.queues {
		if from <= q.keyPrefix && q.keyPrefix <= to && len(q.keyRanges) > 0 {
			names = append(names, q.record.describe()+span)
		}
	}
	c.mu.Unlock()
	slices.Sort(names)
	if len(names) > listed {
		return append(names[:listed], fmt.Sprintf("%d more queues", len(names)-listed))
	}
	return names
}
