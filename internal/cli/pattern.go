package cli

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// patternFlags are the flags of purge and retry, whose queue may be a pattern.
type patternFlags struct {
	Pattern bool `xor:"name" help:"Take it as a pattern, even if a queue has that very name."`
	Literal bool `xor:"name" help:"Take it as one queue's name, even if it looks like a pattern."`
	DryRun  bool `help:"List the queues that would be touched, and change nothing."`
}

// choose returns the queues that a name stands for, and whether it was taken as a pattern.
// A queue whose own name has a wildcard, as a virtual topic's may, is meant alone.
func (p patternFlags) choose(ctx context.Context, f *httpFlags, action, name string) (queues []api.QueueOutcome, isPattern bool, err error) {
	parsed, err := openwire.ParseDestination(name, openwire.KindQueue)
	if looksLikePattern := err == nil && (parsed.IsWildcard() || parsed.IsComposite()); p.Literal || !p.Pattern && !looksLikePattern {
		var q service.Destination
		err := f.call(ctx, http.MethodGet, "/queues/"+pathSegment(name), nil, &q)
		return []api.QueueOutcome{{Queue: q.Name, Size: q.Size}}, false, err
	}
	var found api.CursorPage[api.QueueOutcome]
	if err := f.call(ctx, http.MethodPost, "/"+action, api.PatternOrder{Pattern: name, DryRun: true}, &found); err != nil {
		return nil, false, err
	}
	if i := slices.IndexFunc(found.Items, func(q api.QueueOutcome) bool { return q.Queue == service.ListedName(parsed) }); i >= 0 && !p.Pattern {
		return found.Items[i : i+1], false, nil
	}
	return found.Items, true, nil
}

func queueRow(q api.QueueOutcome) []any { return []any{q.Queue, q.Size} }

// runOnName purges or retries the queues that a name stands for. It shows them first, and then
// touches only those, even if the pattern has come to match another.
func (f *bulkFlags) runOnName(ctx context.Context, term *terminal, p patternFlags, action, name string) error {
	queues, isPattern, err := p.choose(ctx, &f.httpFlags, action, name)
	switch {
	case err != nil:
		return err
	case p.DryRun && f.JSON:
		return printJSON(term.out, queues)
	case p.DryRun:
		return printTable(term.out, "QUEUE,SIZE", queues, queueRow)
	case isPattern:
		return f.runOnEach(ctx, term, action, queues)
	case action == "purge":
		held := fmt.Sprintf("%s holds %s", queues[0].Queue, count(int(queues[0].Size), "message"))
		if err := f.confirmChosen(ctx, term, action, held, queues); err != nil {
			return err
		}
	}
	return f.run(ctx, term, action, name, "")
}

func (f *bulkFlags) runOnEach(ctx context.Context, term *terminal, action string, queues []api.QueueOutcome) error {
	var held int64
	for _, q := range queues {
		held += q.Size
	}
	if err := printTable(term.err, "QUEUE,SIZE", queues, queueRow); err != nil {
		return err
	}
	total := fmt.Sprintf("That is %s in %s", count(int(held), "message"), count(len(queues), "queue"))
	if err := f.confirmChosen(ctx, term, action, total, queues); err != nil {
		return err
	}
	order := f.order("")
	for i := range queues {
		q := &queues[i]
		if order.Limit != nil && *order.Limit == 0 && i > 0 {
			break
		}
		var err error
		if q.Outcome, err = f.apply(ctx, term, action, q.Queue, order); err != nil {
			return fmt.Errorf("%s: %w", printable(q.Queue), err)
		}
		if order.Limit != nil {
			order.Limit = new(*order.Limit - q.Done)
		}
		if !f.JSON {
			fmt.Fprintf(term.out, "%s: %s\n", printable(q.Queue), outcomeText(action, q.Outcome))
		}
	}
	if f.JSON {
		return printJSON(term.out, queues)
	}
	return nil
}
