package openwire

import (
	"errors"
	"fmt"
	"strings"
)

// DestinationKind tells queues from topics, and temporary ones from lasting ones.
type DestinationKind uint8

// The kinds of destination. Zero is the kind of the null destination.
const (
	KindQueue DestinationKind = iota + 1
	KindTopic
	KindTempQueue
	KindTempTopic
)

var kinds = [...]struct{ name, prefix string }{
	KindQueue:     {"Queue", "queue://"},
	KindTopic:     {"Topic", "topic://"},
	KindTempQueue: {"TempQueue", "temp-queue://"},
	KindTempTopic: {"TempTopic", "temp-topic://"},
}

func (k DestinationKind) valid() bool { return k >= KindQueue && k <= KindTempTopic }

// String returns the kind as advisory topics spell it, such as "TempQueue".
func (k DestinationKind) String() string {
	if !k.valid() {
		return fmt.Sprintf("DestinationKind(%d)", uint8(k))
	}
	return kinds[k].name
}

// A Destination is a queue or a topic. Dots divide its name into segments, of which
// "*" stands for any one and ">" for all the rest; commas make a composite of several.
type Destination struct {
	Kind DestinationKind
	Name string
}

// Queue returns the queue with exactly that name.
func Queue(name string) Destination { return Destination{KindQueue, name} }

// Topic returns the topic with exactly that name.
func Topic(name string) Destination { return Destination{KindTopic, name} }

// ParseDestination reads a name as a Java client would. It has the fallback kind unless
// it starts with queue://, topic://, temp-queue:// or temp-topic://. Spaces around it
// and any "?options" are dropped.
func ParseDestination(text string, fallback DestinationKind) (Destination, error) {
	d := cutKind(trimName(text), fallback)
	d.Name = normalizeName(d.Name)
	if err := d.Validate(); err != nil {
		return Destination{}, err
	}
	return d, nil
}

// AdvisoryPrefix begins the name of every advisory topic.
const AdvisoryPrefix = "ActiveMQ.Advisory."

// IsAdvisory reports whether d is an advisory topic. Of a composite, it looks only at the first member.
func IsAdvisory(d Destination) bool {
	return d.Kind == KindTopic && strings.HasPrefix(d.Name, AdvisoryPrefix)
}

// IsZero reports whether d is the null destination.
func (d Destination) IsZero() bool { return d == Destination{} }

// IsQueue reports whether d is a queue, temporary or not.
func (d Destination) IsQueue() bool { return d.Kind == KindQueue || d.Kind == KindTempQueue }

// IsTopic reports whether d is a topic, temporary or not.
func (d Destination) IsTopic() bool { return d.Kind == KindTopic || d.Kind == KindTempTopic }

// IsTemporary reports whether d ends with the connection that made it.
func (d Destination) IsTemporary() bool { return d.Kind == KindTempQueue || d.Kind == KindTempTopic }

// IsComposite reports whether d lists several destinations.
func (d Destination) IsComposite() bool { return strings.IndexByte(d.Name, ',') >= 0 }

// IsWildcard reports whether d, or any member of it, has a "*" or ">" segment.
func (d Destination) IsWildcard() bool {
	if strings.IndexByte(d.Name, '*') < 0 && strings.IndexByte(d.Name, '>') < 0 {
		return false
	}
	for part := range strings.SplitSeq(d.Name, ",") {
		for segment := range strings.SplitSeq(cutKind(trimName(part), d.Kind).Name, ".") {
			segment = trimName(segment)
			if segment == "*" || segment == ">" {
				return true
			}
		}
	}
	return false
}

// String returns the name with its prefix, as in "queue://orders". As in Java,
// a composite has none.
func (d Destination) String() string {
	if !d.Kind.valid() || d.IsComposite() {
		return d.Name
	}
	return kinds[d.Kind].prefix + d.Name
}

// Members returns the distinct destinations that a composite lists, or else d alone.
func (d Destination) Members() []Destination {
	if !d.IsComposite() {
		return []Destination{d}
	}
	var members []Destination
	seen := make(map[Destination]bool)
	for part := range strings.SplitSeq(d.Name, ",") {
		member := cutKind(trimName(part), d.Kind)
		member.Name = trimName(member.Name)
		if member.Name != "" && !seen[member] {
			seen[member] = true
			members = append(members, member)
		}
	}
	return members
}

// Owner returns the connection that a temporary destination is named after, or "".
func (d Destination) Owner() ConnectionID {
	colon := strings.LastIndexByte(d.Name, ':')
	if !d.IsTemporary() || d.IsComposite() || colon < 0 {
		return ""
	}
	return ConnectionID(d.Name[:colon])
}

// Validate reports why a Java client could not receive d and send it back unchanged.
func (d Destination) Validate() error {
	switch {
	case d.IsZero():
		return errors.New("no destination is named")
	case !d.Kind.valid():
		return fmt.Errorf("destination %.100q is neither a queue nor a topic", d.Name)
	case trimName(d.Name) == "" || d.IsComposite() && len(d.Members()) == 0:
		return errors.New("the destination name is empty")
	case !fitsMUTF8(d.Name, maxEchoedString):
		return fmt.Errorf("destination name %.40q... is longer than %d bytes", d.Name, maxEchoedString)
	case strings.IndexByte(d.Name, '?') >= 0:
		return fmt.Errorf("destination name %.100q contains '?', where clients would cut it off", d.Name)
	case trimName(d.Name) != d.Name:
		return fmt.Errorf("destination name %.100q starts or ends with a space, which clients would trim", d.Name)
	}
	return nil
}

// normalizeName does what Java does to a name on decoding it.
func normalizeName(name string) string {
	name, _, _ = strings.Cut(name, "?")
	return trimName(name)
}

func cutKind(text string, fallback DestinationKind) Destination {
	for kind := KindQueue; kind <= KindTempTopic; kind++ {
		if name, ok := strings.CutPrefix(text, kinds[kind].prefix); ok {
			return Destination{kind, name}
		}
	}
	return Destination{fallback, text}
}

// trimName trims as Java does: control characters too, but no space beyond ASCII.
func trimName(name string) string {
	if name != "" && name[0] > ' ' && name[len(name)-1] > ' ' {
		return name
	}
	return strings.TrimFunc(name, func(r rune) bool { return r <= ' ' })
}
