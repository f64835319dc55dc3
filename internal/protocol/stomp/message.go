package stomp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/internal/protocol/stomp/xstream"
	"github.com/amqd/amqd/openwire"
)

// A body is a message's content as a STOMP client gets it: text, unless it is binary.
type body struct {
	text           string
	bytes          []byte
	binary         bool
	transformation string // that made the text
}

// render decodes m's body. What cannot be decoded is passed on as it is stored, with the reason.
func render(m *openwire.Message, transformation string) (b body, err error) {
	isAdvisory := m.Type.String == "Advisory"
	switch m.Kind {
	case openwire.TextMessage:
		// Java's strings may hold half of a surrogate pair, which UTF-8 cannot.
		b.text, err = m.Text()
		if !utf8.ValidString(b.text) {
			b.text = strings.ToValidUTF8(b.text, "\uFFFD")
		}
	case openwire.MapMessage:
		if isAdvisory { // as the statistics are
			transformation = cmp.Or(transformation, "jms-map-xml")
		}
		var entries map[string]any
		entries, err = m.MapBody()
		b.transformation = specific(transformation, "map")
		b.text = xstream.FormatMap(entries, notationOf(b.transformation))
	case openwire.PlainMessage:
		if isAdvisory {
			b.transformation = specific(transformation, "advisory")
			b.text = xstream.FormatAdvisory(m.DataStructure, notationOf(b.transformation))
		}
	case openwire.BlobMessage:
		if m.Blob != nil {
			b.text = m.Blob.RemoteBlobURL
		}
	default:
		b.binary = true
		b.bytes, err = m.Bytes()
		if err == nil && m.Kind == openwire.ObjectMessage && transformation != "" {
			return b, errNoObjects
		}
	}
	if err != nil {
		b = body{binary: true, bytes: m.Content}
	}
	return b, err
}

// storedBody returns the part of m's content that render would only copy, or else nil.
func storedBody(m *openwire.Message) []byte {
	const lengthBytes = 4
	switch c := m.Content; {
	case m.Compressed || len(c) <= lengthBytes:
	case m.Kind == openwire.BytesMessage:
		return c
	case m.Kind == openwire.TextMessage:
		text := c[lengthBytes:]
		if int(binary.BigEndian.Uint32(c)) == len(text) && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
			return text
		}
	}
	return nil
}

// specific names the transformation for one kind of content, in the notation asked for or else JSON.
func specific(asked, content string) string {
	if strings.HasSuffix(asked, "xml") {
		return "jms-" + content + "-xml"
	}
	return "jms-" + content + "-json"
}

// buildMessage appends a MESSAGE frame, or only its head if the caller writes the stored body.
func (w *writer) buildMessage(s *subscription, item *broker.Outgoing, stored []byte) {
	b := &w.frames
	m := item.Message
	b.Begin("MESSAGE")
	if s.id != "" {
		b.Header("subscription", s.id)
	}
	if m == nil {
		b.Header("destination", w.c.temporaries.nameOf(s.info.Destination))
		b.Header("message-id", "0")
		b.Header("browser", "end")
		b.EndText("")
		return
	}
	id := m.MessageID.String()
	b.Header("destination", w.c.temporaries.nameOf(m.Destination))
	b.Header("message-id", id)
	if s.mode != ackAuto && b.Version == frame.V12 {
		b.Header("ack", strconv.FormatUint(item.Tag, 10)+ackSeparator+id)
	}
	if m.RedeliveryCounter > 0 {
		b.Header("redelivered", "true")
	}

	properties := propertiesOf(item)
	own, _ := properties[headerTransformation].(string)
	body := body{binary: m.Kind == openwire.BytesMessage}
	var err error
	if stored == nil {
		body, err = render(m, cmp.Or(s.transformation, own))
	}
	if err != nil {
		properties[headerTransformationError] = err.Error()
	} else if transformation := cmp.Or(body.transformation, s.transformation); transformation != "" && !body.binary {
		properties[headerTransformation] = transformation
	}
	w.buildFields(m, properties)
	w.names = slices.AppendSeq(w.names[:0], maps.Keys(properties))
	slices.Sort(w.names)
	for _, name := range w.names {
		if name != "" && !isProtected(name) {
			b.Header(name, javatext.Value(properties[name]))
		}
	}
	clear(w.names)
	switch {
	case stored != nil:
		b.EndHead(stored, body.binary)
	case body.binary:
		b.EndBytes(body.bytes)
	default:
		b.EndText(body.text)
	}
}

// isProtected reports whether clients act on a header, so that no property may pass for it.
func isProtected(name string) bool {
	switch name {
	case "destination", "message-id", "subscription", "ack", "redelivered", "browser", frame.ContentLength:
		return true
	}
	return false
}

// propertiesOf returns a message's properties as JMS lists them.
func propertiesOf(item *broker.Outgoing) map[string]any {
	m := item.Message
	properties, err := m.Properties()
	if err != nil { // the broker accepts no such message
		properties = map[string]any{headerTransformationError: err.Error()}
	}
	if m.UserID.Valid {
		properties["JMSXUserID"] = m.UserID.String
	}
	if m.GroupID.Valid {
		properties["JMSXGroupID"], properties["JMSXGroupSeq"] = m.GroupID.String, m.GroupSequence
	}
	if item.FirstInGroup {
		properties["JMSXGroupFirstForConsumer"] = true
	}
	return properties
}

// buildFields adds the JMS headers. As in Classic, each gives way to a property of its name.
func (w *writer) buildFields(m *openwire.Message, properties map[string]any) {
	number := func(name string, value int64) {
		if _, taken := properties[name]; !taken {
			w.frames.Number(name, value)
		}
	}
	text := func(name, value string) {
		if _, taken := properties[name]; !taken {
			w.frames.Header(name, value)
		}
	}
	number("expires", m.Expiration)
	number("priority", int64(m.Priority))
	number("timestamp", m.Timestamp)
	if m.Persistent {
		text("persistent", "true")
	}
	if m.CorrelationID.Valid {
		text("correlation-id", m.CorrelationID.String)
	}
	if m.Type.Valid {
		text("type", m.Type.String)
	}
	if !m.ReplyTo.IsZero() {
		text("reply-to", w.c.temporaries.nameOf(m.ReplyTo))
	}
	if !m.OriginalDestination.IsZero() {
		text("original-destination", w.c.temporaries.nameOf(m.OriginalDestination))
	}
}
