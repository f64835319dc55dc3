// Package mapping turns AMQP messages into JMS messages and back, as Classic's jms transformer does.
//
// That mapping loses types, order and whole sections. So the JMS message also carries the
// sections as they came, in its trailer, and an AMQP consumer gets those, as far as they still
// agree with the JMS message. The body is left out of them if the JMS body gives the same bytes.
package mapping

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// The fields of the header section.
const (
	fieldDurable = iota
	fieldPriority
	fieldTTL
	fieldFirstAcquirer
	fieldDeliveryCount
	headerFields
)

// The fields of the properties section.
const (
	fieldMessageID = iota
	fieldUserID
	fieldTo
	fieldSubject
	fieldReplyTo
	fieldCorrelationID
	fieldContentType
	fieldContentEncoding
	fieldExpiryTime
	fieldCreationTime
	fieldGroupID
	fieldGroupSequence
	fieldReplyToGroupID
	propertiesFields
)

// sections are the parts of an encoded message, each with its descriptor. Those that it lacks are nil.
type sections struct {
	header, deliveryAnnotations, messageAnnotations, properties, applicationProperties, footer wire.Value

	body     []byte // all its sections
	bodyType wire.Descriptor

	headerField [headerFields]wire.Value
	field       [propertiesFields]wire.Value
}

// parse checks a whole message.
func (s *sections) parse(encoded []byte) error {
	*s = sections{}
	previous := wire.Unknown
	for rest := encoded; len(rest) > 0; {
		section, after, err := wire.Cut(rest)
		if err != nil {
			return err
		}
		descriptor, value := section.Open()
		place, kind := s.placeOf(descriptor)
		fits := kind == value.Kind() || descriptor == wire.AMQPValue || value.IsNull() && place != nil
		switch {
		case !fits:
			return fmt.Errorf("%w: %v is no section of a message, or has the wrong type", wire.ErrMalformed, descriptor)
		case place != nil && *place == nil:
			*place = section
		case place == nil && s.body == nil:
			s.body, s.bodyType = rest[:len(section)], descriptor
		case place == nil && descriptor == previous && descriptor != wire.AMQPValue:
			s.body = s.body[:len(s.body)+len(section)]
		default:
			return fmt.Errorf("%w: the message has one section too many, %v", wire.ErrMalformed, descriptor)
		}
		previous, rest = descriptor, after
	}
	readFields(s.header, s.headerField[:])
	readFields(s.properties, s.field[:])
	return nil
}

// placeOf returns where a section is kept, which is nil for the body's, and the kind of its value.
func (s *sections) placeOf(descriptor wire.Descriptor) (*wire.Value, wire.Kind) {
	switch descriptor {
	case wire.Header:
		return &s.header, wire.List
	case wire.DeliveryAnnotations:
		return &s.deliveryAnnotations, wire.Map
	case wire.MessageAnnotations:
		return &s.messageAnnotations, wire.Map
	case wire.Properties:
		return &s.properties, wire.List
	case wire.ApplicationProperties:
		return &s.applicationProperties, wire.Map
	case wire.Footer:
		return &s.footer, wire.Map
	case wire.Data:
		return nil, wire.Binary
	case wire.AMQPSequence:
		return nil, wire.List
	}
	return nil, 0 // which no value has
}

func readFields(section wire.Value, into []wire.Value) {
	fields := section.Fields()
	for i := range into {
		into[i] = fields.Any()
	}
}

func valueOf(section wire.Value) wire.Value {
	_, value := section.Open()
	return value
}

// bodySections lists each section of the body, and its value.
func (s *sections) bodySections() iter.Seq2[wire.Value, wire.Value] {
	return func(yield func(_, _ wire.Value) bool) {
		for rest := s.body; len(rest) > 0; {
			var section wire.Value
			section, rest = wire.Next(rest)
			if !yield(section, valueOf(section)) {
				return
			}
		}
	}
}

// BodyValue returns the amqp-value that is the body of an encoded message, or null if it has another body.
func BodyValue(encoded []byte) (wire.Value, error) {
	var s sections
	if err := s.parse(encoded); err != nil || s.bodyType != wire.AMQPValue {
		return nil, err
	}
	return valueOf(s.body), nil
}

// An original is the trailer of a message that came by AMQP. It is stored, so its layout may not change:
//
//	'A' | size of heads (4 bytes) | heads | sections
type original struct {
	// heads are the body's sections without their data, if the JMS body has that.
	heads []byte
	// sections are all the others. There are none if the JMS body is the whole encoded message.
	sections []byte
}

const (
	trailerLetter   = 'A'
	trailerHeadSize = 5
)

func trailerHead(headsSize int) (head [trailerHeadSize]byte) {
	head[0] = trailerLetter
	binary.BigEndian.PutUint32(head[1:], uint32(headsSize))
	return head
}

// originalOf also returns m's encoded JMS properties. A trailer may have come over a bridge, so nothing in it is trusted.
func originalOf(m *openwire.Message) (o original, properties []byte, ok bool) {
	properties, trailer := openwire.Trailer(m)
	if len(trailer) < trailerHeadSize || trailer[0] != trailerLetter {
		return o, properties, false
	}
	headsSize, rest := binary.BigEndian.Uint32(trailer[1:]), trailer[trailerHeadSize:]
	if uint64(headsSize) > uint64(len(rest)) {
		return o, properties, false
	}
	return original{rest[:headsSize], rest[headsSize:]}, properties, true
}
