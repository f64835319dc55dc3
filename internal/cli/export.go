package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/amqd/amqd/internal/messagejson"
)

type exportCommand struct {
	Queue        string `arg:"" help:"The queue. Leave it out with --subscription or --jobs."`
	File         string `arg:"" optional:"" help:"The file to write, or - for standard output."`
	Client       string `and:"subscription" placeholder:"ID" help:"The client that has the subscription."`
	Subscription string `and:"subscription" xor:"source" placeholder:"NAME" help:"Export this durable subscription's messages."`
	Jobs         bool   `xor:"source" help:"Export the scheduled messages."`
	ID           string `name:"id" help:"Only the message with this JMSMessageID."`
	Limit        uint   `short:"n" placeholder:"N" help:"Stop after N messages."`
	selectorFlag
	yesFlag
	httpFlags
}

func (c *exportCommand) Validate() error {
	if ofQueue := !c.Jobs && c.Subscription == ""; ofQueue != (c.File != "") {
		return errors.New("give a queue and a file, or only a file with --subscription or --jobs")
	}
	return c.selectorFlag.Validate()
}

func (c *exportCommand) Run(ctx context.Context, term *terminal) error {
	backlog, file := "/queues/"+pathSegment(c.Queue), c.File
	if c.Jobs {
		backlog, file = "/jobs", c.Queue
	} else if c.Subscription != "" {
		backlog, file = subscriptionArguments{c.Client, c.Subscription}.path(), c.Queue
	}
	query := url.Values{"selector": {c.Selector}}
	if c.ID != "" {
		query.Set("id", c.ID)
	}
	if c.Limit > 0 {
		query.Set("limit", fmt.Sprint(c.Limit))
	}
	var messages lineCounter
	err := c.writeFile(ctx, term, file, func(to io.Writer) error {
		lines, err := c.stream(ctx, http.MethodGet, backlog+"/export?"+query.Encode(), nil, messagejson.ContentType)
		if err != nil {
			return err
		}
		defer lines.Close()
		if _, err := io.Copy(io.MultiWriter(to, &messages), newProgressReader(ctx, lines, term.err)); err != nil {
			return fmt.Errorf("the export stopped after %s, and is not complete: %w", count(int(messages), "message"), err)
		}
		return nil
	})
	if err == nil {
		fmt.Fprintf(term.err, "Exported %s.\n", count(int(messages), "message"))
	}
	return err
}

type lineCounter int

func (n *lineCounter) Write(p []byte) (int, error) {
	*n += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
