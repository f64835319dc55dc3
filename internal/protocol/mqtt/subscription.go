package mqtt

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// A sourceKind says where a subscription's messages wait. Its values are stored.
type sourceKind uint8

const (
	fromTopic    sourceKind = iota // in a subscription that ends with the connection
	fromDurable                    // in a durable subscription
	fromOwnQueue                   // in a virtual topic's queue that belongs to the session
	fromShared                     // in a durable subscription that sessions share
	fromQueue                      // in a queue that the client has named
)

// outlivesConsumer reports whether the end of the subscription must delete something.
func (k sourceKind) outlivesConsumer() bool { return k.redelivers() || k == fromShared }

// redelivers reports whether an unacknowledged message comes back to this session, and to no other.
func (k sourceKind) redelivers() bool { return k == fromDurable || k == fromOwnQueue }

// A source is the part of a subscription that never changes.
type source struct {
	Filter string     `json:"filter"`
	Kind   sourceKind `json:"kind"`
	// Pattern is the filter as a JMS name, of topics unless Kind is fromQueue.
	Pattern string `json:"pattern"`
	// Name is that of the durable subscription, or of the session's own queue.
	Name string `json:"name,omitempty"`
	// Prefixed says that Pattern begins with a virtualPrefix that the client has not written.
	Prefixed bool `json:"prefixed,omitempty"`
}

// A subscription is one topic filter of a session.
type subscription struct {
	source
	number uint32 // in its session
	*matcher

	consumer *broker.Consumer // the reader's; nil unless it is open
	// unsettled counts its deliveries that wait for an ack, across which no settlement may be cumulative.
	unsettled atomic.Int32
}

// A matcher is what a subscription asks of a message beyond its pattern. The broker keeps it
// while the client is away, so it refers to no connection.
type matcher struct {
	options atomic.Uint64 // packet.Options, and above them the subscription's id

	// These are set before its consumer opens.
	own             openwire.ConnectionID
	pattern, prefix string
}

func (f *matcher) set(options packet.Options, id uint32) {
	f.options.Store(uint64(id)<<8 | uint64(options))
}

func (f *matcher) get() (options packet.Options, id uint32) {
	both := f.options.Load()
	return packet.Options(both), uint32(both >> 8)
}

// wants reports whether a message of a topic is for the subscriber. A wildcard matches neither the
// broker's own messages nor, as the first level, a name that begins with "$".
func (f *matcher) wants(topic openwire.Destination, m *openwire.Message) bool {
	options, _ := f.get()
	switch {
	case options.Has(packet.NoLocal) && m.ProducerID.ConnectionID == f.own:
		return false
	case openwire.IsAdvisory(topic):
		return strings.HasPrefix(f.pattern, openwire.AdvisoryPrefix)
	case topic.Name == broker.NotificationTopic:
		return f.pattern == topic.Name
	}
	return !strings.HasPrefix(strings.TrimPrefix(topic.Name, f.prefix), "$") || strings.HasPrefix(f.pattern[len(f.prefix):], "$")
}

func (f *matcher) accept(m *openwire.Message) bool { return f.wants(m.Destination, m) }

func (s *source) destination() openwire.Destination {
	switch s.Kind {
	case fromOwnQueue:
		return openwire.Queue(s.Name)
	case fromQueue:
		return openwire.Queue(s.Pattern)
	}
	return openwire.Topic(s.Pattern)
}

// publishedTo returns what a delivery's topic name is made of.
func (s *source) publishedTo(item *broker.Outgoing) openwire.Destination {
	m := item.Message
	switch {
	case s.Kind == fromQueue:
		return item.Source()
	case m.Destination.IsQueue(): // the session's own
		return cmp.Or(m.OriginalDestination, m.Destination)
	}
	return m.Destination
}

// qosNames are Classic's, which it puts in the names of durable subscriptions and queues.
var qosNames = [...]string{"AT_MOST_ONCE", "AT_LEAST_ONCE", "EXACTLY_ONCE"}

// sourceOf works out where a filter's messages are to wait.
func (c *conn) sourceOf(f packet.Filter) (source, error) {
	group, filter, err := cutShare(f.Text)
	if err != nil {
		return source{}, err
	}
	d := destinationOf(filter)
	s := source{Filter: f.Text, Pattern: d.Name}
	if c.settings.VirtualTopics {
		s.Pattern = withVirtualPrefix(d).Name
		s.Prefixed = s.Pattern != d.Name
	}
	qos := qosNames[f.Options.QoS()]
	switch {
	case group != "" && f.Options.Has(packet.NoLocal):
		return s, packet.Errorf(packet.ProtocolError, "the shared subscription %.100q cannot be no-local", f.Text)
	case d.IsTemporary() || group != "" && d.IsQueue():
		return s, packet.Errorf(packet.InvalidFilter, "the filter %.100q names a temporary destination, or shares a queue", f.Text)
	case d.IsQueue():
		s.Kind = fromQueue
	case group != "":
		s.Kind, s.Name = fromShared, "$share/"+group+"/"+s.Pattern
	case !c.session.stored || f.Options.QoS() == 0 || openwire.IsAdvisory(openwire.Topic(s.Pattern)):
		s.Kind = fromTopic
	case s.Prefixed:
		s.Kind, s.Name = fromOwnQueue, "Consumer."+segmentOf(c.session.clientID)+":"+qos+"."+s.Pattern
	default:
		s.Kind, s.Name = fromDurable, qos+":"+filter
	}
	return s, nil
}

// segmentOf makes one segment of a client id, whatever that holds.
func segmentOf(clientID string) string {
	var segment strings.Builder
	for _, c := range []byte(clientID) {
		if needsEscape(c, false) || strings.IndexByte("/+#", c) >= 0 {
			fmt.Fprintf(&segment, "%c%02X", escape, c)
		} else {
			segment.WriteByte(swap(c))
		}
	}
	return segment.String()
}

// granted lowers the QoS of a source that others consume from too. What one of them
// leaves unacknowledged goes to the next, which is at least once.
func (s *source) granted(asked packet.Options) packet.Options {
	if asked.QoS() == 2 && (s.Kind == fromShared || s.Kind == fromQueue) {
		return asked - 1
	}
	return asked
}
