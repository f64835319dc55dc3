package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
	"github.com/amqd/amqd/selector"
)

type selectorFlag struct {
	Selector string `short:"s" help:"Only the messages that match, such as \"region = 'eu'\"."`
}

// Validate finds a fault's position, which Classic would not report.
func (f selectorFlag) Validate() error {
	_, err := selector.Parse(f.Selector)
	return err
}

type receiveCommand struct {
	Queue   string        `arg:"" help:"The queue, or topic://NAME."`
	Count   uint          `short:"n" default:"1" placeholder:"N" help:"Stop after N messages; 0 is no limit (default 1)."`
	Timeout time.Duration `default:"5s" placeholder:"TIME" help:"Stop when none has come for this long; 0 waits for ever (default 5s)."`
	Raw     bool          `xor:"format" help:"Print bodies exactly, with no escapes and no added line ends."`
	JSON    bool          `xor:"format" name:"json" help:"Print each message as a line of JSON."`
	selectorFlag
	openWireFlags
}

func (c *receiveCommand) Run(ctx context.Context, term *terminal) error {
	return c.withConnection(ctx, c.Queue, func(conn *client.Conn, from openwire.Destination) error {
		// From a queue, it takes no message that it will not print.
		consumer, err := conn.Consume(ctx, from, client.ConsumerOptions{
			Selector: c.Selector, Ack: client.IndividualAck, Pull: from.IsQueue(),
		})
		if err != nil {
			return err
		}
		for n := uint(0); n < c.Count || c.Count == 0; n++ {
			d, err := c.next(ctx, consumer)
			switch {
			case errors.Is(err, context.DeadlineExceeded) && n == 0:
				return fmt.Errorf("no message came from %s in %v", from, c.Timeout)
			case errors.Is(err, context.DeadlineExceeded), err != nil && ctx.Err() != nil:
				return confirmAcks(ctx, conn)
			case err != nil:
				return err
			}
			if err := c.print(term.out, d.Message); err != nil {
				return err
			}
			if err := d.Ack(); err != nil {
				return err
			}
		}
		return confirmAcks(ctx, conn)
	})
}

func (c *receiveCommand) next(ctx context.Context, consumer *client.Consumer) (client.Delivery, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, math.MaxInt64))
	defer cancel()
	return consumer.Receive(ctx)
}

func (c *receiveCommand) print(w io.Writer, raw *openwire.Message) (err error) {
	m := service.Describe(raw, math.MaxInt)
	switch {
	case m.Error != "":
		return fmt.Errorf("message %s cannot be read, and was not consumed: %s", m.ID, m.Error)
	case c.JSON:
		return printJSONLine(w, m)
	case c.Raw:
		_, err = io.WriteString(w, bodyText(m))
	default:
		_, err = fmt.Fprintln(w, shownBody(m))
	}
	return err
}

func bodyText(m service.Message) string {
	switch body := m.Body.(type) {
	case nil:
		return ""
	case string:
		return body
	case []byte:
		return string(body)
	}
	var text strings.Builder
	_ = printJSONLine(&text, m.Body) // Describe has made it fit for JSON
	return text.String()
}

func shownBody(m service.Message) string {
	return escapeControls(strings.TrimSuffix(strings.ReplaceAll(bodyText(m), "\r\n", "\n"), "\n"), "\n\t")
}

type browseCommand struct {
	Queue   string `arg:"" help:"The queue."`
	Limit   uint   `short:"n" placeholder:"N" help:"Stop after N messages."`
	MaxBody uint32 `default:"65536" placeholder:"BYTES" help:"Show this much of each body (default 65536)."`
	JSON    bool   `name:"json" help:"Print each message as a line of JSON."`
	selectorFlag
	openWireFlags
}

func (c *browseCommand) Run(ctx context.Context, term *terminal) error {
	return c.withConnection(ctx, c.Queue, func(conn *client.Conn, queue openwire.Destination) error {
		shown := 0
		for raw, err := range conn.Browse(ctx, queue, c.Selector) {
			if err == nil && c.JSON {
				err = printJSONLine(term.out, service.Describe(raw, int(c.MaxBody)))
			} else if err == nil {
				_, err = io.WriteString(term.out, formatMessage(service.Describe(raw, int(c.MaxBody))))
			}
			if err != nil {
				return err
			}
			shown++
			if shown == int(c.Limit) {
				break
			}
		}
		fmt.Fprintln(term.err, count(shown, "message"))
		return nil
	})
}

func formatMessage(m service.Message) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s  %s  %s, %s, priority %d\n",
		printable(m.ID), m.Timestamp.Local().Format(time.DateTime), m.Kind, size(int64(m.BodyBytes)), m.Priority)
	fields := map[string]any{
		"JMSCorrelationID": m.CorrelationID,
		"JMSXGroupID":      m.Group,
		"JMSType":          m.Type,
		"JMSReplyTo":       m.ReplyTo,
		"came from":        m.OriginalDestination,
		"unreadable":       m.Error,
	}
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" })
	maps.Copy(fields, m.Properties)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		format := "  %s = %v"
		if _, ok := fields[name].(string); ok {
			format = "  %s = '%s'"
		}
		fmt.Fprintln(&text, printable(fmt.Sprintf(format, name, fields[name])))
	}
	if m.Kind != "object" { // which is Java's own encoding
		for line := range strings.Lines(shownBody(m)) {
			fmt.Fprintf(&text, "  | %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	if m.Truncated {
		text.WriteString("  (there is more; raise --max-body)\n")
	}
	return text.String()
}
