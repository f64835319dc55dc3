package advisory

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// properties are an advisory's own, beside those that name its origin.
type properties = map[string]any

// content is what an advisory says.
type content struct {
	subject    openwire.DataStructure
	properties properties
	noEvict    bool // bridges or temporary destinations depend on it
}

// publish builds and sends an advisory, if anybody listens. cause is nil if no client caused it.
func (a *AdvisoryBroker) publish(work *broker.Deferred, topic openwire.Destination, cause *broker.Connection, build func() content) {
	if a.broker.Watched(topic) {
		a.broker.Publish(work, a.systemMessage(topic, cause, build()))
	}
}

// replay builds and sends an advisory to one subscriber, if it listens.
func (a *AdvisoryBroker) replay(work *broker.Deferred, to *broker.Consumer, topic openwire.Destination, build func() content) {
	if to.SubscribesTo(topic) {
		n := a.systemMessage(topic, to.Connection(), build())
		n.Message.TargetConsumerID = to.Info().ConsumerID
		to.Replay(work, n)
	}
}

func (a *AdvisoryBroker) systemMessage(topic openwire.Destination, cause *broker.Connection, c content) broker.SystemMessage {
	if c.properties == nil {
		c.properties = properties{}
	}
	c.properties["originBrokerId"] = string(a.broker.ID())
	c.properties["originBrokerName"] = a.broker.Name()
	c.properties["originBrokerURL"] = a.url(cause)
	m := newMessage(topic, c.properties)
	m.Type = openwire.NewString("Advisory")
	m.DataStructure = c.subject
	return broker.SystemMessage{Message: m, NoEvict: c.noEvict, View: viewOf(c.subject)}
}

func newMessage(topic openwire.Destination, p properties) *openwire.Message {
	m := &openwire.Message{Destination: topic}
	if err := m.SetProperties(p); err != nil {
		panic(err) // names and types are all this package's own
	}
	return m
}

func (a *AdvisoryBroker) url(cause *broker.Connection) string {
	if cause != nil && cause.ListenerURL() != "" {
		return cause.ListenerURL()
	}
	if a.opts.URL != nil {
		if url := a.opts.URL(); url != "" {
			return url
		}
	}
	return "vm://" + a.broker.Name()
}
