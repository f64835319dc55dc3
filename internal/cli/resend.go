package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

type resendCommand struct {
	Queue string `arg:"" help:"The queue that has the messages, such as ActiveMQ.DLQ."`
	File  string `arg:"" help:"Edited lines from an export of that queue, or - for standard input."`
	Stay  bool   `help:"Put each at the end of the same queue, and not back where it failed."`
	httpFlags
}

func (c *resendCommand) Run(ctx context.Context, term *terminal) error {
	file, err := openMessageFile(ctx, term, c.File)
	if err != nil {
		return err
	}
	defer file.close()
	messages := 0
	err = file.check(ctx, func(record messagejson.Record) error {
		messages++
		// With the id alone, a second run could replace the message again after it had failed again.
		if record.Message.MessageID == (openwire.MessageID{}) || record.Position == 0 {
			return errors.New(`it needs the "id" and the "position" that amqd export gave it`)
		}
		return nil
	})
	if err != nil {
		return errors.Join(err, errors.New("nothing was changed"))
	}
	sent, err := c.resendAll(ctx, term, file)
	if err != nil {
		return fmt.Errorf("%w\nresent %d of %s; running it again repeats none", err, sent, count(messages, "message"))
	}
	_, err = fmt.Fprintf(term.out, "Resent %s.\n", count(sent, "message"))
	return err
}

// resendAll goes past a message that the broker refuses, such as one that an earlier run has resent.
func (c *resendCommand) resendAll(ctx context.Context, term *terminal, file *messageFile) (sent int, _ error) {
	refused := 0
	for lines := file.lines(); ctx.Err() == nil; {
		line, err := lines.ReadLine()
		switch {
		case errors.Is(err, io.EOF) && refused > 0:
			return sent, fmt.Errorf("the broker refused %s", count(refused, "line"))
		case errors.Is(err, io.EOF):
			return sent, nil
		case err != nil:
			return sent, err
		}
		edit := slices.Concat(fmt.Appendf(nil, `{"retry":%t,"message":`, !c.Stay), line, []byte("}"))
		err = c.call(context.WithoutCancel(ctx), http.MethodPost, "/queues/"+pathSegment(c.Queue)+"/replace", rawBody(edit), new(api.Replaced))
		if err == nil {
			sent++
			continue
		}
		err = fmt.Errorf("%s: line %d: %w", printable(file.name), lines.Line(), err)
		if c.call(ctx, http.MethodGet, "/queues/"+pathSegment(c.Queue), nil, nil) != nil { // no other line would do better
			return sent, err
		}
		refused++
		fmt.Fprintln(term.err, "amqd:", err)
	}
	return sent, context.Cause(ctx)
}
