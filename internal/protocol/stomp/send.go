package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/internal/protocol/stomp/xstream"
	"github.com/amqd/amqd/openwire"
)

// The headers that say what a body is.
const (
	headerMessageType         = "amq-msg-type"
	headerTransformation      = "transformation"
	headerTransformationError = "transformation-error"
)

const defaultPriority = 4

func (c *conn) send(f *frame.Frame) error {
	tx, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	c.sent++
	m := &openwire.Message{
		MessageID:  openwire.MessageID{ProducerID: c.producer, ProducerSequenceID: c.sent},
		ProducerID: c.producer, Priority: defaultPriority, Timestamp: c.readAt,
	}
	if tx != nil {
		m.TransactionID = tx.id
	}
	err = c.compose(m, f)
	c.reader.DropBody() // the send may block for long
	if err != nil {
		c.client.Refuse(m, err, c.replies.later()) // so that its transaction cannot commit without it
	} else {
		c.client.Send(m, c.replies.later())
	}
	return nil
}

// compose fills m from a SEND frame, and keeps nothing of the frame.
func (c *conn) compose(m *openwire.Message, f *frame.Frame) (err error) {
	if m.Destination, err = c.destination(f.Get("destination")); err != nil {
		return err
	}
	if c.properties == nil {
		c.properties = map[string]any{}
	}
	defer clear(c.properties)
	f.DropRepeats()
	for _, h := range f.Headers {
		if err := c.apply(m, h); err != nil {
			return err
		}
	}
	if err := setBody(m, f, c.properties); err != nil {
		return err
	}
	return m.SetProperties(c.properties)
}

// apply makes a header a field of m, or else a property. Classic takes the JMS names too.
func (c *conn) apply(m *openwire.Message, h frame.Header) (err error) {
	switch h.Name {
	case "destination", "transaction", "receipt", frame.ContentLength:
	case "message-id", "subscription", "ack", "redelivered", "JMSRedelivered", "JMSXDeliveryCount", "JMSXUserID":
		// These are the broker's to set, and come back when a client forwards a message whole.
	case "correlation-id", "JMSCorrelationID":
		m.CorrelationID = openwire.NewString(strings.Clone(h.Value))
	case "type", "JMSType":
		m.Type = openwire.NewString(strings.Clone(h.Value))
	case "JMSXGroupID":
		m.GroupID = openwire.NewString(strings.Clone(h.Value))
	case "JMSXGroupSeq":
		m.GroupSequence, err = integer[int32](h)
	case "expires", "JMSExpiration":
		m.Expiration, err = integer[int64](h)
	case "timestamp", "JMSTimestamp":
		m.Timestamp, err = integer[int64](h)
	case "priority", "JMSPriority":
		var priority int32
		priority, err = integer[int32](h)
		m.Priority = uint8(min(max(priority, 0), 9))
	case "persistent":
		m.Persistent = isTrue(h.Value)
	case "JMSDeliveryMode":
		m.Persistent = isTrue(h.Value) || h.Value == "2" || strings.EqualFold(h.Value, "PERSISTENT")
	case "JMSReplyTo":
		m.ReplyTo, err = c.resolve(h.Value)
	case "reply-to":
		if kind, _, _ := cutPrefix(strings.TrimSpace(h.Value)); kind != 0 {
			m.ReplyTo, err = c.resolve(h.Value)
			break
		}
		fallthrough // an address that only the applications understand
	default:
		c.properties[h.Name] = h.Value
	}
	return err
}

func isTrue(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }

func integer[T int8 | int32 | int64](h frame.Header) (T, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(h.Value), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, fmt.Errorf("%s is %.40q, but must be a whole number", h.Name, h.Value)
	case err != nil || int64(T(n)) != n:
		return 0, fmt.Errorf("%s is %.40q, which is out of range", h.Name, h.Value)
	}
	return T(n), nil
}

// setBody chooses the kind of message: bytes if the frame has a content-length,
// and otherwise text, unless a header says more.
func setBody(m *openwire.Message, f *frame.Frame, properties map[string]any) error {
	_, isBytes := f.Lookup(frame.ContentLength)
	if transformation := f.Get(headerTransformation); transformation != "" && !isBytes {
		done, err := transform(m, transformation, f.Body)
		if done {
			return nil
		}
		if err != nil {
			properties[headerTransformationError] = err.Error()
		}
	}
	kind := strings.ToLower(strings.TrimSpace(f.Get(headerMessageType)))
	switch {
	case kind != "" && kind != "text" && kind != "bytes":
		return fmt.Errorf("%s is %.40q, but must be text or bytes", headerMessageType, kind)
	case (kind == "text" || kind == "" && !isBytes) && utf8.Valid(f.Body):
		m.SetText(string(f.Body))
	case kind == "text":
		return fmt.Errorf("%s is text, but the body is not UTF-8", headerMessageType)
	default: // also for what a text message would garble
		m.SetBytes(bytes.Clone(f.Body))
	}
	return nil
}

// transform makes m a map message if it is asked to, and reports whether it did.
func transform(m *openwire.Message, transformation string, body []byte) (bool, error) {
	switch transformation {
	case "jms-map-json", "jms-map-xml":
		entries, err := xstream.ParseMap(body, notationOf(transformation))
		if err == nil {
			err = m.SetMapBody(entries)
		}
		return err == nil, err
	case "jms-object-json", "jms-object-xml":
		return false, errNoObjects
	}
	return false, nil
}

var errNoObjects = errors.New("the broker does not convert Java objects")

func notationOf(transformation string) xstream.Notation {
	if strings.HasSuffix(transformation, "json") {
		return xstream.JSON
	}
	return xstream.XML
}
