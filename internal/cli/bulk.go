package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/alecthomas/kong"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/selector"
)

// bulkFlags are the flags of purge, move, copy and retry.
type bulkFlags struct {
	Selector *string  `short:"s" help:"Only the messages that match, such as \"region = 'eu'\"."`
	ID       []string `name:"id" sep:"none" help:"Only the message with this JMSMessageID; may be repeated."`
	Limit    *int64   `placeholder:"N" help:"At most N messages."`
	JSON     bool     `name:"json" help:"Print the outcome as JSON."`
	yesFlag
	httpFlags
}

// Validate refuses an empty selector, which is what an unset shell variable makes, and would match everything.
func (f *bulkFlags) Validate() error {
	if f.Selector == nil {
		return nil
	}
	sel, err := selector.Parse(*f.Selector)
	if err == nil && sel == nil {
		return errors.New("--selector is empty; leave it out to choose every message")
	}
	return err
}

func (f *bulkFlags) order(to string) api.Order {
	return api.Order{Selector: f.Selector, IDs: f.ID, To: to, Limit: f.Limit}
}

// confirmChosen asks whether to purge or retry the messages that the flags choose, and says how many those are.
func (f *bulkFlags) confirmChosen(ctx context.Context, term *terminal, action, held string, queues []api.QueueOutcome) error {
	if f.Yes {
		return nil // counting may read every queue
	}
	query := url.Values{"id": f.ID}
	if f.Selector != nil {
		query.Set("selector", *f.Selector)
	}
	var chosen, inFlight int64
	for _, q := range queues {
		var n broker.MessageCount
		if err := f.callLong(ctx, http.MethodGet, "/queues/"+pathSegment(q.Queue)+"/count?"+query.Encode(), nil, &n); err != nil {
			return err
		}
		chosen, inFlight = chosen+n.Waiting, inFlight+n.InFlight
		if action == "purge" && f.Limit == nil {
			chosen += n.Damaged
		}
	}
	if f.Limit != nil {
		chosen = min(chosen, *f.Limit)
	}
	which := fmt.Sprintf("%d of them", chosen)
	switch {
	case f.Selector != nil:
		which += " that match " + *f.Selector
	case len(f.ID) == 0 && f.Limit == nil && inFlight == 0:
		which = "them all"
	}
	if inFlight > 0 {
		which += fmt.Sprintf(", and leave %d that consumers hold", inFlight)
	}
	verb := map[string]string{"purge": "Delete", "retry": "Retry"}[action]
	return f.confirm(ctx, term, fmt.Sprintf("%s. %s %s?", held, verb, which))
}

var pastTense = map[string]string{"purge": "Deleted", "move": "Moved", "copy": "Copied", "retry": "Retried"}

func (f *bulkFlags) run(ctx context.Context, term *terminal, action, queue, to string) error {
	o, err := f.apply(ctx, term, action, queue, f.order(to))
	if o.Created {
		fmt.Fprintf(term.err, "%s did not exist, and was created.\n", printable(to))
	}
	switch {
	case err != nil:
		return err
	case f.JSON:
		return printJSON(term.out, o)
	}
	_, err = fmt.Fprintln(term.out, outcomeText(action, o))
	return err
}

// apply has the broker work on one queue, and reports its progress.
func (f *bulkFlags) apply(ctx context.Context, term *terminal, action, queue string, order api.Order) (o api.Outcome, err error) {
	answer, err := f.stream(ctx, http.MethodPost, "/queues/"+pathSegment(queue)+"/"+action, order, api.ProgressType)
	if err != nil {
		return o, err
	}
	defer answer.Close()
	for lines := json.NewDecoder(answer); !o.Finished; {
		if err := lines.Decode(&o); err != nil {
			return o, fmt.Errorf("the %s stopped after at least %s, each of them dealt with in full: %w",
				action, count(int(o.Done), "message"), err)
		}
		if !o.Finished {
			fmt.Fprintf(term.err, "%s %s so far\n", pastTense[action], count(int(o.Done), "message"))
		}
	}
	if o.Error != "" {
		return o, errors.New(printable(o.Error))
	}
	return o, nil
}

func outcomeText(action string, o api.Outcome) string {
	text := fmt.Sprintf("%s %s.", pastTense[action], count(int(o.Done), "message"))
	if o.InFlight > 0 {
		text += fmt.Sprintf(" Left %d that consumers hold.", o.InFlight)
	}
	if o.Stranded > 0 {
		text += fmt.Sprintf(" Left %d with nowhere to go.", o.Stranded)
	}
	return text
}

type purgeCommand struct {
	Queue string `arg:"" help:"The queue, or a pattern such as 'orders.>'."`
	patternFlags
	bulkFlags
}

func (c *purgeCommand) Run(ctx context.Context, term *terminal) error {
	return c.runOnName(ctx, term, c.patternFlags, "purge", c.Queue)
}

// transferCommand is move and copy.
type transferCommand struct {
	Queue string `arg:"" help:"The queue that holds the messages."`
	To    string `arg:"" help:"The queue to put them in, or topic://NAME."`
	bulkFlags
}

func (c *transferCommand) Run(ctx context.Context, term *terminal, parsed *kong.Context) error {
	return c.run(ctx, term, parsed.Selected().Name, c.Queue, c.To)
}

type retryCommand struct {
	Queue string `arg:"" optional:"" default:"ActiveMQ.DLQ" help:"The dead-letter queue (default ActiveMQ.DLQ), or a pattern such as 'ActiveMQ.DLQ.>'."`
	patternFlags
	bulkFlags
}

func (c *retryCommand) Run(ctx context.Context, term *terminal) error {
	return c.runOnName(ctx, term, c.patternFlags, "retry", c.Queue)
}

// pauseCommand is pause and resume.
type pauseCommand struct {
	Queue   string `arg:"" help:"The queue, or a pattern such as 'orders.>'."`
	Literal bool   `xor:"name" help:"Take it as one queue's name, even if it looks like a pattern."`
	Pattern bool   `xor:"name" help:"Take it as a pattern, even if a queue has that very name."`
	httpFlags
}

func (c *pauseCommand) Run(ctx context.Context, term *terminal, parsed *kong.Context) error {
	verb := parsed.Selected().Name
	if err := c.call(ctx, http.MethodPost, "/queues/"+pathSegment(c.Queue)+"/"+verb, api.PauseOrder{Literal: c.Literal, Pattern: c.Pattern}, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, "%s is %sd.\n", printable(c.Queue), verb)
	return err
}
