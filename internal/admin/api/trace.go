package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// TraceRoute may be called by a user's right to read, and then searches only what that covers.
const TraceRoute = "GET " + TracePath

// TracePath is the path of TraceRoute.
const TracePath = Prefix + "/trace"

const defaultStories = 20

func (c *call) trace() (any, error) {
	q := service.TraceQuery{
		ID: c.query.text("id"), Destination: c.destinationFilter(),
		Limit: c.query.number("limit", defaultStories, 1, service.MaxStories), MaxBody: c.query.maxBody(),
	}
	var err error
	q.PastSelection, err = pastSelection(c.query.text("selector"), c.query.text("since"), c.query.text("until"))
	if err := cmp.Or(err, c.query.done()); err != nil {
		return nil, err
	}
	if (q.ID == "") == (q.Selector == nil) {
		return nil, invalid("give either id or selector")
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), browseTimeout)
	defer cancel()
	return c.Trace(ctx, q)
}

func pastSelection(text, since, until string) (which broker.PastSelection, err error) {
	if which.Selector, err = selector.Parse(text); err != nil {
		return which, invalid("%w", err)
	}
	if which.Since, err = parseMoment("since", since); err != nil {
		return which, err
	}
	if which.Until, err = parseMoment("until", until); err != nil {
		return which, err
	}
	if !which.Until.IsZero() && which.Until.Before(which.Since) {
		return which, invalid("until is before since")
	}
	return which, nil
}

// parseMoment reads a time, or how long ago it was by the broker's clock. No text is the zero time.
func parseMoment(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, invalid("%s is %.50q, but must be a time such as 2027-01-31T09:30:00Z, or how long ago, such as 90m", name, text)
	}
	return at, nil
}

// ReplayOrder is the body of a replay. It needs a selector, ids or a time.
type ReplayOrder struct {
	Selector *string  `json:"selector,omitempty"`
	IDs      []string `json:"ids,omitempty"`
	Since    string   `json:"since,omitempty"`
	Until    string   `json:"until,omitempty"`
	Ended    []string `json:"ended,omitempty"`
	To       string   `json:"to,omitempty"`
	Limit    *int64   `json:"limit,omitempty"`
	DryRun   bool     `json:"dry_run,omitempty"`
}

// ReplayOutcome is what a replay has chosen and sent. With its times, a later replay chooses no more than a dry run did.
type ReplayOutcome struct {
	broker.ReplayCount
	Done     int64     `json:"done"`
	Stranded int64     `json:"stranded"`
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until"`
	Created  bool      `json:"created,omitempty"` // the target did not exist before
}

func (given ReplayOrder) replayOp(queue openwire.Destination) (op broker.ReplayOp, err error) {
	// A copy has the same rules for what they share.
	shared, err := Order{Selector: given.Selector, IDs: given.IDs, Limit: given.Limit, To: cmp.Or(given.To, queue.String())}.bulkOp(broker.Copy)
	if err != nil {
		return op, err
	}
	op = broker.ReplayOp{Queue: queue, To: shared.To, Limit: shared.Limit, DryRun: given.DryRun}
	op.PastSelection, err = pastSelection(orZero(given.Selector), given.Since, given.Until)
	switch {
	case err != nil:
		return op, err
	case given.Selector != nil && given.IDs != nil:
		return op, invalid("give either ids or a selector")
	case given.IDs != nil:
		if op.Selector, err = service.SelectIDs(given.IDs); err != nil {
			return op, err
		}
	case op.PastSelection == broker.PastSelection{}:
		return op, invalid("a replay needs a selector, ids, since or until, so that it cannot send the whole history by mistake")
	}
	op.Ends, err = parseEnds(given.Ended)
	return op, err
}

func parseEnds(names []string) (ends []history.Kind, err error) {
	if names != nil && len(names) == 0 {
		return nil, invalid("ended is empty; leave it out to choose every end")
	}
	for _, name := range names {
		i := slices.IndexFunc(history.Ends, func(end history.Kind) bool { return end.String() == name })
		if i < 0 {
			return nil, invalid("ended has %.50q, but must have only these: %s", name, history.Names(history.Ends))
		}
		ends = append(ends, history.Ends[i])
	}
	return ends, nil
}

func (c *call) replay() (any, error) {
	var given ReplayOrder
	queue, err := c.destination()
	if err := cmp.Or(err, ReadJSON(c.r, &given)); err != nil {
		return nil, err
	}
	op, err := given.replayOp(queue)
	if err != nil {
		return nil, err
	}
	if now := time.Now(); op.Until.IsZero() || op.Until.After(now) {
		op.Until = now
	}
	targetIsNew := !c.exists(op.To)
	var progress broker.Progress
	count, err := c.Replay(c.r.Context(), op, &progress)
	if done := progress.Done.Load(); err != nil && done > 0 {
		err = fmt.Errorf("stopped after the first %d of %d messages: %w", done, count.Matched, err)
	}
	return ReplayOutcome{
		ReplayCount: count, Done: progress.Done.Load(), Stranded: progress.Stranded.Load(),
		Since: op.Since.UTC(), Until: op.Until.UTC(), Created: targetIsNew && c.exists(op.To),
	}, err
}
