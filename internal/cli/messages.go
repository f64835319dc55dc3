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
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/textfile"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
	"github.com/amqd/amqd/selector"
)

// maxSendBytes is the default limit of a frame, less room for the headers.
const maxSendBytes = 99 << 20

type sendCommand struct {
	Queue         string        `arg:"" help:"The queue, or topic://NAME."`
	Text          *string       `arg:"" optional:"" help:"The text; without it, standard input."`
	Property      []string      `short:"p" sep:"none" placeholder:"NAME=VALUE" help:"Set a string property, or with NAME:=VALUE a number or boolean; may be repeated."`
	Bytes         bool          `help:"Send a BytesMessage."`
	Transient     bool          `help:"Send it as non-persistent."`
	Priority      uint8         `default:"4" help:"From 0 to 9."`
	TTL           time.Duration `name:"ttl" placeholder:"TIME" help:"Expire it after this long."`
	Group         string        `help:"Set JMSXGroupID."`
	CorrelationID string        `name:"correlation-id" placeholder:"ID" help:"Set JMSCorrelationID."`
	JSON          bool          `name:"json" help:"Print its id as JSON."`
	openWireFlags
}

func (c *sendCommand) Validate() error {
	_, err := parseProperties(c.Property)
	switch {
	case c.Priority > 9:
		return errors.New("--priority must be from 0 to 9")
	case c.TTL < 0:
		return errors.New("--ttl must not be negative")
	}
	return err
}

func parseProperties(pairs []string) (map[string]any, error) {
	properties := map[string]any{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		name, typed := strings.CutSuffix(name, ":")
		if !ok || name == "" {
			return nil, fmt.Errorf("--property %q is not NAME=VALUE", pair)
		}
		properties[name] = text
		if !typed {
			continue
		}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			properties[name] = n
		} else if f, err := strconv.ParseFloat(text, 64); err == nil {
			properties[name] = f
		} else if properties[name], err = strconv.ParseBool(text); err != nil {
			return nil, fmt.Errorf("--property %q: after := comes a number, true or false", pair)
		}
	}
	return properties, nil
}

func (c *sendCommand) message(in io.Reader) (*openwire.Message, error) {
	if c.Text != nil {
		in = strings.NewReader(*c.Text)
	}
	if !c.Bytes {
		in = textfile.NewReader(in)
	}
	body, err := io.ReadAll(io.LimitReader(in, maxSendBytes+1))
	m := client.NewBytes(body)
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxSendBytes:
		return nil, fmt.Errorf("the message is larger than %s", size(maxSendBytes))
	case c.Bytes:
	case !utf8.Valid(body):
		return nil, errors.New("the text is not UTF-8; convert it, or give --bytes")
	default:
		m.SetText(string(body))
	}
	m.Persistent, m.Priority = !c.Transient, c.Priority
	m.GroupID = openwire.NullString{String: c.Group, Valid: c.Group != ""}
	m.CorrelationID = openwire.NullString{String: c.CorrelationID, Valid: c.CorrelationID != ""}
	if c.TTL > 0 {
		m.Expiration = time.Now().Add(c.TTL).UnixMilli()
	}
	properties, err := parseProperties(c.Property)
	return m, cmp.Or(err, m.SetProperties(properties))
}

func (c *sendCommand) Run(ctx context.Context, term *terminal) error {
	m, err := c.message(term.in)
	if err != nil {
		return err
	}
	return c.withConnection(ctx, c.Queue, func(conn *client.Conn, to openwire.Destination) error {
		if err := conn.Send(ctx, to, m); err != nil {
			return err
		}
		if c.JSON {
			return printJSONLine(term.out, map[string]string{"id": m.MessageID.String()})
		}
		_, err := fmt.Fprintln(term.out, m.MessageID)
		return err
	})
}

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
