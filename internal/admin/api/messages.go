package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// MaxRequestBytes bounds the body of any request but an import.
const MaxRequestBytes = 16 << 20

const (
	// reserveTimeout bounds the wait for memory, and leaves half of the request's minute for reading its body.
	reserveTimeout = 30 * time.Second
	// browseTimeout bounds a browse, which may have to read a whole queue to fill its page.
	browseTimeout  = 5 * time.Minute
	defaultMaxBody = 4 << 10
	// A page of messages ends early once it has about maxPageBytes.
	maxPageBytes = 16 << 20
)

func (c *call) browse() (any, error) {
	name, nameErr := c.destination()
	which, selectorErr := selection(c.query.text("selector"), c.query.all("id"))
	which.At = c.query.position("position")
	after := c.query.position("after")
	maxBody := c.query.number("max_body", defaultMaxBody, 0, maxPageBytes)
	result := CursorPage[service.Message]{Items: []service.Message{}, limit: c.query.limit()}
	if err := cmp.Or(nameErr, selectorErr, c.query.done()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), browseTimeout)
	defer cancel()
	bytes := 0
	err := c.Browse(ctx, name, which, after, func(found broker.Found) bool {
		if result.isFull() {
			result.setNext()
			return false
		}
		m := service.Describe(found.Message, maxBody)
		m.Position, m.InFlight = found.Position, found.InFlight
		result.add(m, found.Position)
		bytes += min(m.BodyBytes, maxBody) + len(found.Message.MarshalledProperties)
		if bytes >= maxPageBytes {
			result.limit = len(result.Items)
		}
		return true
	})
	return result, err
}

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
}

func (d *Draft) message(to openwire.Destination) (m *openwire.Message, err error) {
	optional := func(s string) openwire.NullString { return openwire.NullString{String: s, Valid: s != ""} }
	m = &openwire.Message{
		Destination: to, Persistent: d.Persistent == nil || *d.Persistent, Priority: *cmp.Or(d.Priority, new(uint8(4))),
		CorrelationID: optional(d.CorrelationID), Type: optional(d.Type), GroupID: optional(d.Group),
	}
	switch {
	case (d.Text == nil) == (d.Bytes == nil):
		return nil, invalid("a message needs text or bytes, and not both")
	case m.Priority > 9:
		return nil, invalid("priority is %d, but must be from 0 to 9", m.Priority)
	case d.TTLMs < 0 || d.TTLMs > math.MaxInt64/int64(time.Millisecond):
		return nil, invalid("ttl_ms is %d, which is no time to live", d.TTLMs)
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
	for name, value := range d.Properties {
		if d.Properties[name], err = service.Property(value); err != nil {
			return nil, invalid("property %.50q: %w", name, err)
		}
	}
	if err := m.SetProperties(d.Properties); err != nil {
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
	var request Draft
	if err := ReadJSON(c.r, &request); err != nil {
		return nil, err
	}
	m, err := request.message(name)
	if err != nil {
		return nil, err
	}
	id, err := c.Send(c.r.Context(), m, time.Duration(request.TTLMs)*time.Millisecond)
	return map[string]string{"id": id}, err
}

// reserveBody waits for the memory to read a large request, as a client's large frame does.
func (c *call) reserveBody(to openwire.Destination) (release func(), err error) {
	const small, copies = 128 << 10, 3 // as read, as decoded and as a message
	size := c.r.ContentLength
	if size < 0 || size > MaxRequestBytes {
		size = MaxRequestBytes
	}
	if size <= small {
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

func (c *call) deleteMessage() (any, error) {
	return c.withDestination(func(name openwire.Destination) error {
		var progress broker.Progress
		id := c.r.PathValue("id")
		err := c.Apply(c.r.Context(), broker.BulkOp{
			Action: broker.Purge, Queue: name, Selection: browser.Selection{IDs: []string{id}},
		}, &progress)
		switch {
		case err != nil, progress.Done.Load() > 0:
			return err
		case progress.InFlight.Load() > 0:
			return fmt.Errorf("message %.200s is %w: a consumer holds it", id, broker.ErrInUse)
		}
		return fmt.Errorf("message %.200s: %w in %s", id, broker.ErrNotFound, name)
	})
}

func (c *call) listJobs() (any, error) {
	after := c.query.position("after")
	result := CursorPage[broker.JobView]{Items: []broker.JobView{}, limit: c.query.limit()}
	if err := c.query.done(); err != nil {
		return nil, err
	}
	err := c.Jobs(c.r.Context(), after, func(job broker.JobView) bool {
		if result.isFull() {
			result.setNext()
			return false
		}
		result.add(job, job.Position)
		return true
	})
	return result, err
}

func (c *call) deleteJob() (any, error) { return nil, c.DeleteJob(c.r.Context(), c.r.PathValue("id")) }
