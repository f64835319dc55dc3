package selector

import (
	"strings"

	"github.com/amqd/amqd/openwire"
)

const correlationID = "JMSCorrelationID"

// identifier returns the node for a name. A header hides a property of its name.
func identifier(name string) node {
	if read, ok := headers[name]; ok {
		return &header{name, read}
	}
	return &property{name}
}

type property struct{ name string }

func (n *property) eval(m *openwire.Message) (value, error) { return readProperty(m, n.name), nil }

func readProperty(m *openwire.Message, name string) value {
	switch v, _ := m.Lookup(name); v.Kind() {
	case openwire.NullValue:
		return null
	case openwire.StringValue:
		return stringValue(v.Text())
	case openwire.BoolValue:
		return boolValue(v.Bool())
	case openwire.ByteValue:
		return integerValue(kindByte, v.Int())
	case openwire.ShortValue:
		return integerValue(kindShort, v.Int())
	case openwire.IntValue:
		return integerValue(kindInt, v.Int())
	case openwire.LongValue:
		return integerValue(kindLong, v.Int())
	case openwire.FloatValue:
		return floatingValue(kindFloat, v.Float())
	case openwire.DoubleValue:
		return floatingValue(kindDouble, v.Float())
	default: // a type that JMS does not allow in a property
		return primitiveValue(v.Any())
	}
}

type header struct {
	name string
	read func(*openwire.Message) value
}

func (n *header) eval(m *openwire.Message) (value, error) { return n.read(m), nil }

var headers = map[string]func(*openwire.Message) value{
	correlationID: func(m *openwire.Message) value { return nullableValue(m.CorrelationID) },
	"JMSType":     func(m *openwire.Message) value { return nullableValue(m.Type) },
	"JMSXGroupID": func(m *openwire.Message) value { return nullableValue(m.GroupID) },
	"JMSReplyTo":  func(m *openwire.Message) value { return destinationValue(m.ReplyTo) },

	"JMSPriority":       func(m *openwire.Message) value { return integerValue(kindInt, int64(m.Priority)) },
	"JMSXGroupSeq":      func(m *openwire.Message) value { return integerValue(kindInt, int64(m.GroupSequence)) },
	"JMSXDeliveryCount": func(m *openwire.Message) value { return integerValue(kindInt, int64(m.RedeliveryCounter+1)) },

	"JMSTimestamp":             func(m *openwire.Message) value { return integerValue(kindLong, m.Timestamp) },
	"JMSExpiration":            func(m *openwire.Message) value { return integerValue(kindLong, m.Expiration) },
	"JMSActiveMQBrokerInTime":  func(m *openwire.Message) value { return integerValue(kindLong, m.BrokerInTime) },
	"JMSActiveMQBrokerOutTime": func(m *openwire.Message) value { return integerValue(kindLong, m.BrokerOutTime) },

	"JMSRedelivered":            func(m *openwire.Message) value { return boolValue(m.RedeliveryCounter > 0) },
	"JMSXGroupFirstForConsumer": func(m *openwire.Message) value { return boolValue(m.GroupFirstForConsumer) },

	"JMSDeliveryMode":       deliveryMode,
	"JMSMessageID":          messageID,
	"JMSDestination":        firstDestination,
	"JMSXUserID":            userID,
	"JMSXProducerTXID":      producerTransaction,
	"JMSActiveMQBrokerPath": brokerPath,
}

func nullableValue(s openwire.NullString) value {
	if !s.Valid {
		return null
	}
	return stringValue(s.String)
}

func destinationValue(d openwire.Destination) value {
	if d.IsZero() {
		return null
	}
	return stringValue(d.String())
}

func deliveryMode(m *openwire.Message) value {
	if m.Persistent {
		return stringValue("PERSISTENT")
	}
	return stringValue("NON_PERSISTENT")
}

func messageID(m *openwire.Message) value {
	if m.MessageID == (openwire.MessageID{}) {
		return null
	}
	return stringValue(m.MessageID.String())
}

func firstDestination(m *openwire.Message) value {
	if m.OriginalDestination.IsZero() {
		return destinationValue(m.Destination)
	}
	return destinationValue(m.OriginalDestination)
}

func userID(m *openwire.Message) value {
	if m.UserID.Valid {
		return stringValue(m.UserID.String)
	}
	return readProperty(m, "JMSXUserID")
}

func producerTransaction(m *openwire.Message) value {
	switch {
	case m.OriginalTransactionID != nil:
		return stringValue(m.OriginalTransactionID.String())
	case m.TransactionID != nil:
		return stringValue(m.TransactionID.String())
	default:
		return null
	}
}

// brokerPath prints the path as Java prints an array, the null one included.
func brokerPath(m *openwire.Message) value {
	if len(m.BrokerPath) == 0 {
		return stringValue("null")
	}
	ids := make([]string, len(m.BrokerPath))
	for i, id := range m.BrokerPath {
		ids[i] = id.String()
	}
	return stringValue("[" + strings.Join(ids, ", ") + "]")
}
