package stomp

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// prefixes start the names that mean the same to every connection.
var prefixes = [...]string{
	openwire.KindQueue:     "/queue/",
	openwire.KindTopic:     "/topic/",
	openwire.KindTempQueue: "/remote-temp-queue/",
	openwire.KindTempTopic: "/remote-temp-topic/",
}

// cutPrefix splits a STOMP name. own means one of the client's temporary
// destinations; a kind of zero that there is no prefix.
func cutPrefix(name string) (kind openwire.DestinationKind, rest string, own bool) {
	for kind := openwire.KindQueue; kind <= openwire.KindTempTopic; kind++ {
		if rest, ok := strings.CutPrefix(name, prefixes[kind]); ok {
			return kind, rest, false
		}
	}
	switch {
	case strings.HasPrefix(name, "/temp-queue/"):
		return openwire.KindTempQueue, name, true
	case strings.HasPrefix(name, "/temp-topic/"):
		return openwire.KindTempTopic, name, true
	}
	return 0, name, false
}

// temporaries pairs a client's own names for its temporary destinations with the broker's.
type temporaries struct {
	byName map[string]openwire.Destination // for the reader
	names  sync.Map                        // the reverse, for the writer
}

// nameOf returns what the client calls d.
func (t *temporaries) nameOf(d openwire.Destination) string {
	if d.IsTemporary() {
		if name, own := t.names.Load(d); own {
			return name.(string)
		}
	}
	return prefixes[d.Kind] + d.Name
}

type namedDestination struct {
	name string
	openwire.Destination
}

// destination reads a frame's destination header, which is most often the same as the last.
func (c *conn) destination(name string) (openwire.Destination, error) {
	if name != c.lastNamed.name || name == "" {
		name = strings.Clone(name)
		d, err := c.resolve(name)
		if err != nil {
			return d, err
		}
		c.lastNamed = namedDestination{name, d}
	}
	return c.lastNamed.Destination, nil
}

// resolve reads a name, or several between commas, and creates the temporary
// destinations among them. One without a prefix is a queue.
func (c *conn) resolve(names string) (all openwire.Destination, err error) {
	var members []string
	for name := range strings.SplitSeq(strings.TrimRight(names, ", "), ",") {
		d, err := c.resolveOne(strings.TrimSpace(name))
		if err != nil {
			return d, err
		}
		if all.Kind == 0 {
			all.Kind = d.Kind
		} else {
			d.Name = d.String() // as Classic spells it
		}
		members = append(members, d.Name)
	}
	all.Name = strings.Clone(strings.Join(members, ","))
	return all, nil
}

func (c *conn) resolveOne(name string) (openwire.Destination, error) {
	kind, rest, own := cutPrefix(name)
	if own {
		return c.temporary(kind, name)
	}
	// Only STOMP's prefixes choose the kind: "topic://a" is the name of a queue, as in Classic.
	d := openwire.Destination{Kind: max(kind, openwire.KindQueue), Name: rest}
	d, err := openwire.ParseDestination(d.String(), d.Kind)
	if err != nil {
		return d, fmt.Errorf("%w: %w; give one such as /queue/orders or /topic/news", broker.ErrInvalidDestination, err)
	}
	return d, nil
}

// temporary returns one of the client's temporary destinations, which its first mention creates.
func (c *conn) temporary(kind openwire.DestinationKind, name string) (openwire.Destination, error) {
	t := &c.temporaries
	if d, ok := t.byName[name]; ok {
		return d, nil
	}
	id := c.producer.ConnectionID
	d := openwire.Destination{Kind: kind, Name: string(id) + ":" + strconv.Itoa(len(t.byName)+1)}
	if err := c.client.AddDestination(&openwire.DestinationInfo{ConnectionID: id, Destination: d}); err != nil {
		return d, err
	}
	if t.byName == nil {
		t.byName = map[string]openwire.Destination{}
	}
	name = strings.Clone(name)
	t.byName[name] = d
	t.names.Store(d, name)
	return d, nil
}
