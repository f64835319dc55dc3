package openwire

import (
	"errors"
	"fmt"
	"iter"
)

// MessageKind says how a message's Content is laid out.
type MessageKind uint8

// The kinds of message, after their JMS interfaces.
const (
	PlainMessage MessageKind = iota // no body
	BytesMessage
	MapMessage
	ObjectMessage // a serialized Java object, which this package never opens
	StreamMessage
	TextMessage
	BlobMessage // the body is elsewhere; see Message.Blob
)

// String returns the name of the constant, such as "TextMessage".
func (k MessageKind) String() string {
	if k > BlobMessage {
		return fmt.Sprintf("MessageKind(%d)", uint8(k))
	}
	return [...]string{"Plain", "Bytes", "Map", "Object", "Stream", "Text", "Blob"}[k] + "Message"
}

// A Message is a JMS message of any kind.
//
// Content and MarshalledProperties stay as they arrived, whatever the format. The
// setters replace them and nothing changes them in place, so a shallow copy of a
// Message may be edited while the original is being read.
type Message struct {
	Header

	// The small fields come together to keep a Message within 512 bytes.
	Kind                  MessageKind
	Priority              uint8 // 0 to 9; JMS producers default to 4
	Persistent            bool
	Compressed            bool // Content is deflated
	ReceivedByDFBridge    bool
	Droppable             bool
	GroupFirstForConsumer bool
	GroupSequence         int32
	RedeliveryCounter     int32

	MessageID             MessageID
	ProducerID            ProducerID
	Destination           Destination
	TransactionID         TransactionID
	OriginalDestination   Destination
	OriginalTransactionID TransactionID
	ReplyTo               Destination
	TargetConsumerID      ConsumerID

	GroupID       NullString
	CorrelationID NullString
	Type          NullString
	UserID        NullString

	// Times are milliseconds since 1970.
	Timestamp     int64
	Expiration    int64 // 0 for never
	Arrival       int64
	BrokerInTime  int64
	BrokerOutTime int64

	BrokerPath []BrokerID
	Cluster    []BrokerID

	Content              []byte // nil and empty differ
	MarshalledProperties []byte
	DataStructure        DataStructure // what an advisory is about
	Blob                 *Blob         // only in a BlobMessage
}

// Blob says where the body of a BlobMessage is kept.
type Blob struct {
	RemoteBlobURL   string
	MimeType        string
	DeletedByBroker bool
}

// Size returns the bytes that m counts for in a producer's window.
func (m *Message) Size() int {
	const overhead = 1024
	return overhead + len(m.MarshalledProperties) + len(m.Content)
}

// Properties decodes all properties into a new map, which is never nil.
// [ValueKind] lists the types of its values.
func (m *Message) Properties() (map[string]any, error) {
	properties, err := decodeMap(m.MarshalledProperties)
	if err != nil {
		return nil, fmt.Errorf("message properties: %w", err)
	}
	if properties == nil {
		properties = make(map[string]any)
	}
	return properties, nil
}

// Property returns one property, and whether the message has it.
func (m *Message) Property(name string) (any, bool) {
	v, ok := m.Lookup(name)
	return v.Any(), ok
}

// Lookup is [Message.Property] without allocation. It finds nothing past a
// malformed entry.
func (m *Message) Lookup(name string) (Value, bool) {
	if len(m.MarshalledProperties) == 0 {
		return Value{}, false
	}
	c := cursor{data: m.MarshalledProperties}
	plain := isPlain(name)
	for n := c.entries(); n > 0; n-- {
		key, v := c.shortBytes(), c.value(1)
		if c.err != nil {
			break
		}
		if string(key) == name || !plain && (Value{data: key}).Text() == name {
			return v, true
		}
	}
	return Value{}, false
}

// PropertyNames yields the names of m's properties, up to any malformed entry.
func PropertyNames(m *Message) iter.Seq[string] {
	return func(yield func(string) bool) {
		if len(m.MarshalledProperties) == 0 {
			return
		}
		c := cursor{data: m.MarshalledProperties}
		for n := c.entries(); n > 0; n-- {
			key, _ := c.shortBytes(), c.value(1)
			if c.err != nil || !yield(Value{data: key}.Text()) {
				return
			}
		}
	}
}

// SetProperties replaces all properties. Values have the types that [ValueKind]
// lists; an int is sent as a long. After an error m is unchanged.
func (m *Message) SetProperties(properties map[string]any) error {
	_, trailer := Trailer(m)
	if len(properties) == 0 && trailer == nil {
		m.MarshalledProperties = nil
		return nil
	}
	data, err := appendMap(make([]byte, 0, 32*len(properties)), properties, 1)
	if err != nil {
		return fmt.Errorf("message property %w", err)
	}
	m.MarshalledProperties = data
	if trailer != nil {
		SetTrailer(m, data, trailer)
	}
	return nil
}

// Validate reports what in m would break a consumer that received it: properties
// that cannot be read, a bad destination, a string too long for its field, or a
// DataStructure that holds an exception (old clients construct any class named in
// one). It does not open the body, and does not require a destination or an id.
func (m *Message) Validate() error {
	if m.Kind > BlobMessage {
		return errors.New("the message is of no known kind")
	}
	if len(m.MarshalledProperties) > 0 {
		c := cursor{data: m.MarshalledProperties}
		c.checkCollection(MapValue, 1)
		if c.err != nil {
			return fmt.Errorf("message properties: %w", c.err)
		}
	}
	for _, d := range [...]*Destination{&m.Destination, &m.OriginalDestination, &m.ReplyTo} {
		if d.IsZero() {
			continue
		}
		if err := d.Validate(); err != nil {
			return err
		}
	}
	if m.DataStructure != nil || m.Blob != nil || len(m.BrokerPath)+len(m.Cluster) > 0 {
		if err := checkRelayed(m); err != nil {
			return fmt.Errorf("the message cannot be delivered: %w", err)
		}
	}
	return m.validateStrings()
}

func (m *Message) validateStrings() error {
	for _, field := range [...]struct {
		name, value string
		limit       int
	}{
		{"JMSMessageID", m.MessageID.TextView, maxEchoedString},
		{"JMSMessageID", string(m.MessageID.ProducerID.ConnectionID), maxEchoedString},
		{"producer id", string(m.ProducerID.ConnectionID), maxString},
		{"JMSXGroupID", m.GroupID.String, maxString},
		{"JMSCorrelationID", m.CorrelationID.String, maxString},
		{"JMSType", m.Type.String, maxString},
		{"JMSXUserID", m.UserID.String, maxString},
	} {
		if !fitsMUTF8(field.value, field.limit) {
			return fmt.Errorf("the message's %s is longer than %d bytes", field.name, field.limit)
		}
	}
	return nil
}
