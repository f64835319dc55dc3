package messagejson

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	// maxOpenedBytes bounds the maps, streams and properties that are written value
	// by value, since each value takes many times its size in memory and in JSON.
	maxOpenedBytes = 8 << 20
	// maxInflatedBytes and maxInflation are the most that openwire inflates, and that deflate can expand by.
	maxInflatedBytes, maxInflation = 64 << 20, 1032
	// lastMillis ends the year 9999, the last that RFC 3339 can show.
	lastMillis = 253402300799999
)

// WriteBytes estimates the memory that Write needs for m, beyond m itself.
func WriteBytes(m *openwire.Message) int64 {
	body := int64(len(m.Content))
	if m.Compressed {
		body = min(maxInflation*body, maxInflatedBytes)
	}
	return 2 * (body + int64(len(m.MarshalledProperties)))
}

// Write writes r as one line. It does not flush w.
func Write(w *bufio.Writer, r Record) error {
	e := &encoder{Writer: w}
	e.raw("{")
	e.place(r)
	e.headers(r.Message)
	e.properties(r.Message)
	e.trailer(r.Message)
	e.body(r.Message)
	_, err := w.WriteString("}\n") // w has kept its first error
	return err
}

// An encoder writes the fields of one object.
type encoder struct {
	*bufio.Writer
	begun bool
}

func (e *encoder) raw(text string) { _, _ = e.WriteString(text) }

func (e *encoder) name(name string) {
	if e.begun {
		e.raw(",")
	}
	e.begun = true
	e.quoted(name)
	e.raw(":")
}

// object writes a field that is an object, whose own fields fill writes.
func (e *encoder) object(name string, fill func(*encoder)) {
	e.name(name)
	e.raw("{")
	fill(&encoder{Writer: e.Writer})
	e.raw("}")
}

func (e *encoder) textField(name, text string) {
	e.name(name)
	e.text(text)
}

func (e *encoder) intField(name string, n int64) {
	e.name(name)
	e.integer(n)
}

func (e *encoder) boolField(name string, b bool) {
	e.name(name)
	e.raw(strconv.FormatBool(b))
}

func (e *encoder) optionalText(name string, s openwire.NullString) {
	if s.Valid {
		e.textField(name, s.String)
	}
}

func (e *encoder) optionalDestination(name string, d openwire.Destination) {
	if !d.IsZero() {
		e.textField(name, destinationText(d))
	}
}

func (e *encoder) optionalTime(name string, millis int64) {
	switch {
	case millis < 0 || millis > lastMillis:
		e.intField(name, millis)
	case millis > 0:
		e.textField(name, time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z"))
	}
}

func (e *encoder) place(r Record) {
	m := r.Message
	if m.MessageID != (openwire.MessageID{}) {
		e.textField("id", m.MessageID.String())
	}
	if r.Position != 0 {
		e.textField("position", strconv.FormatUint(r.Position, 10))
	}
	e.optionalDestination("destination", m.Destination)
	if s := r.Subscription; s != nil {
		e.object("subscription", func(e *encoder) {
			e.textField("client_id", s.ClientID)
			e.textField("name", s.Name)
			e.textField("topic", s.Topic)
			e.optionalText("selector", openwire.NullString{String: s.Selector, Valid: s.Selector != ""})
			if s.NoLocal {
				e.boolField("no_local", true)
			}
		})
	}
	if j := r.Job; j != nil {
		e.object("job", func(e *encoder) {
			e.optionalTime("due", j.DueMillis)
			e.intField("repeats_left", j.RepeatsLeft)
			if j.Redelivery {
				e.boolField("redelivery", true)
			}
		})
	}
}

func (e *encoder) headers(m *openwire.Message) {
	e.optionalDestination("original_destination", m.OriginalDestination)
	e.optionalDestination("reply_to", m.ReplyTo)
	e.optionalText("correlation_id", m.CorrelationID)
	e.optionalText("type", m.Type)
	e.optionalText("group", m.GroupID)
	if m.GroupSequence != 0 {
		e.intField("group_sequence", int64(m.GroupSequence))
	}
	e.optionalText("user", m.UserID)
	e.optionalTime("timestamp", m.Timestamp)
	e.optionalTime("expires", m.Expiration)
	e.intField("priority", int64(m.Priority))
	e.boolField("persistent", m.Persistent)
	if m.RedeliveryCounter != 0 {
		e.intField("redeliveries", int64(m.RedeliveryCounter))
	}
	e.optionalTime("broker_in_time", m.BrokerInTime)
	if m.ProducerID != ParseID(m.MessageID.String()).ProducerID {
		e.textField("producer", m.ProducerID.String())
	}
	if tx := cmp.Or(m.OriginalTransactionID, m.TransactionID); tx != nil { // as JMSXProducerTXID chooses
		e.textField("transaction", transactionText(tx))
	}
	if len(m.BrokerPath) > 0 {
		path := make([]any, len(m.BrokerPath))
		for i, id := range m.BrokerPath {
			path[i] = string(id)
		}
		e.name("broker_path")
		e.list(path)
	}
}

func (e *encoder) properties(m *openwire.Message) {
	encoded, _ := openwire.Trailer(m)
	if len(encoded) <= maxOpenedBytes {
		if properties, err := m.Properties(); err == nil && isWholeMap(properties, encoded) {
			e.name("properties")
			e.entries(properties)
			return
		}
	}
	e.name("raw_properties")
	e.base64(encoded)
}

// isWholeMap reports whether a JSON object can stand for an encoded map. None can if it has a name twice.
func isWholeMap(entries map[string]any, encoded []byte) bool {
	return hasUnicodeNames(entries) && (len(encoded) == 0 || int(int32(binary.BigEndian.Uint32(encoded))) == len(entries))
}

func (e *encoder) body(m *openwire.Message) {
	if m.Compressed {
		e.boolField("compressed", true)
	}
	e.textField("kind", kindNames[m.Kind])
	if b := m.Blob; b != nil {
		e.object("body", func(e *encoder) {
			e.textField("url", b.RemoteBlobURL)
			e.textField("mime_type", b.MimeType)
			e.boolField("deleted_by_broker", b.DeletedByBroker)
		})
	}
	if m.Content == nil {
		return
	}
	write, ok := e.open(m)
	if !ok {
		e.name("raw_body")
		e.base64(m.Content)
		return
	}
	e.name("body")
	write()
}

// open decodes m's body, and returns what writes it. It reports false if JSON would lose some of it.
func (e *encoder) open(m *openwire.Message) (write func(), ok bool) {
	content, err := m.Bytes()
	if err != nil || m.Compressed && len(m.Content) == 0 {
		return nil, false
	}
	inflated := &openwire.Message{Kind: m.Kind, Content: content}
	switch small := len(content) <= maxOpenedBytes; {
	case m.Kind == openwire.BytesMessage, m.Kind == openwire.ObjectMessage:
		return func() { e.base64(content) }, true
	case m.Kind == openwire.TextMessage && len(content) >= 4 && int(binary.BigEndian.Uint32(content)) == len(content)-4:
		text, err := inflated.Text()
		return func() { e.text(text) }, err == nil && (small || hasFewEscapes(text))
	case m.Kind == openwire.MapMessage && small && len(content) > 0:
		entries, err := inflated.MapBody()
		return func() { e.entries(entries) }, err == nil && isWholeMap(entries, content)
	case m.Kind == openwire.StreamMessage && small:
		values, err := inflated.StreamBody()
		return func() { e.list(values) }, err == nil && isFlat(values)
	}
	return nil, false
}
