package mapping

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// The values of propertyEncoding that differ from what a body becomes anyway.
const (
	wasAbsent      = 1
	wasData        = 2
	wasSequence    = 3
	wasValueBinary = 6
)

// propertyError says why a body is passed on as it is stored. STOMP has a header of the same name.
const propertyError = "transformation-error"

// serializedNull is what Java makes of a null object.
var serializedNull = []byte{0xac, 0xed, 0x00, 0x05, 0x70}

// compose encodes a message that did not come by AMQP.
func (e *Encoding) compose(m *openwire.Message, properties iter.Seq2[string, openwire.Value], now int64) {
	b := &e.b
	kind := m.Kind
	data, count, err := bodyData(m)
	if err != nil {
		kind, data = openwire.BytesMessage, m.Content
	}
	header := b.Fields(wire.Header)
	b.Bool(m.Persistent)
	b.Ubyte(m.Priority)
	buildOptionalUint(b, remainingTTL(m, now))
	b.Null(1)
	b.Uint(uint32(max(m.RedeliveryCounter, 0)))
	b.End(header)

	buildAnnotations(b, wire.DeliveryAnnotations, deliveryAnnotationPrefix, properties, nil)
	buildAnnotations(b, wire.MessageAnnotations, messageAnnotationPrefix, properties, func() { buildJMSAnnotations(b, m, kind) })
	buildProperties(b, m, kind)
	buildApplicationProperties(b, m, properties, err)
	data = buildBodyHead(b, m, kind, data, count)
	e.addBuilt(0)
	e.add(data)

	defer e.addBuilt(len(b.Bytes))
	buildAnnotations(b, wire.Footer, footerPrefix, properties, nil)
}

// buildSection builds a section that is a map, unless fill leaves that empty.
func buildSection(b *wire.Builder, section wire.Descriptor, fill func()) {
	start := len(b.Bytes)
	b.Describe(section)
	entries := b.Map()
	fill()
	isEmpty := b.Count() == 0
	b.End(entries)
	if isEmpty {
		b.Bytes = b.Bytes[:start]
	}
}

// buildAnnotations builds a section of the properties that have a prefix, and of what more adds.
func buildAnnotations(b *wire.Builder, section wire.Descriptor, prefix string, properties iter.Seq2[string, openwire.Value], more func()) {
	buildSection(b, section, func() {
		for name, value := range properties {
			if key, ok := strings.CutPrefix(name, prefix); ok && !strings.HasPrefix(key, jmsAnnotationPrefix) {
				b.Symbol(validText(key))
				buildValue(b, value.Any())
			}
		}
		if more != nil {
			more()
		}
	})
}

func buildJMSAnnotations(b *wire.Builder, m *openwire.Message, kind openwire.MessageKind) {
	annotate := func(name string, index int) {
		if index >= 0 {
			b.Symbol(name)
			b.Byte(int8(index))
		}
	}
	annotate(annotationDestination, slices.Index(destinationTypes, m.Destination.Kind))
	annotate(annotationReplyTo, slices.Index(destinationTypes, m.ReplyTo.Kind))
	if m.DataStructure == nil { // an advisory may get a map as its body
		annotate(annotationMessageType, slices.Index(messageTypes, kind))
	}
}

func buildProperties(b *wire.Builder, m *openwire.Message, kind openwire.MessageKind) {
	optional := func(s string, present bool, build func(*wire.Builder, string)) {
		if present {
			build(b, validText(s))
		} else {
			b.Null(1)
		}
	}
	property := func(name, fallback string, build func(*wire.Builder, string)) {
		if value, _ := m.Lookup(name); value.Kind() == openwire.StringValue {
			fallback = value.Text()
		}
		optional(fallback, fallback != "", build)
	}
	contentType := ""
	if kind == openwire.ObjectMessage {
		contentType = javaObjectType
	}
	fields := b.Fields(wire.Properties)
	buildID(b, cmp.Or(m.MessageID.TextView, m.MessageID.String()))
	buildUserID(b, m)
	optional(m.Destination.String(), !m.Destination.IsZero(), buildString)
	optional(m.Type.String, m.Type.Valid, buildString)
	optional(m.ReplyTo.String(), !m.ReplyTo.IsZero(), buildString)
	optional(m.CorrelationID.String, m.CorrelationID.Valid, buildID)
	property(propertyContentType, contentType, (*wire.Builder).Symbol)
	property(propertyContentEncoding, "", (*wire.Builder).Symbol)
	buildTime(b, m.Expiration)
	buildTime(b, m.Timestamp)
	optional(m.GroupID.String, m.GroupID.Valid, buildString)
	buildOptionalUint(b, uint32(m.GroupSequence))
	property(propertyReplyToGroupID, "", buildString)
	b.End(fields)
}

func buildApplicationProperties(b *wire.Builder, m *openwire.Message, properties iter.Seq2[string, openwire.Value], bodyErr error) {
	buildSection(b, wire.ApplicationProperties, func() {
		for name, value := range properties {
			if !strings.HasPrefix(name, amqpPrefix) && (name != propertyError || bodyErr == nil) {
				buildString(b, name)
				buildValue(b, value.Any())
			}
		}
		if m.DataStructure != nil {
			b.String("ActiveMqDataStructureType")
			b.String(reflect.Indirect(reflect.ValueOf(m.DataStructure)).Type().Name())
		}
		if bodyErr != nil {
			b.String(propertyError)
			buildString(b, bodyErr.Error())
		}
	})
}

// buildBodyHead builds the body up to its data, and returns the data that is to follow.
func buildBodyHead(b *wire.Builder, m *openwire.Message, kind openwire.MessageKind, data []byte, count int) []byte {
	encoding, _ := m.Lookup(propertyEncoding)
	section := wire.AMQPValue
	switch was := encoding.Int(); {
	case was == wasAbsent && len(data) == 0:
		return nil
	case kind == openwire.PlainMessage, kind == openwire.BlobMessage:
		if value := standIn(m); value != nil {
			b.Describe(section)
			buildValue(b, value)
		}
		return nil
	case kind == openwire.MapMessage:
		b.Describe(section)
		b.CollectionHead(wire.Map, len(data), count)
	case kind == openwire.StreamMessage:
		if was == wasSequence {
			section = wire.AMQPSequence
		}
		b.Describe(section)
		b.CollectionHead(wire.List, len(data), count)
	case kind == openwire.TextMessage && len(m.Content) == 0:
		b.Describe(section)
		b.Null(1)
	case kind == openwire.TextMessage && was != wasData:
		b.Describe(section)
		b.Head(wire.String, len(data))
	default:
		if kind == openwire.ObjectMessage && len(data) == 0 {
			data = serializedNull
		}
		if was != wasValueBinary {
			section = wire.Data
		}
		b.Describe(section)
		b.Head(wire.Binary, len(data))
	}
	return data
}

// standIn returns the body for a message that has none of its own: where
// a blob is, or what Classic tells of an advisory's subject. It is nil for any other.
func standIn(m *openwire.Message) any {
	if m.Blob != nil {
		return m.Blob.RemoteBlobURL
	}
	switch about := m.DataStructure.(type) {
	case *openwire.ConnectionInfo:
		return map[string]any{
			"ConnectionId": string(about.ConnectionID), "ClientId": about.ClientID, "ClientIp": about.ClientIP, "UserName": about.UserName,
			"BrokerMasterConnector": about.BrokerMasterConnector, "Manageable": about.Manageable, "ClientMaster": about.ClientMaster,
			"FaultTolerant": about.FaultTolerant, "FailoverReconnect": about.FailoverReconnect,
		}
	case *openwire.RemoveInfo:
		switch id := about.ObjectID.(type) {
		case openwire.ConnectionID:
			return map[string]any{"ConnectionId": string(id)}
		case openwire.ConsumerID:
			return map[string]any{"ConsumerId": id.Value, "SessionId": id.SessionID, "ConnectionId": string(id.ConnectionID), "ParentId": id.SessionID}
		}
		return map[string]any{}
	}
	return nil
}
