package trouble

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/recent"
	"github.com/amqd/amqd/openwire"
)

// goneProducers is how many closed connections are remembered at least, since a message often expires after its producer has left.
const goneProducers = 2048

// A Listener is the broker.Listener that fills a Record.
type Listener struct {
	record *Record

	mu     sync.Mutex
	open   map[openwire.ConnectionID]*broker.Connection
	gone   recent.Map[openwire.ConnectionID, Client]
	slow   map[clientAt]int // its consumers' episodes that have not ended
	counts Counts
}

// NewListener returns a listener for one run of a broker.
func NewListener(r *Record) *Listener {
	return &Listener{record: r, open: map[openwire.ConnectionID]*broker.Connection{}, slow: map[clientAt]int{}, counts: Counts{}}
}

// Interest implements broker.Listener. A slow subscriber can cause a discard
// for each message, so those are recorded only where a policy asks.
func (l *Listener) Interest(_ openwire.Destination, p *policy.Policy) broker.EventMask {
	interest := broker.Expired.Mask() | broker.DeadLettered.Mask() | broker.FullEvents
	if p.Advisories.Discarded {
		interest |= broker.Discarded.Mask()
	}
	return interest
}

// Observe implements broker.Listener.
func (l *Listener) Observe(_ *broker.Deferred, event broker.Event) {
	switch e := event.(type) {
	case broker.MessageEvent:
		l.observeMessage(e)
	case broker.FullEvent:
		full := Event{Full, e.Destination, e.Resource, clientOf(e.Connection)}
		l.count(full)
		l.record.Add(full, func() string { return "a send found no " + e.Resource + " space" })
	case broker.SlowConsumerEvent:
		l.observeSlow(e)
	case broker.ConnectionEvent:
		l.observeConnection(e)
	case broker.DestinationEvent:
		if e.Info.OperationType == openwire.DestinationRemove {
			l.forgetCounts(e.Info.Destination)
		}
	}
}

// observeMessage leaves out why a consumer rejected a message, which may quote it to those who may not read it.
func (l *Listener) observeMessage(e broker.MessageEvent) {
	var kind Kind
	var fate string
	switch e.Kind {
	case broker.Expired:
		kind, fate = Expired, "expired"
	case broker.Discarded:
		kind, fate = Discarded, "was discarded"
	case broker.DeadLettered:
		kind, fate = DeadLettered, "became a dead letter"
	default:
		return
	}
	client, role := l.whose(e)
	event := Event{kind, e.Destination, e.Cause, client}
	if kind == DeadLettered {
		l.count(event)
	}
	l.record.Add(event, func() string {
		return fmt.Sprintf("message %.200s %s; the client is its %s", e.Message.MessageID, fate, role)
	})
}

// whose returns the client that had a message or was to have it, or else the one that sent it.
func (l *Listener) whose(e broker.MessageEvent) (_ Client, role string) {
	switch {
	case e.Connection != nil:
		return clientOf(e.Connection), "consumer"
	case e.Subscriber != "":
		return Client{ID: e.Subscriber}, "subscriber"
	}
	return l.producer(cmp.Or(e.Message.ProducerID.ConnectionID, e.Message.MessageID.ProducerID.ConnectionID)), "producer"
}

// producer falls back on the connection's id, in which the Java client names its host.
func (l *Listener) producer(id openwire.ConnectionID) Client {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.open[id]; c != nil {
		return clientOf(c)
	}
	if client, found := l.gone.Get(id); found {
		return client
	}
	return Client{ID: string(id)}
}

func (l *Listener) observeConnection(e broker.ConnectionEvent) {
	id := e.Connection.Info().ConnectionID
	l.mu.Lock()
	defer l.mu.Unlock()
	if !e.Removed {
		l.open[id] = e.Connection
		return
	}
	if l.open[id] == e.Connection { // or its client is back already
		delete(l.open, id)
	}
	if len(id) > longestText {
		return
	}
	if l.gone.CurrentLen() >= goneProducers {
		l.gone.Rotate()
	}
	c := clientOf(e.Connection)
	l.gone.Put(id, Client{Shorten(c.ID), Shorten(c.User), Shorten(c.Address)})
}

func clientOf(c *broker.Connection) Client {
	return Client{c.Info().ClientID, c.Info().UserName, c.RemoteAddress()}
}
