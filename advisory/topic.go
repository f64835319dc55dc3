package advisory

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/openwire"
)

const (
	prefix = openwire.AdvisoryPrefix
	// A name of at most safeNameBytes can be read and sent back by any client, whatever its characters.
	safeNameBytes = 16_000
)

var kinds = [...]openwire.DestinationKind{openwire.KindQueue, openwire.KindTopic, openwire.KindTempQueue, openwire.KindTempTopic}

var (
	connectionTopic        = openwire.Topic(prefix + "Connection")
	anonymousProducerTopic = openwire.Topic(prefix + "Producer.Anonymous")
	masterBrokerTopic      = openwire.Topic(prefix + "MasterBroker")
)

// A family is the advisory topics of one kind, one for each destination.
type family string

const (
	consumerFamily     family = "Consumer"
	producerFamily     family = "Producer"
	expiredFamily      family = "Expired"
	noConsumerFamily   family = "NoConsumer"
	deadLetterFamily   family = "MessageDLQd"
	deliveredFamily    family = "MessageDelivered"
	dispatchedFamily   family = "MessageDispatched"
	consumedFamily     family = "MessageConsumed"
	discardedFamily    family = "MessageDiscarded"
	slowConsumerFamily family = "SlowConsumer"
	recoveredFamily    family = "SlowConsumerRecovered"
	fullFamily         family = "FULL"
	fastProducerFamily family = "FastProducer"
)

// topic returns the family's topic for a destination.
func (f family) topic(d openwire.Destination) openwire.Destination {
	kind := d.Kind
	switch f {
	case consumerFamily, producerFamily, expiredFamily, noConsumerFamily: // these name a temporary queue or topic as a plain one
		kind = openwire.KindTopic
		if d.IsQueue() {
			kind = openwire.KindQueue
		}
	}
	// A comma would make the advisory's own topic a composite.
	topic := openwire.Topic(prefix + string(f) + "." + kind.String() + "." + strings.ReplaceAll(d.Name, ",", "&sbquo;"))
	if len(topic.Name) > safeNameBytes && topic.Validate() != nil {
		// So long a name would break each subscriber's connection, and again at every replay.
		topic.Name = strings.ToValidUTF8(topic.Name[:safeNameBytes], "")
	}
	return topic
}

func (f family) prefix() string { return prefix + string(f) + "." }

func destinationTopic(kind openwire.DestinationKind) openwire.Destination {
	return openwire.Topic(prefix + kind.String())
}

// includesAdvisory reports whether d is or includes an advisory topic, whose own use is not announced.
func includesAdvisory(d openwire.Destination) bool {
	if d.IsComposite() {
		return slices.ContainsFunc(d.Members(), includesAdvisory)
	}
	return openwire.IsAdvisory(d)
}
