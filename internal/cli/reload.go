package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/amqd/amqd/internal/admin/service"
)

type reloadCommand struct {
	JSON bool `name:"json" help:"Print JSON."`
	httpFlags
}

func (c *reloadCommand) Run(ctx context.Context, term *terminal) error {
	var outcome service.Reloaded
	if err := c.call(ctx, http.MethodPost, "/reload", nil, &outcome); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(term.out, outcome)
	}
	_, err := io.WriteString(term.out, describeReload(outcome))
	return err
}

func describeReload(outcome service.Reloaded) string {
	var text strings.Builder
	for _, setting := range outcome.Changed {
		fmt.Fprintln(&text, "Changed:", printable(setting))
	}
	if len(outcome.Changed) == 0 {
		fmt.Fprintln(&text, "No setting in force has changed. The login files were read again.")
	}
	for _, setting := range outcome.NeedRestart {
		fmt.Fprintln(&text, "Needs a restart:", printable(setting))
	}
	return text.String()
}
