package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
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

func (f *bulkFlags) run(ctx context.Context, term *terminal, action, queue, to string) error {
	request := api.Order{Selector: f.Selector, IDs: f.ID, To: to, Limit: f.Limit}
	answer, err := f.stream(ctx, http.MethodPost, "/queues/"+pathSegment(queue)+"/"+action, request, api.ProgressType)
	if err != nil {
		return err
	}
	defer answer.Close()
	past := map[string]string{"purge": "Deleted", "move": "Moved", "copy": "Copied", "retry": "Retried"}[action]
	var o api.Outcome
	for lines := json.NewDecoder(answer); !o.Finished; {
		if err := lines.Decode(&o); err != nil {
			return fmt.Errorf("the %s stopped after at least %s, each of them dealt with in full: %w",
				action, count(int(o.Done), "message"), err)
		}
		if !o.Finished {
			fmt.Fprintf(term.err, "%s %s so far\n", past, count(int(o.Done), "message"))
		}
	}
	switch {
	case o.Error != "":
		return errors.New(printable(o.Error))
	case f.JSON:
		return printJSON(term.out, o)
	}
	text := fmt.Sprintf("%s %s.", past, count(int(o.Done), "message"))
	if o.InFlight > 0 {
		text += fmt.Sprintf(" Left %d that consumers hold.", o.InFlight)
	}
	if o.Stranded > 0 {
		text += fmt.Sprintf(" Left %d with nowhere to go.", o.Stranded)
	}
	_, err = fmt.Fprintln(term.out, text)
	return err
}

type purgeCommand struct {
	Queue string `arg:"" help:"The queue."`
	bulkFlags
}

func (c *purgeCommand) Run(ctx context.Context, term *terminal) error {
	var q service.Destination
	if err := c.call(ctx, http.MethodGet, "/queues/"+pathSegment(c.Queue), nil, &q); err != nil {
		return err
	}
	var narrowed []string
	if c.Selector != nil {
		narrowed = append(narrowed, "that match "+*c.Selector)
	}
	if len(c.ID) > 0 {
		narrowed = append(narrowed, "with the given ids")
	}
	if c.Limit != nil {
		narrowed = append(narrowed, fmt.Sprintf("up to a limit of %d", *c.Limit))
	}
	which := "them all"
	if narrowed != nil {
		which = "those " + strings.Join(narrowed, ", ")
	}
	if err := c.confirm(ctx, term, fmt.Sprintf("%s holds %s. Delete %s?", q.Name, count(int(q.Size), "message"), which)); err != nil {
		return err
	}
	return c.run(ctx, term, "purge", c.Queue, "")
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
	Queue string `arg:"" optional:"" default:"ActiveMQ.DLQ" help:"The dead-letter queue (default ActiveMQ.DLQ)."`
	bulkFlags
}

func (c *retryCommand) Run(ctx context.Context, term *terminal) error {
	return c.run(ctx, term, "retry", c.Queue, "")
}

// pauseCommand is pause and resume.
type pauseCommand struct {
	Queue string `arg:"" help:"The queue, or a pattern such as 'orders.>'."`
	httpFlags
}

func (c *pauseCommand) Run(ctx context.Context, term *terminal, parsed *kong.Context) error {
	verb := parsed.Selected().Name
	if err := c.call(ctx, http.MethodPost, "/queues/"+pathSegment(c.Queue)+"/"+verb, nil, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, "%s is %sd.\n", printable(c.Queue), verb)
	return err
}
