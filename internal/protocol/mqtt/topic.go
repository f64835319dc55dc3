package mqtt

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// virtualPrefix goes before every topic of a listener that has mqtt.virtual_topics.
const virtualPrefix = "VirtualTopic."

// maxLevels bounds a topic name or filter. The broker takes some 500 bytes for a level that a client sends in one.
const maxLevels = 128

// kindPrefixes name what is no topic, so that a JMS request can be answered whatever its JMSReplyTo is.
var kindPrefixes = [...]string{
	openwire.KindQueue:     "$queue/",
	openwire.KindTempQueue: "$temp-queue/",
	openwire.KindTempTopic: "$temp-topic/",
}

// escape begins two hexadecimal digits that stand for a character. A topic name has no "+",
// so its JMS name has no other "*", and no name that works in Classic is changed.
const escape = '*'

// swap exchanges MQTT's separator and wildcards with JMS's, as Classic does. It is its own inverse.
func swap(c byte) byte {
	const pairs = "/.+*#>"
	if i := strings.IndexByte(pairs, c); i >= 0 {
		return pairs[i^1]
	}
	return c
}

// needsEscape reports whether JMS would make a list of a name at c, cut it off there, or trim c from a level's edge.
func needsEscape(c byte, atEdge bool) bool { return c == ',' || c == '?' || c <= ' ' && atEdge }

// jmsName returns the JMS name of a topic name or filter.
func jmsName(topic string) string {
	name := make([]byte, 0, len(topic))
	for i := range len(topic) {
		atEdge := i == 0 || i == len(topic)-1 || topic[i-1] == '/' || topic[i+1] == '/'
		if needsEscape(topic[i], atEdge) {
			name = fmt.Appendf(name, "%c%02X", escape, topic[i])
		} else {
			name = append(name, swap(topic[i]))
		}
	}
	return string(name)
}

// topicName undoes jmsName. What would be a wildcard stays as it is, since no topic name may have one.
func topicName(name string) string {
	topic := make([]byte, 0, len(name))
	for i := 0; i < len(name); i++ {
		switch c := name[i]; c {
		case escape:
			if escaped, ok := unescape(name[i+1:]); ok {
				c = escaped
				i += 2
			}
			topic = append(topic, c)
		case '>':
			topic = append(topic, c)
		default:
			topic = append(topic, swap(c))
		}
	}
	return string(topic)
}

func unescape(digits string) (byte, bool) {
	if len(digits) < 2 {
		return 0, false
	}
	c, err := strconv.ParseUint(digits[:2], 16, 8)
	return byte(c), err == nil && c != 0 && needsEscape(byte(c), true)
}

// destinationOf returns the destination that a topic name or filter stands for.
func destinationOf(topic string) openwire.Destination {
	for kind, prefix := range kindPrefixes {
		if rest, ok := strings.CutPrefix(topic, prefix); ok && prefix != "" {
			return openwire.Destination{Kind: openwire.DestinationKind(kind), Name: jmsName(rest)}
		}
	}
	return openwire.Topic(jmsName(topic))
}

// topicOf undoes destinationOf.
func topicOf(d openwire.Destination) string { return kindPrefixes[d.Kind] + topicName(d.Name) }

// withVirtualPrefix returns a topic's name on a listener that has mqtt.virtual_topics.
func withVirtualPrefix(d openwire.Destination) openwire.Destination {
	if d.Kind == openwire.KindTopic && !strings.HasPrefix(d.Name, virtualPrefix) {
		d.Name = virtualPrefix + d.Name
	}
	return d
}

// A namedTopic remembers the two names of a destination.
type namedTopic struct {
	topic       string
	destination openwire.Destination
}

// destination returns where a client publishes to.
func (c *conn) destination(topic string) (openwire.Destination, error) {
	if topic == c.lastTopic.topic && topic != "" {
		return c.lastTopic.destination, nil
	}
	d := destinationOf(topic)
	switch {
	case topic == "" || strings.ContainsAny(topic, "+#"):
		return d, packet.Errorf(packet.ProtocolError, "the topic name %.100q is empty, or has a wildcard", topic)
	case isTooDeep(topic):
		return d, packet.Errorf(packet.InvalidTopic, "the topic %.100q has more than %d levels", topic, maxLevels)
	case topic[0] == '$' && d.Kind == openwire.KindTopic && !c.settings.PublishDollarTopics:
		return d, packet.Errorf(packet.InvalidTopic, "the topic %.100q begins with $; set mqtt.publish_dollar_topics on the listener to allow that", topic)
	case c.settings.VirtualTopics:
		d = withVirtualPrefix(d)
	}
	c.lastTopic = namedTopic{topic, d}
	return d, nil
}

func isTooDeep(topic string) bool { return strings.Count(topic, "/") >= maxLevels }

// checkFilter refuses a filter that is too deep, whose wildcards are not whole levels, or that goes on after "#".
func checkFilter(filter string) error {
	if isTooDeep(filter) {
		return packet.Errorf(packet.InvalidFilter, "the filter %.100q has more than %d levels", filter, maxLevels)
	}
	valid, ended := filter != "", false
	for level := range strings.SplitSeq(filter, "/") {
		valid = valid && !ended && (len(level) == 1 || !strings.ContainsAny(level, "+#"))
		ended = level == "#"
	}
	if !valid {
		return packet.Errorf(packet.InvalidFilter, "the filter %.100q is empty, or has a wildcard out of place", filter)
	}
	return nil
}

// cutShare splits "$share/GROUP/FILTER". The group is empty for any other filter.
func cutShare(text string) (group, filter string, err error) {
	rest, isShared := strings.CutPrefix(text, "$share/")
	if !isShared {
		return "", text, checkFilter(text)
	}
	group, filter, _ = strings.Cut(rest, "/")
	if group == "" || strings.ContainsAny(group, "+#") {
		return "", "", packet.Errorf(packet.InvalidFilter, "the filter %.100q needs a group's name, without wildcards, after $share/", text)
	}
	return group, filter, checkFilter(filter)
}
