package xstream

import (
	"reflect"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/openwire"
)

// FormatAdvisory returns what an advisory is about, under the name of its Java
// class and with null fields left out. Nil gives a null.
func FormatAdvisory(about openwire.DataStructure, n Notation) string {
	return structure(about).format(n)
}

// object returns an element with those of the fields that are not null.
func object(name string, fields ...element) element {
	return element{name: name, form: empty, children: slices.DeleteFunc(fields, func(e element) bool { return e.name == "" })}
}

// command is object for what starts with a header.
func command(name string, h openwire.Header, fields ...element) element {
	header := []element{scalar("commandId", h.CommandID), scalar("responseRequired", h.ResponseRequired)}
	return object(name, append(header, fields...)...)
}

// structure names an element by its class. The fields are in the order of the Java class.
func structure(ds openwire.DataStructure) element {
	switch v := ds.(type) {
	case *openwire.ConsumerInfo:
		return consumerInfo(v)
	case *openwire.ProducerInfo:
		return command("ProducerInfo", v.Header, field("producerId", v.ProducerID), open("destination", v.Destination),
			brokers("brokerPath", v.BrokerPath), scalar("dispatchAsync", v.DispatchAsync), scalar("windowSize", v.WindowSize),
			scalar("sentCount", 0))
	case *openwire.ConnectionInfo:
		return connectionInfo(v)
	case *openwire.DestinationInfo:
		return command("DestinationInfo", v.Header, field("connectionId", v.ConnectionID), open("destination", v.Destination),
			scalar("operationType", v.OperationType), scalar("timeout", v.Timeout), brokers("brokerPath", v.BrokerPath))
	case *openwire.RemoveInfo:
		return command("RemoveInfo", v.Header, open("objectId", v.ObjectID), scalar("lastDeliveredSequenceId", v.LastDeliveredSequenceID))
	case *openwire.RemoveSubscriptionInfo:
		return command("RemoveSubscriptionInfo", v.Header, field("connectionId", v.ConnectionID),
			text("clientId", v.ClientID), text("subscriptionName", v.SubscriptionName))
	case *openwire.BrokerInfo:
		return brokerInfo(v)
	case *openwire.Message:
		return message(v)
	case *openwire.NetworkBridgeFilter:
		return object("NetworkBridgeFilter", field("networkBrokerId", v.NetworkBrokerID),
			scalar("messageTTL", v.MessageTTL), scalar("consumerTTL", v.ConsumerTTL))
	}
	return identifier(ds)
}

func identifier(ds openwire.DataStructure) element {
	switch v := ds.(type) {
	case openwire.Destination:
		return object("ActiveMQ"+v.Kind.String(), valueElement(v.Name), valueElement(nil)) // the null is its options
	case openwire.ConnectionID:
		return object("ConnectionId", text("value", string(v)))
	case openwire.BrokerID:
		return object("BrokerId", text("value", string(v)))
	case openwire.ConsumerID:
		return object("ConsumerId", text("connectionId", string(v.ConnectionID)), scalar("sessionId", v.SessionID), scalar("value", v.Value))
	case openwire.ProducerID:
		return object("ProducerId", text("connectionId", string(v.ConnectionID)), scalar("sessionId", v.SessionID), scalar("value", v.Value))
	case openwire.MessageID:
		return object("MessageId", text("textView", v.TextView), field("producerId", v.ProducerID),
			scalar("producerSequenceId", v.ProducerSequenceID), scalar("brokerSequenceId", v.BrokerSequenceID))
	case openwire.LocalTransactionID:
		return object("LocalTransactionId", field("connectionId", v.ConnectionID), scalar("value", v.Value))
	case openwire.XATransactionID:
		return object("XATransactionId", scalar("formatId", v.FormatID),
			byteArray("branchQualifier", []byte(v.BranchQualifier)), byteArray("globalTransactionId", []byte(v.GlobalID)))
	}
	return valueElement(nil)
}

func consumerInfo(v *openwire.ConsumerInfo) element {
	return command("ConsumerInfo", v.Header, field("consumerId", v.ConsumerID), open("destination", v.Destination),
		scalar("prefetchSize", v.PrefetchSize), scalar("maximumPendingMessageLimit", v.MaximumPendingMessageLimit),
		scalar("browser", v.Browser), scalar("dispatchAsync", v.DispatchAsync), text("selector", v.Selector),
		text("clientId", v.ClientID), text("subscriptionName", v.SubscriptionName), scalar("noLocal", v.NoLocal),
		scalar("exclusive", v.Exclusive), scalar("retroactive", v.Retroactive), scalar("priority", v.Priority),
		brokers("brokerPath", v.BrokerPath), scalar("optimizedAcknowledge", v.OptimizedAcknowledge),
		scalar("noRangeAcks", v.NoRangeAcks), open("additionalPredicate", v.AdditionalPredicate))
}

func connectionInfo(v *openwire.ConnectionInfo) element {
	return command("ConnectionInfo", v.Header, field("connectionId", v.ConnectionID), text("clientId", v.ClientID),
		text("clientIp", v.ClientIP), text("userName", v.UserName), element{name: "password"}, brokers("brokerPath", v.BrokerPath),
		scalar("brokerMasterConnector", v.BrokerMasterConnector), scalar("manageable", v.Manageable),
		scalar("clientMaster", v.ClientMaster), scalar("faultTolerant", v.FaultTolerant), scalar("failoverReconnect", v.FailoverReconnect))
}

// brokerInfo leaves out the network properties, which can hold a bridge's password.
func brokerInfo(v *openwire.BrokerInfo) element {
	return command("BrokerInfo", v.Header, field("brokerId", v.BrokerID), text("brokerURL", v.BrokerURL),
		scalar("slaveBroker", v.SlaveBroker), scalar("masterBroker", v.MasterBroker),
		scalar("faultTolerantConfiguration", v.FaultTolerantConfiguration), scalar("networkConnection", v.NetworkConnection),
		scalar("duplexConnection", v.DuplexConnection), text("brokerName", v.BrokerName), scalar("connectionId", v.ConnectionID),
		text("brokerUploadUrl", v.BrokerUploadURL))
}

func message(m *openwire.Message) element {
	class := "ActiveMQ" + strings.TrimPrefix(m.Kind.String(), "Plain")
	return command(class, m.Header, field("messageId", m.MessageID), open("originalDestination", m.OriginalDestination),
		open("originalTransactionId", m.OriginalTransactionID), field("producerId", m.ProducerID),
		open("destination", m.Destination), open("transactionId", m.TransactionID), scalar("deliveryTime", 0),
		scalar("expiration", m.Expiration), scalar("timestamp", m.Timestamp), scalar("arrival", m.Arrival),
		scalar("brokerInTime", m.BrokerInTime), scalar("brokerOutTime", m.BrokerOutTime),
		nullable("correlationId", m.CorrelationID), open("replyTo", m.ReplyTo), scalar("persistent", m.Persistent),
		nullable("type", m.Type), scalar("priority", m.Priority), nullable("groupID", m.GroupID),
		scalar("groupSequence", m.GroupSequence), field("targetConsumerId", m.TargetConsumerID),
		scalar("compressed", m.Compressed), nullable("userID", m.UserID), byteSequence("content", m.Content),
		byteSequence("marshalledProperties", m.MarshalledProperties), open("dataStructure", m.DataStructure),
		scalar("redeliveryCounter", m.RedeliveryCounter), scalar("size", m.Size()), scalar("readOnlyProperties", true),
		scalar("readOnlyBody", false), scalar("droppable", m.Droppable), scalar("jmsXGroupFirstForConsumer", m.GroupFirstForConsumer),
		brokers("brokerPath", m.BrokerPath), brokers("cluster", m.Cluster))
}

// open returns a field whose class must be named, as several would fit.
func open(name string, ds openwire.DataStructure) element {
	if ds == nil || reflect.ValueOf(ds).IsZero() {
		return element{}
	}
	e := structure(ds)
	e.name, e.class = name, e.name
	return e
}

func field(name string, ds openwire.DataStructure) element {
	e := open(name, ds)
	e.class = ""
	return e
}

func text(name, value string) element {
	return nullable(name, openwire.NullString{String: value, Valid: value != ""})
}

func nullable(name string, value openwire.NullString) element {
	if !value.Valid {
		return element{}
	}
	return element{name: name, text: value.String}
}

func brokers(name string, path []openwire.BrokerID) element {
	if len(path) == 0 {
		return element{}
	}
	e := element{name: name, form: array}
	for _, id := range path {
		e.children = append(e.children, identifier(id))
	}
	return e
}

func byteArray(name string, data []byte) element {
	return element{name: name, text: javatext.Value(data), form: array}
}

func byteSequence(name string, data []byte) element {
	if data == nil {
		return element{}
	}
	return object(name, byteArray("data", data), scalar("offset", 0), scalar("length", len(data)))
}
