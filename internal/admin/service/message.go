package service

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// Message is a message as people and scripts see it.
type Message struct {
	ID                  string           `json:"id"`
	Position            browser.Position `json:"position,string,omitempty"` // in its queue, if the API browsed it
	Destination         string           `json:"destination"`
	OriginalDestination string           `json:"original_destination,omitempty"`
	ReplyTo             string           `json:"reply_to,omitempty"`
	CorrelationID       string           `json:"correlation_id,omitempty"`
	Type                string           `json:"type,omitempty"`
	Group               string           `json:"group,omitempty"`
	User                string           `json:"user,omitempty"`
	Timestamp           time.Time        `json:"timestamp,omitzero"`
	Expires             time.Time        `json:"expires,omitzero"`
	Priority            uint8            `json:"priority"`
	Persistent          bool             `json:"persistent"`
	Redeliveries        int32            `json:"redeliveries"`
	InFlight            bool             `json:"in_flight"`
	Cause               string           `json:"cause,omitempty"` // of a dead letter
	Properties          map[string]any   `json:"properties"`

	Kind      string `json:"kind"` // plain, bytes, map, object, stream, text or blob
	BodyBytes int    `json:"body_bytes"`
	// Body is a string for text and for a blob's URL, and an object or a list for
	// a map or a stream. Bytes and objects, which are never opened, are in base64.
	Body      any    `json:"body"`
	Truncated bool   `json:"truncated"`
	Error     string `json:"error,omitempty"` // why a part cannot be read

	// AddTypes sets these, by name or by a stream's index.
	PropertyTypes map[string]string `json:"property_types,omitempty"`
	BodyTypes     map[string]string `json:"body_types,omitempty"`
}

// Describe shows m, with at most maxBody bytes of its body.
func Describe(m *openwire.Message, maxBody int) Message {
	v := Message{
		ID: m.MessageID.String(), Destination: m.Destination.String(),
		OriginalDestination: m.OriginalDestination.String(), ReplyTo: m.ReplyTo.String(),
		CorrelationID: m.CorrelationID.String, Type: m.Type.String, Group: m.GroupID.String, User: m.UserID.String,
		Timestamp: timeOf(m.Timestamp), Expires: timeOf(m.Expiration),
		Priority: m.Priority, Persistent: m.Persistent, Redeliveries: m.RedeliveryCounter, Properties: map[string]any{},
		Kind: strings.ToLower(strings.TrimSuffix(m.Kind.String(), "Message")),
	}
	properties, err := m.Properties()
	for name, value := range properties {
		v.Properties[name] = Plain(value)
	}
	v.Cause, _ = properties[broker.CauseProperty].(string)
	if err == nil {
		err = v.setBody(m, maxBody)
	}
	if err != nil {
		v.Error = err.Error()
	}
	return v
}

// timeOf keeps a client's timestamp within the years that JSON's times can show.
func timeOf(millis int64) time.Time {
	if millis <= 0 {
		return time.Time{}
	}
	const last = 253402300799999 // 9999-12-31
	return time.UnixMilli(min(millis, last)).UTC()
}

func (v *Message) setBody(m *openwire.Message, maxBody int) error {
	raw, err := m.Bytes()
	if err != nil {
		return err
	}
	inflated := *m
	inflated.Content, inflated.Compressed = raw, false
	v.BodyBytes = len(raw)
	var body any
	switch m.Kind {
	case openwire.PlainMessage:
	case openwire.BlobMessage:
		if m.Blob != nil {
			body = m.Blob.RemoteBlobURL
		}
	case openwire.TextMessage:
		var text string
		text, err = inflated.Text()
		v.BodyBytes = len(text)
		if len(text) > maxBody {
			text = strings.Clone(strings.ToValidUTF8(text[:maxBody], ""))
		}
		body = text
	case openwire.MapMessage:
		if len(raw) <= maxBody {
			body, err = inflated.MapBody()
		}
	case openwire.StreamMessage:
		if len(raw) <= maxBody {
			body, err = inflated.StreamBody()
		}
	default:
		body = append([]byte{}, raw[:min(len(raw), maxBody)]...)
	}
	v.Body, v.Truncated = Plain(body), v.BodyBytes > maxBody
	return err
}

// Plain returns a property's value in a form that JSON can carry. It may change maps and lists in place.
func Plain(value any) any {
	switch v := value.(type) {
	case openwire.Char:
		return string(rune(v))
	case float32:
		if !finite(float64(v)) {
			return fmt.Sprint(v)
		}
	case float64:
		if !finite(v) {
			return fmt.Sprint(v)
		}
	case map[string]any:
		for key, each := range v {
			v[key] = Plain(each)
		}
	case []any:
		for i, each := range v {
			v[i] = Plain(each)
		}
	}
	return value
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// SetProperties moves JMSXGroupID and JMSXGroupSeq from properties to m's headers, and sets the rest.
// JMS calls those two properties, but clients and the broker look for them only in the headers.
func SetProperties(m *openwire.Message, properties map[string]any) error {
	if id, ok := properties["JMSXGroupID"]; ok {
		m.GroupID = openwire.NewString(fmt.Sprint(id))
	}
	if given, ok := properties["JMSXGroupSeq"]; ok {
		sequence, err := strconv.ParseInt(fmt.Sprint(given), 10, 32)
		if err != nil {
			return fmt.Errorf("JMSXGroupSeq: %w", err)
		}
		m.GroupSequence = int32(sequence)
	}
	delete(properties, "JMSXGroupID")
	delete(properties, "JMSXGroupSeq")
	return m.SetProperties(properties)
}

// Property returns the property that a decoded JSON value stands for. Whole numbers become longs.
func Property(value any) (any, error) {
	switch v := value.(type) {
	case string, bool:
		return v, nil
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n, nil
		}
		return v.Float64()
	}
	return nil, errors.New("it must be a string, a number or a boolean")
}
