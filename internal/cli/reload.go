package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/uri"
)

type reloadCommand struct {
	JSON bool `name:"json" help:"Print JSON, one object for each node."`
	httpFlags
}

// Run reloads every node that --http lists, since each has files of its own.
func (c *reloadCommand) Run(ctx context.Context, term *terminal) error {
	nodes := c.eachNode()
	if len(nodes) == 0 {
		return errors.New("--http names no address")
	}
	var errs []error
	for _, node := range nodes {
		prefix := ""
		if len(nodes) > 1 {
			prefix = printable(uri.Redact(node.HTTP)) + ": "
		}
		node.errorHasLines = true
		var outcome service.Reloaded
		switch err := node.call(ctx, http.MethodPost, "/reload", nil, &outcome); {
		case err != nil:
			errs = append(errs, errors.New(prefix+strings.ReplaceAll(err.Error(), "\n", "\n"+prefix)))
		case c.JSON:
			errs = append(errs, printJSON(term.out, struct {
				Node string `json:"node"`
				service.Reloaded
			}{uri.Redact(node.HTTP), outcome}))
		default:
			errs = append(errs, printReloaded(term.out, prefix, outcome))
		}
	}
	return errors.Join(errs...)
}

func printReloaded(out io.Writer, prefix string, outcome service.Reloaded) error {
	var text strings.Builder
	for _, setting := range outcome.Changed {
		fmt.Fprintf(&text, "%sChanged: %s\n", prefix, printable(setting))
	}
	if len(outcome.Changed) == 0 {
		fmt.Fprintf(&text, "%sNo setting in force has changed. Any login files were read again.\n", prefix)
	}
	for _, setting := range outcome.NeedRestart {
		fmt.Fprintf(&text, "%sNeeds a restart: %s\n", prefix, printable(setting))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
