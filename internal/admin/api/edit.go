package api

import (
	"encoding/json"
	"net/http"
	"reflect"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

// Edit is the body of a replacement.
type Edit struct {
	Message json.RawMessage `json:"message"`
	Retry   bool            `json:"retry"`
}

// Replaced is the answer to an Edit.
type Replaced struct {
	ID          string `json:"id"`
	Destination string `json:"destination"`
}

func (c *call) replace() (any, error) {
	queue, err := c.destination()
	if err != nil {
		return nil, err
	}
	body := &largeBody{call: c}
	defer body.close()
	var edit broker.Replacement
	to, err := c.Replace(c.r.Context(), queue, func(reserve service.Reserve) (_ broker.Replacement, err error) {
		if err = body.open(reserve); err == nil {
			edit, err = readEdit(c.r)
		}
		return edit, err
	})
	if err != nil {
		return nil, err
	}
	return Replaced{edit.Message.MessageID.String(), to.String()}, nil
}

func readEdit(r *http.Request) (broker.Replacement, error) {
	var given Edit
	if err := ReadJSON(r, &given); err != nil {
		return broker.Replacement{}, err
	}
	record, err := parseMessage(given.Message)
	if err == nil && record.Message.MessageID == (openwire.MessageID{}) {
		err = invalid(`the message needs the "id" of the one that it replaces`)
	}
	return broker.Replacement{At: browser.Position(record.Position), Message: record.Message, Retry: given.Retry}, err
}

// parseMessage reads the field "message" of a send or an Edit.
func parseMessage(encoded json.RawMessage) (messagejson.Record, error) {
	if encoded == nil {
		return messagejson.Record{}, invalid(`the body needs a "message"`)
	}
	record, err := messagejson.Parse(encoded)
	switch {
	case err != nil:
		return record, invalid("message: %w", err)
	case record.Job != nil, record.Subscription != nil:
		return record, invalid(`message: only an import takes a "job" or a "subscription"`)
	}
	return record, nil
}

// wholeMessage returns the message of a Draft that has one, as a new send.
func (d *Draft) wholeMessage(to openwire.Destination) (*openwire.Message, error) {
	others := *d
	others.Message, others.TTLMs, others.DelayMs, others.Count = nil, 0, 0, nil
	if !reflect.ValueOf(others).IsZero() {
		return nil, invalid(`beside "message", a send takes only ttl_ms, delay_ms and count`)
	}
	record, err := parseMessage(d.Message)
	if err != nil {
		return nil, err
	}
	m := record.Message
	if m.Priority > 9 {
		return nil, invalid("priority is %d, but must be from 0 to 9", m.Priority)
	}
	m.MessageID, m.Destination, m.RedeliveryCounter = openwire.MessageID{}, to, 0
	openwire.DropTrailer(m) // which has the old id
	properties, err := m.Properties()
	if err == nil {
		if d.DelayMs > 0 {
			properties[broker.DelayProperty] = d.DelayMs
		}
		err = service.SetProperties(m, properties)
	}
	if err != nil {
		return nil, invalid("%w", err)
	}
	return m, nil
}
