package messagejson

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/amqd/amqd/openwire"
)

// Parse reads one object. It refuses a field that it does not know, since that
// would be an edit that is lost. The result shares no memory with data.
func Parse(data []byte) (Record, error) {
	if err := checkUnicode(data); err != nil {
		return Record{}, err
	}
	f := readFields(bytes.TrimSpace(data))
	m := &openwire.Message{Priority: 4, Persistent: true}
	r := Record{Message: m}
	read(f, "position", &r.Position, parsePosition)
	read(f, "subscription", &r.Subscription, parseSubscription)
	read(f, "job", &r.Job, parseJob)
	f.headers(m)
	f.properties(m)
	f.body(m)
	f.trailer(m)
	if err := f.done(); err != nil {
		return Record{}, err
	}
	if r.Subscription != nil && r.Job != nil {
		return Record{}, errors.New(`a message has a "subscription" or a "job", and not both`)
	}
	return r, m.Validate()
}

// checkUnicode refuses what package json would silently replace with U+FFFD.
func checkUnicode(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8; save it as UTF-8")
	}
	unit := func(at int) uint64 {
		if at+6 > len(data) || data[at] != '\\' || data[at+1] != 'u' {
			return 0
		}
		n, _ := strconv.ParseUint(string(data[at+2:at+6]), 16, 16) // package json reports what is no number
		return n
	}
	for i := 0; i < len(data); i += 2 {
		next := bytes.IndexByte(data[i:], '\\')
		if next < 0 {
			break
		}
		i += next
		switch first := unit(i); {
		case first&0xfc00 == 0xd800 && unit(i+6)&0xfc00 == 0xdc00:
			i += 6
		case first&0xf800 == 0xd800:
			return fmt.Errorf(`%s is half a character; to keep it, write the string as in {"string":["before",%d,"after"]}`, data[i:i+6], first)
		}
	}
	return nil
}

// fields hands out the fields of an object, and remembers the first that is bad.
type fields struct {
	unread map[string]raw
	err    error
}

func readFields(object raw) *fields {
	f := new(fields)
	f.unread, f.err = parseObject(object)
	return f
}

func (f *fields) fail(err error) { f.err = cmp.Or(f.err, err) }

func (f *fields) has(name string) bool { return f.unread[name] != nil && !f.unread[name].isNull() }

// done returns what was wrong, a field that nobody asked for included.
func (f *fields) done() error {
	if f.err == nil && len(f.unread) > 0 {
		return fmt.Errorf("there is no field %.50q", slices.Min(slices.Collect(maps.Keys(f.unread))))
	}
	return f.err
}

// read leaves into as it is if the field is absent or null.
func read[T any](f *fields, name string, into *T, parse func(raw) (T, error)) {
	defer delete(f.unread, name)
	if !f.has(name) || f.err != nil {
		return
	}
	value, err := parse(f.unread[name])
	if err != nil {
		f.fail(fmt.Errorf("%s: %w", name, err))
		return
	}
	*into = value
}

// fromText makes a parser of a string's contents into one of a value.
func fromText[T any](parse func(string) (T, error)) func(raw) (T, error) {
	return func(value raw) (result T, err error) {
		text, err := parseText(value)
		if err != nil {
			return result, err
		}
		return parse(text)
	}
}

func (f *fields) headers(m *openwire.Message) {
	var id string
	read(f, "id", &id, parseText)
	m.MessageID = ParseID(id)
	m.ProducerID = m.MessageID.ProducerID
	read(f, "producer", &m.ProducerID, fromText(parseProducer))
	read(f, "destination", &m.Destination, fromText(parseDestination))
	read(f, "original_destination", &m.OriginalDestination, fromText(parseDestination))
	read(f, "reply_to", &m.ReplyTo, fromText(parseDestination))
	read(f, "correlation_id", &m.CorrelationID, parseHeader)
	read(f, "type", &m.Type, parseHeader)
	read(f, "group", &m.GroupID, parseHeader)
	read(f, "group_sequence", &m.GroupSequence, parseInteger[int32])
	read(f, "user", &m.UserID, parseHeader)
	read(f, "timestamp", &m.Timestamp, parseTime)
	read(f, "expires", &m.Expiration, parseTime)
	read(f, "broker_in_time", &m.BrokerInTime, parseTime)
	read(f, "priority", &m.Priority, parseInteger[uint8])
	read(f, "persistent", &m.Persistent, parseBool)
	read(f, "redeliveries", &m.RedeliveryCounter, parseInteger[int32])
	read(f, "transaction", &m.OriginalTransactionID, fromText(parseTransaction))
	read(f, "broker_path", &m.BrokerPath, func(value raw) ([]openwire.BrokerID, error) {
		return parseEach(value, fromText(func(id string) (openwire.BrokerID, error) { return openwire.BrokerID(id), nil }))
	})
}

func (f *fields) properties(m *openwire.Message) {
	f.refuseBoth("properties", "raw_properties")
	var properties map[string]any
	read(f, "properties", &properties, func(value raw) (map[string]any, error) { return parseEntries(value, 1) })
	f.fail(m.SetProperties(properties))
	read(f, "raw_properties", &m.MarshalledProperties, parseBytes)
}

func (f *fields) refuseBoth(readable, encoded string) {
	if f.has(readable) && f.has(encoded) {
		f.fail(fmt.Errorf("it has both %q and %q; delete the one that you do not want", readable, encoded))
	}
}

func (f *fields) body(m *openwire.Message) {
	kind, compressed := openwire.TextMessage, false
	read(f, "kind", &kind, fromText(parseKind))
	read(f, "compressed", &compressed, parseBool)
	if kind != openwire.BlobMessage {
		f.refuseBoth("body", "raw_body")
	}
	body := new(openwire.Message)
	read(f, "body", &body, func(value raw) (*openwire.Message, error) { return parseBody(kind, value) })
	m.Kind, m.Content, m.Blob, m.Compressed = kind, body.Content, body.Blob, compressed
	if compressed && m.Content != nil {
		f.fail(deflate(m))
	}
	read(f, "raw_body", &m.Content, parseBytes)
	if kind == openwire.BlobMessage && m.Blob == nil {
		f.fail(errors.New(`a blob needs a body, as in {"url":"http://..."}`))
	}
}

// parseBody returns a message that has only a body.
func parseBody(kind openwire.MessageKind, value raw) (m *openwire.Message, err error) {
	m = new(openwire.Message)
	switch kind {
	case openwire.PlainMessage:
		return nil, errors.New(`a plain message has none; give it another "kind"`)
	case openwire.BytesMessage, openwire.ObjectMessage:
		m.Content, err = parseBytes(value)
		return m, err
	case openwire.TextMessage:
		text, err := parseText(value)
		m.SetText(text)
		return m, err
	case openwire.MapMessage:
		entries, err := parseEntries(value, 1)
		if len(entries) == 0 {
			m.Content = make([]byte, 4) // a count of zero
			return m, err
		}
		return m, m.SetMapBody(entries)
	case openwire.StreamMessage:
		values, err := parseList(value, 1)
		if len(values) == 0 {
			m.Content = []byte{}
			return m, err
		}
		return m, m.SetStreamBody(values)
	}
	f := readFields(value)
	m.Blob = new(openwire.Blob)
	read(f, "url", &m.Blob.RemoteBlobURL, parseText)
	read(f, "mime_type", &m.Blob.MimeType, parseText)
	read(f, "deleted_by_broker", &m.Blob.DeletedByBroker, parseBool)
	return m, f.done()
}

// deflate compresses a body as the Java client does.
func deflate(m *openwire.Message) error {
	if len(m.Content) > maxInflatedBytes {
		return fmt.Errorf(`body: %w; take "compressed" out`, openwire.ErrBodyTooLarge)
	}
	var out bytes.Buffer
	if m.Kind == openwire.BytesMessage {
		out.Write(binary.BigEndian.AppendUint32(nil, uint32(len(m.Content))))
	}
	w := zlib.NewWriter(&out)
	_, _ = w.Write(m.Content) // a buffer takes everything
	_ = w.Close()
	m.Content = out.Bytes()
	return nil
}

func parseKind(name string) (openwire.MessageKind, error) {
	if i := slices.Index(kindNames, name); i >= 0 {
		return openwire.MessageKind(i), nil
	}
	return 0, fmt.Errorf("%.50q is none of %s", name, strings.Join(kindNames, ", "))
}

func parseDestination(text string) (openwire.Destination, error) {
	if strings.Contains(text, "?") { // cutting it off would name another destination
		return openwire.Destination{}, fmt.Errorf("%.100q contains '?'", text)
	}
	return openwire.ParseDestination(text, openwire.KindQueue)
}

func parseHeader(value raw) (openwire.NullString, error) {
	text, err := parseText(value)
	return openwire.NewString(text), err
}

// parseTime takes RFC 3339, or milliseconds since 1970.
func parseTime(value raw) (int64, error) {
	if millis, err := parseInteger[int64](value); err == nil {
		return millis, nil
	}
	text, _ := parseText(value)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} { // the second is that of date +%z
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t.UnixMilli(), nil
		}
	}
	return 0, fmt.Errorf(`%s is no time; write it with its zone, as in "2027-01-31T23:59:00Z", or as milliseconds since 1970`, value)
}

func parsePosition(value raw) (uint64, error) {
	position, err := strconv.ParseUint(numberText(value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s does not come from an export", value)
	}
	return position, nil
}

func parseSubscription(value raw) (*Subscription, error) {
	f, s := readFields(value), new(Subscription)
	read(f, "client_id", &s.ClientID, parseText)
	read(f, "name", &s.Name, parseText)
	read(f, "topic", &s.Topic, parseText)
	read(f, "selector", &s.Selector, parseText)
	read(f, "no_local", &s.NoLocal, parseBool)
	if err := f.done(); err != nil {
		return nil, err
	}
	if s.ClientID == "" || s.Name == "" || s.Topic == "" {
		return nil, errors.New(`it needs a "client_id", a "name" and a "topic"`)
	}
	return s, nil
}

func parseJob(value raw) (*Job, error) {
	f, j := readFields(value), new(Job)
	read(f, "due", &j.DueMillis, parseTime)
	read(f, "repeats_left", &j.RepeatsLeft, parseInteger[int64])
	read(f, "redelivery", &j.Redelivery, parseBool)
	if err := f.done(); err != nil {
		return nil, err
	}
	if j.DueMillis <= 0 || j.RepeatsLeft < -1 || j.RepeatsLeft > math.MaxInt32 {
		return nil, fmt.Errorf(`it needs a "due" time, and "repeats_left" from -1 to %d`, math.MaxInt32)
	}
	return j, nil
}
