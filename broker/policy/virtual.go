package policy

import (
	"strings"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// VirtualTopic copies what is sent to matching topics into every queue named Prefix + topic + Postfix.
type VirtualTopic struct {
	Pattern         string
	Prefix, Postfix string
	// SelectorAware leaves out queues where no consumer's selector wants the message.
	SelectorAware bool
	// Local leaves out the messages that came over a bridge.
	Local bool
	// SkipFull leaves out a queue whose own limit would refuse the send.
	SkipFull bool
	// KeepDestination shows the queues' consumers the topic as a message's destination.
	KeepDestination bool
}

// DefaultVirtualTopic returns the virtual topic that Classic has when none is configured.
func DefaultVirtualTopic() VirtualTopic {
	return VirtualTopic{Pattern: "VirtualTopic.>", Prefix: "Consumer.*."}
}

// Source returns the topic that a queue's name subscribes to.
func (v VirtualTopic) Source(queue openwire.Destination) (openwire.Destination, bool) {
	segments := strings.SplitN(queue.Name, ".", strings.Count(v.Prefix, ".")+1)
	topic, ok := strings.CutSuffix(segments[len(segments)-1], v.Postfix)
	return openwire.Topic(topic), ok && queue.Kind == openwire.KindQueue &&
		wildcard.Covers(v.Pattern, topic) && wildcard.Covers(v.Prefix+topic+v.Postfix, queue.Name)
}

// SelectorCache says which of its consumers' selectors a queue remembers.
type SelectorCache struct {
	Single          bool // only the latest
	IgnoreWildcards bool // none with a wildcard in a LIKE pattern
}

// Composite forwards what is sent to one destination to others.
type Composite struct {
	Source        openwire.Destination // may be a pattern
	Targets       []CompositeTarget
	KeepOriginal  bool // Source receives the message too
	KeepUnmatched bool // Source receives only what no target does, whatever KeepOriginal says
}

// CompositeTarget receives the messages of a Composite that Selector, if any, matches.
type CompositeTarget struct {
	Destination openwire.Destination
	Selector    string
}

// Mirror copies what is sent to each queue to the topic Prefix + queue + Postfix.
type Mirror struct {
	Prefix, Postfix string
	Temporary       bool // temporary queues too
}

// TopicOf returns the topic that mirrors a queue.
func (m *Mirror) TopicOf(queue openwire.Destination) openwire.Destination {
	return openwire.Topic(m.Prefix + queue.Name + m.Postfix)
}
