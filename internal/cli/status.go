package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/admin/service"
)

type statusCommand struct {
	JSON bool `name:"json" help:"Print JSON."`
	httpFlags
}

// Run fails unless the broker serves clients and has no problem, so that a script can use it as a check.
func (c *statusCommand) Run(ctx context.Context, term *terminal) error {
	var o service.Overview
	if err := c.call(ctx, http.MethodGet, "/broker", nil, &o); err != nil {
		return err
	}
	show := printStatus
	if c.JSON {
		show = func(w io.Writer, o service.Overview) error { return printJSON(w, o) }
	}
	switch err := show(term.out, o); {
	case err != nil:
		return err
	case !o.Active || o.Totals == nil:
		return errors.New("the broker is not active: it is starting, stopping, standing by, or without a leader")
	case len(o.Problems) > 0:
		return errors.New(printable(strings.Join(o.Problems, "; ")))
	}
	return nil
}

func printStatus(w io.Writer, o service.Overview) error {
	var text strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-13s%s\n", label, printable(fmt.Sprintf(format, args...)))
	}
	line("Broker", "%s, amqd %s, up %s", o.Name, o.Version, age(o.Started))
	if r := o.Replication; r != nil {
		line("Group", "node %s is the %s, lag %d", r.ID, r.Role, r.Lag)
	}
	if t := o.Totals; t != nil {
		line("Listeners", "%s", strings.Join(slices.Sorted(maps.Values(t.Listeners)), " "))
		line("Clients", "%s, %s (%d slow), %s (%s blocked)", count(t.Connections, "connection"),
			count(t.Consumers, "consumer"), t.SlowConsumers, count(t.Producers, "producer"), count(t.HeldSends, "send"))
		line("Destinations", "%s, %s", count(t.Queues, "queue"), count(t.Topics, "topic"))
		line("Messages", "%d in queues, %s among them; %d scheduled", t.Messages, count(int(t.DeadLetters), "dead letter"), t.Jobs)
		line("Totals", "%d enqueued, %d dequeued", t.Enqueued, t.Dequeued)
		line("Memory", "%s", usageText(t.Memory))
		if t.InMemory {
			line("Store", "none: a restart loses every message")
		} else {
			line("Store", "%s", usageText(t.Store))
			line("Spill", "%s", usageText(t.Spill))
		}
		if t.Branches > 0 {
			line("XA", "%d prepared", t.Branches)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func usageText(u service.Usage) string {
	if u.Limit <= 0 {
		return size(u.Bytes)
	}
	return fmt.Sprintf("%s of %s (%d%%)", size(u.Bytes), size(u.Limit), u.Percent())
}
