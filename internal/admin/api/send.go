package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"mime/multipart"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/textfile"
	"github.com/amqd/amqd/openwire"
)

const (
	// reserveTimeout bounds the wait for memory, and leaves half of the request's minute for reading its body.
	reserveTimeout = 30 * time.Second
	maxCount       = 1000
)

// Draft is the body of a send. Like Order, it has the name of its schema in openapi.yaml.
type Draft struct {
	Text          *string        `json:"text"`
	Bytes         []byte         `json:"bytes"`
	Properties    map[string]any `json:"properties"`
	Persistent    *bool          `json:"persistent"` // true if absent
	Priority      *uint8         `json:"priority"`   // 4 if absent
	TTLMs         int64          `json:"ttl_ms"`
	CorrelationID string         `json:"correlation_id"`
	ReplyTo       string         `json:"reply_to"`
	Type          string         `json:"type"`
	Group         string         `json:"group"`
	GroupSequence int32          `json:"group_sequence"`
	DelayMs       int64          `json:"delay_ms"`
	Count         *int           `json:"count"` // 1 if absent

	// Message is a whole one, of any kind, as package messagejson reads it.
	Message json.RawMessage `json:"message"`
}

// Sent is the answer to a send.
type Sent struct {
	ID  string   `json:"id"`            // of the first message
	IDs []string `json:"ids,omitempty"` // of them all, if a count was given
}

func (d *Draft) message(to openwire.Destination) (m *openwire.Message, err error) {
	optional := func(s string) openwire.NullString { return openwire.NullString{String: s, Valid: s != ""} }
	m = &openwire.Message{
		Destination: to, Persistent: d.Persistent == nil || *d.Persistent, Priority: *cmp.Or(d.Priority, new(uint8(4))),
		CorrelationID: optional(d.CorrelationID), Type: optional(d.Type), GroupID: optional(d.Group), GroupSequence: d.GroupSequence,
	}
	switch {
	case d.Message == nil && (d.Text == nil) == (d.Bytes == nil):
		return nil, invalid("a message needs text or bytes, and not both")
	case m.Priority > 9:
		return nil, invalid("priority is %d, but must be from 0 to 9", m.Priority)
	case d.TTLMs < 0 || d.TTLMs > math.MaxInt64/int64(time.Millisecond):
		return nil, invalid("ttl_ms is %d, which is no time to live", d.TTLMs)
	case d.DelayMs < 0:
		return nil, invalid("delay_ms must not be negative")
	case d.Count != nil && (*d.Count < 1 || *d.Count > maxCount):
		return nil, invalid("count is %d, but must be from 1 to %d", *d.Count, maxCount)
	case d.Message != nil:
		return d.wholeMessage(to)
	case d.Text != nil:
		m.SetText(*d.Text)
	default:
		m.SetBytes(d.Bytes)
	}
	if d.ReplyTo != "" {
		if m.ReplyTo, err = parseDestination(d.ReplyTo, openwire.KindQueue); err != nil {
			return nil, err
		}
	}
	properties := map[string]any{}
	if d.DelayMs > 0 {
		properties[broker.DelayProperty] = d.DelayMs
	}
	for name, value := range d.Properties {
		if properties[name], err = service.Property(value); err != nil {
			return nil, invalid("property %.50q: %w", name, err)
		}
	}
	if err := service.SetProperties(m, properties); err != nil {
		return nil, invalid("%w", err)
	}
	return m, nil
}

func (c *call) send() (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	release, err := c.reserveBody(name)
	if err != nil {
		return nil, err
	}
	defer release()
	request, err := readDraft(c.r)
	if err != nil {
		return nil, err
	}
	m, err := request.message(name)
	if err != nil {
		return nil, err
	}
	ttl := time.Duration(request.TTLMs) * time.Millisecond
	if request.Count == nil {
		id, err := c.Send(c.r.Context(), m, ttl)
		return Sent{ID: id}, err
	}
	return c.sendCopies(m, ttl, *request.Count)
}

func (c *call) sendCopies(m *openwire.Message, ttl time.Duration, count int) (sent Sent, err error) {
	for range count {
		id, err := "", context.Cause(c.r.Context())
		if err == nil {
			id, err = c.Send(c.r.Context(), new(*m), ttl)
		}
		if err != nil {
			return sent, fmt.Errorf("stopped after %d messages: %w", len(sent.IDs), err)
		}
		sent.IDs = append(sent.IDs, id)
	}
	sent.ID = sent.IDs[0]
	return sent, nil
}

// reserveBody waits for the memory to read a large request, as a client's large frame does.
func (c *call) reserveBody(to openwire.Destination) (release func(), err error) {
	const copies = 3 // as read, as decoded and as a message
	size := c.r.ContentLength
	if size < 0 || size > MaxRequestBytes {
		size = MaxRequestBytes
	}
	if size <= smallBytes {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), reserveTimeout)
	defer cancel()
	release, err = c.ReserveSend(ctx, to, copies*size)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w: other large messages have kept this one waiting for memory; send it again", broker.ErrNoSpace)
	}
	return release, err
}

// readDraft takes JSON, or a form such as curl's -F makes: the JSON as "draft", and a file as "text" or "bytes".
func readDraft(r *http.Request) (d Draft, err error) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		err := ReadJSON(r, &d)
		return d, err
	}
	form, err := r.MultipartReader()
	seen := map[string]bool{}
	for err == nil {
		var part *multipart.Part
		if part, err = form.NextPart(); err == io.EOF { //nolint:errorlint // a form that is cut short gives a wrapped one
			return d, nil
		} else if err != nil {
			break
		}
		if seen[part.FormName()] {
			return d, invalid("the form has %q twice", part.FormName())
		}
		seen[part.FormName()] = true
		if err := d.readPart(part); err != nil {
			return d, err
		}
	}
	return d, invalid("the form: %w", err)
}

func (d *Draft) readPart(part *multipart.Part) (err error) {
	switch part.FormName() {
	case "draft":
		return decodeJSON(part, d)
	case "bytes":
		d.Bytes, err = io.ReadAll(part)
	case "text":
		var text []byte
		text, err = io.ReadAll(textfile.NewReader(part))
		if err == nil && !utf8.Valid(text) {
			return invalid(`the text is not UTF-8; convert it, or send it as "bytes"`)
		}
		d.Text = new(string(text))
	default:
		return invalid(`the form has the part %.50q, and may have "draft", and "text" or "bytes"`, part.FormName())
	}
	if err != nil {
		return invalid("the form: %w", err)
	}
	return nil
}
