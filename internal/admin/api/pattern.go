package api

import (
	"cmp"
	"fmt"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// PatternOrder is the body of a purge or retry of the queues that a pattern matches.
type PatternOrder struct {
	Pattern  string   `json:"pattern"`
	DryRun   bool     `json:"dry_run,omitempty"`
	Selector *string  `json:"selector,omitempty"`
	IDs      []string `json:"ids,omitempty"`
	Limit    *int64   `json:"limit,omitempty"` // for all the queues together
}

// QueueOutcome is what a PatternOrder has done to one queue.
type QueueOutcome struct {
	Queue string `json:"queue"`
	Size  int64  `json:"size"` // before
	Outcome
}

func (c *call) bulkOpOnPattern() (any, error) {
	var given PatternOrder
	if err := ReadJSON(c.r, &given); err != nil {
		return nil, err
	}
	pattern, patternErr := parseDestination(given.Pattern, openwire.KindQueue)
	op, err := Order{Selector: given.Selector, IDs: given.IDs, Limit: given.Limit}.bulkOp(broker.Action(c.verb()))
	if err := cmp.Or(patternErr, err); err != nil {
		return nil, err
	}
	if pattern.IsComposite() { // a prefix is its first member's, and must not be cut off twice
		pattern = openwire.Queue(given.Pattern)
	}
	queues, err := c.MatchingQueues(pattern)
	if err != nil {
		return nil, err
	}
	result := CursorPage[QueueOutcome]{}
	var done int64
	for _, q := range queues {
		var progress broker.Progress
		if limitReached := given.Limit != nil && done >= *given.Limit; !given.DryRun && !limitReached {
			op.Queue = q.Destination
			op.Limit = max(orZero(given.Limit)-done, 0)
			err = c.Apply(c.r.Context(), op, &progress)
			done += progress.Done.Load()
		}
		if err != nil {
			return nil, fmt.Errorf("stopped at %s, after %d messages: %w", q.Destination, done, err)
		}
		result.Items = append(result.Items, QueueOutcome{service.ListedName(q.Destination), q.Size, outcome(&progress, !given.DryRun)})
	}
	return result, nil
}
