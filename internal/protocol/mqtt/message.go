package mqtt

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// The JMS properties that hold parts of a PUBLISH.
const (
	qosProperty         = "ActiveMQ.MQTT.QoS"
	retainFlagProperty  = "ActiveMQ.MQTT.Retain" // stays on the message, for Retain As Published
	contentTypeProperty = "content-type"         // as STOMP has it
)

const (
	defaultPriority = 4
	// trailerLetter marks the trailer that keeps user properties which JMS properties cannot: in order, repeated or reserved.
	trailerLetter = 'M'
	// binaryPrefix begins a JMSCorrelationID whose correlation data is not text.
	binaryPrefix = "base64:"
)

// plainProperties are those of the usual message, by its QoS.
var plainProperties = func() (encoded [3][]byte) {
	for qos := range encoded {
		one, _ := openwire.AppendEntry(nil, qosProperty, int32(qos)) // an int32 never fails
		encoded[qos] = slices.Clip(one)
	}
	return encoded
}()

// newMessage makes a message, still without ids, of a PUBLISH or a will. It keeps payload.
func newMessage(p *packet.Packet, to openwire.Destination, payload []byte, now int64) (*openwire.Message, error) {
	m := &openwire.Message{Destination: to, Persistent: p.QoS > 0, Priority: defaultPriority, Timestamp: now}
	props := &p.Properties
	switch {
	case !props.IsText:
		m.SetBytes(payload)
	case !utf8.Valid(payload):
		return nil, packet.Errorf(packet.InvalidPayload, "the payload is said to be UTF-8, and is not")
	case len(payload) == 0:
		m.Kind = openwire.TextMessage // without content, so that it clears a retained message
	default:
		m.SetText(string(payload))
	}
	if props.MessageExpiry.Set {
		m.Expiration = now + int64(props.MessageExpiry.Value)*1000
	}
	if props.ResponseTopic != "" {
		m.ReplyTo = destinationOf(props.ResponseTopic)
	}
	if props.CorrelationData != nil {
		m.CorrelationID = openwire.NewString(correlationID(props.CorrelationData))
	}
	return m, setProperties(m, p)
}

func setProperties(m *openwire.Message, p *packet.Packet) error {
	user := p.Properties.User
	if !p.Retain && p.Properties.ContentType == "" && len(user) == 0 {
		m.MarshalledProperties = plainProperties[p.QoS]
		return nil
	}
	properties := map[string]any{qosProperty: int32(p.QoS)}
	if p.Retain {
		properties[broker.RetainProperty], properties[retainFlagProperty] = true, true
	}
	if p.Properties.ContentType != "" {
		properties[contentTypeProperty] = p.Properties.ContentType
	}
	for _, u := range slices.Backward(user) { // of a repeated name, selectors see the first value
		if !isReserved(u.Name) {
			properties[u.Name] = u.Value
		}
	}
	if err := m.SetProperties(properties); err != nil {
		return fmt.Errorf("%w: %w", broker.ErrInvalidMessage, err)
	}
	if len(user) > 1 || len(user) == 1 && isReserved(user[0].Name) {
		kept := packet.Properties{User: user}
		openwire.SetTrailer(m, m.MarshalledProperties, kept.Append([]byte{trailerLetter}))
	}
	return nil
}

// isReserved reports whether a JMS property means something else than a user property of that name.
func isReserved(name string) bool {
	return name == "" || name == contentTypeProperty || strings.HasPrefix(name, "ActiveMQ.") || strings.HasPrefix(name, "JMS")
}

// correlationID holds all of the data, since a JMS responder copies nothing else.
func correlationID(data []byte) string {
	if utf8.Valid(data) && !bytes.HasPrefix(data, []byte(binaryPrefix)) {
		return string(data)
	}
	return binaryPrefix + base64.StdEncoding.EncodeToString(data)
}

func correlationData(id string) []byte {
	if encoded, ok := strings.CutPrefix(id, binaryPrefix); ok {
		if data, err := base64.StdEncoding.DecodeString(encoded); err == nil && correlationID(data) == id {
			return data
		}
	}
	return append([]byte{}, id...)
}

// qosOf returns the QoS at which m was published. One from another protocol is acknowledged, as at QoS 1.
func qosOf(m *openwire.Message) uint8 {
	value, ok := m.Lookup(qosProperty)
	switch {
	case !ok:
		return 1
	case value.Kind() != openwire.StringValue:
		return uint8(min(max(value.Int(), 0), 2))
	case value.Text() == "0" || value.Text() == "2": // as a STOMP header is
		return value.Text()[0] - '0'
	}
	return 1
}

func isTrue(m *openwire.Message, property string) bool {
	value, ok := m.Lookup(property)
	return ok && value.Kind() == openwire.BoolValue && value.Bool()
}

// isPlain reports whether m has no property but its QoS.
func isPlain(m *openwire.Message) bool {
	return slices.ContainsFunc(plainProperties[:], func(plain []byte) bool { return bytes.Equal(plain, m.MarshalledProperties) })
}

// describe fills in what version 5 says of m besides its payload. It leaves out what MQTT's strings cannot hold.
func describe(props *packet.Properties, m *openwire.Message, now int64) {
	props.IsText = m.Kind == openwire.TextMessage
	if m.Expiration > 0 {
		left := (m.Expiration - now + 999) / 1000
		props.MessageExpiry = packet.Seconds{Value: uint32(min(max(left, 0), math.MaxUint32)), Set: true}
	}
	if to := m.ReplyTo; !to.IsZero() && !to.IsComposite() && packet.IsString(topicOf(to)) {
		props.ResponseTopic = topicOf(to)
	}
	if m.CorrelationID.Valid && len(m.CorrelationID.String) <= math.MaxUint16 {
		props.CorrelationData = correlationData(m.CorrelationID.String)
	}
	if isPlain(m) {
		return
	}
	if value, ok := m.Lookup(contentTypeProperty); ok && value.Kind() == openwire.StringValue && packet.IsString(value.Text()) {
		props.ContentType = value.Text()
	}
	props.User = userProperties(m)
}

func userProperties(m *openwire.Message) (user []packet.UserProperty) {
	encoded, trailer := openwire.Trailer(m)
	if len(trailer) > 0 && trailer[0] == trailerLetter {
		if kept, ok := packet.ParseMessageProperties(trailer[1:]); ok {
			return kept.User
		}
	}
	entries, err := openwire.Entries(encoded)
	if err != nil {
		return nil
	}
	for name, value := range entries {
		text, isScalar := scalarText(value.Any())
		if isScalar && !isReserved(name) && packet.IsString(name) && packet.IsString(text) && len(user) < packet.MaxUserProperties {
			user = append(user, packet.UserProperty{Name: name, Value: text})
		}
	}
	return user
}

// scalarText returns a value as Java prints it, and whether it is a string, a number or a boolean.
func scalarText(value any) (string, bool) {
	switch v := value.(type) {
	case nil:
		return "null", false
	case float32:
		return javatext.Float(float64(v), 32), true
	case float64:
		return javatext.Float(v, 64), true
	case openwire.Char:
		return string(rune(v)), true
	case []byte, []any, map[string]any:
		return fmt.Sprint(v), false
	}
	return fmt.Sprint(value), true
}

// storedPayload returns m's payload, if its Content holds that as it is.
func storedPayload(m *openwire.Message) (payload []byte, ok bool) {
	switch {
	case m.Compressed || m.Kind == openwire.MapMessage:
		return nil, len(m.Content) == 0
	case m.Kind != openwire.TextMessage || len(m.Content) == 0:
		return m.Content, true
	case len(m.Content) < 4 || int(binary.BigEndian.Uint32(m.Content)) != len(m.Content)-4:
		return nil, false
	}
	return m.Content[4:], utf8.Valid(m.Content[4:]) // where Java's UTF-8 differs, it is not valid
}

// convertedPayload returns any other payload: text in UTF-8, a map as Java prints one, and else the body's bytes.
func convertedPayload(m *openwire.Message) ([]byte, error) {
	switch m.Kind {
	case openwire.TextMessage:
		text, err := m.Text()
		return []byte(strings.ToValidUTF8(text, "\uFFFD")), err
	case openwire.MapMessage:
		entries, err := m.MapBody()
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			text, _ := scalarText(entries[name])
			pairs = append(pairs, name+"="+text)
		}
		return []byte("{" + strings.Join(pairs, ", ") + "}"), err
	}
	return m.Bytes()
}

var errNoTopicName = errors.New("its destination has no name in MQTT")
