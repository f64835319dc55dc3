package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/textfile"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// maxSendBytes is the default limit of a frame, less room for the headers.
const maxSendBytes = 99 << 20

type sendCommand struct {
	Queue         string        `arg:"" help:"The queue, or topic://NAME."`
	Text          *string       `arg:"" optional:"" help:"The text; without it or --file, standard input."`
	File          *string       `short:"f" placeholder:"FILE" help:"Send this file's contents."`
	Count         uint          `short:"n" default:"1" placeholder:"N" help:"Send it N times (default 1)."`
	Property      []string      `short:"p" sep:"none" placeholder:"NAME=VALUE" help:"Set a string property, or with NAME:=VALUE a number or boolean; may be repeated."`
	Bytes         bool          `help:"Send a BytesMessage."`
	Transient     bool          `help:"Send it as non-persistent."`
	Priority      uint8         `default:"4" help:"From 0 to 9."`
	TTL           time.Duration `name:"ttl" placeholder:"TIME" help:"Expire it after this long."`
	Group         string        `help:"Set JMSXGroupID."`
	GroupSeq      int32         `placeholder:"N" help:"Set JMSXGroupSeq; --group-seq=-1 closes the group."`
	Type          string        `help:"Set JMSType."`
	ReplyTo       string        `placeholder:"QUEUE" help:"Set JMSReplyTo to a queue, or to topic://NAME."`
	Delay         time.Duration `placeholder:"TIME" help:"Have the broker's scheduler deliver it after this long."`
	CorrelationID string        `name:"correlation-id" placeholder:"ID" help:"Set JMSCorrelationID."`
	JSON          bool          `name:"json" help:"Print each id as a line of JSON."`
	openWireFlags
}

func (c *sendCommand) Validate() error {
	_, err := parseProperties(c.Property)
	switch {
	case c.Priority > 9:
		return errors.New("--priority must be from 0 to 9")
	case c.TTL < 0 || c.Delay < 0:
		return errors.New("--ttl and --delay must not be negative")
	case c.Count == 0:
		return errors.New("--count must be at least 1")
	case c.Text != nil && c.File != nil:
		return errors.New("give a text or --file, and not both")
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

func (c *sendCommand) readBody(in io.Reader) ([]byte, error) {
	switch {
	case c.Text != nil:
		in = strings.NewReader(*c.Text)
	case c.File != nil:
		file, err := os.Open(*c.File)
		if err != nil {
			return nil, fmt.Errorf("--file: %w", err)
		}
		defer file.Close()
		in = file
	}
	if !c.Bytes {
		in = textfile.NewReader(in)
	}
	body, err := io.ReadAll(io.LimitReader(in, maxSendBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxSendBytes:
		return nil, fmt.Errorf("the message is larger than %s", size(maxSendBytes))
	case !c.Bytes && !utf8.Valid(body):
		return nil, errors.New("the text is not UTF-8; convert it, or give --bytes")
	}
	return body, nil
}

func (c *sendCommand) message(body []byte) (m *openwire.Message, err error) {
	m = client.NewBytes(body)
	if !c.Bytes {
		m.SetText(string(body))
	}
	optional := func(s string) openwire.NullString { return openwire.NullString{String: s, Valid: s != ""} }
	m.Persistent, m.Priority = !c.Transient, c.Priority
	m.GroupID, m.GroupSequence = optional(c.Group), c.GroupSeq
	m.CorrelationID, m.Type = optional(c.CorrelationID), optional(c.Type)
	if c.ReplyTo != "" {
		if m.ReplyTo, err = openwire.ParseDestination(c.ReplyTo, openwire.KindQueue); err != nil {
			return nil, fmt.Errorf("--reply-to: %w", err)
		}
	}
	properties, err := parseProperties(c.Property)
	if err == nil && c.Delay > 0 {
		properties[broker.DelayProperty] = c.Delay.Milliseconds()
	}
	return m, cmp.Or(err, service.SetProperties(m, properties))
}

func (c *sendCommand) Run(ctx context.Context, term *terminal) error {
	body, err := c.readBody(term.in)
	if err != nil {
		return err
	}
	m, err := c.message(body)
	if err != nil {
		return err
	}
	return c.withConnection(ctx, c.Queue, func(conn *client.Conn, to openwire.Destination) error {
		for sent := range c.Count {
			err := c.sendCopy(ctx, term, conn, to, *m)
			if err != nil && sent > 0 {
				return fmt.Errorf("stopped after %s: %w", count(int(sent), "message"), err)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *sendCommand) sendCopy(ctx context.Context, term *terminal, conn *client.Conn, to openwire.Destination, m openwire.Message) error {
	if c.TTL > 0 {
		m.Expiration = time.Now().Add(c.TTL).UnixMilli()
	}
	if err := conn.Send(ctx, to, &m); err != nil {
		return err
	}
	if c.JSON {
		return printJSONLine(term.out, map[string]string{"id": m.MessageID.String()})
	}
	_, err := fmt.Fprintln(term.out, m.MessageID)
	return err
}
