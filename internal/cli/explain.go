package cli

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/amqd/amqd/internal/admin/explain"
)

type explainCommand struct {
	Queue string `arg:"" help:"The queue."`
	JSON  bool   `name:"json" help:"Print JSON."`
	httpFlags
}

func (c *explainCommand) Run(ctx context.Context, term *terminal) error {
	var e explain.Explanation
	if err := c.call(ctx, http.MethodGet, "/queues/"+pathSegment(c.Queue)+"/explanation", nil, &e); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(term.out, e)
	}
	var text strings.Builder
	fmt.Fprintln(&text, printable(e.Summary))
	for _, f := range e.Findings {
		fmt.Fprintf(&text, "\n%s\n", printable(f.Text))
		for _, detail := range f.Details {
			fmt.Fprintf(&text, "  - %s\n", printable(detail))
		}
		fmt.Fprintf(&text, "  What to do: %s\n", printable(f.Remedy))
	}
	if len(e.History) > 0 {
		fmt.Fprintln(&text, "\nRecent trouble:")
	}
	for _, sentence := range e.History {
		fmt.Fprintf(&text, "  - %s\n", printable(sentence))
	}
	_, err := fmt.Fprint(term.out, text.String())
	return err
}
