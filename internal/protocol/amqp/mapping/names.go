package mapping

import (
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// Classic's names for the JMS properties that stand for parts of an AMQP message.
const (
	amqpPrefix               = "JMS_AMQP_"
	messageAnnotationPrefix  = amqpPrefix + "MA_"
	deliveryAnnotationPrefix = amqpPrefix + "DA_"
	footerPrefix             = amqpPrefix + "FT_"

	propertyContentType     = amqpPrefix + "ContentType"
	propertyContentEncoding = amqpPrefix + "ContentEncoding"
	propertyReplyToGroupID  = amqpPrefix + "ReplyToGroupID"
	propertyMessageFormat   = amqpPrefix + "MESSAGE_FORMAT"
	// propertyNative marks a BytesMessage whose body is a whole encoded AMQP message.
	propertyNative = amqpPrefix + "NATIVE"
	// propertyEncoding is on messages that came by AMQP to a Classic, and says what their body was.
	propertyEncoding = amqpPrefix + "ORIGINAL_ENCODING"

	schedulePrefix = "AMQ_SCHEDULED_"
)

// The annotations of the AMQP JMS mapping.
const (
	jmsAnnotationPrefix   = "x-opt-jms-"
	annotationMessageType = jmsAnnotationPrefix + "msg-type"
	annotationDestination = jmsAnnotationPrefix + "dest"
	annotationReplyTo     = jmsAnnotationPrefix + "reply-to"
)

// messageTypes and destinationTypes are indexed by the values of those annotations.
var (
	messageTypes = []openwire.MessageKind{
		openwire.PlainMessage, openwire.ObjectMessage, openwire.MapMessage, openwire.BytesMessage, openwire.StreamMessage, openwire.TextMessage,
	}
	destinationTypes = []openwire.DestinationKind{openwire.KindQueue, openwire.KindTopic, openwire.KindTempQueue, openwire.KindTempTopic}
)

// pick returns the entry of a table that an annotation names.
func pick[T any](table []T, annotation wire.Value, fallback T) T {
	if i := annotation.Int(); !annotation.IsNull() && i >= 0 && i < int64(len(table)) {
		return table[i]
	}
	return fallback
}

const (
	javaObjectType  = "application/x-java-serialized-object"
	defaultPriority = 4
	maxPriority     = 9
)

// isBrokers reports whether only the broker may set a property. One that a sender gives is dropped.
func isBrokers(name string) bool {
	switch name {
	case "JMSXUserID", "JMSXDeliveryCount", "JMSXGroupFirstForConsumer", broker.CauseProperty, "originalExpiration", "originalDeliveryMode":
		return true
	}
	return strings.HasPrefix(name, "amqd.")
}
