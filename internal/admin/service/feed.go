package service

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

const (
	feedLength = 500
	// feedLinger is how long after a reader's last visit the feed records routine events.
	feedLinger = 30 * time.Second
)

// A Feed is a broker.Listener that keeps the latest routine events, and lists them among a
// broker's trouble, which they cannot push out. Clients that come and go cost it one atomic
// load, unless somebody is reading. The zero value is ready.
type Feed struct {
	watched atomic.Bool

	mu      sync.Mutex
	record  *trouble.Record // nil before the first Follow; it numbers the routine events too
	routine []Event         // the oldest first
	linger  *time.Timer
}

// An Event is one line of the feed.
type Event struct {
	trouble.Entry
	Trouble bool `json:"trouble"`
}

// Follow starts the feed anew, before a broker with this record starts.
func (f *Feed) Follow(record *trouble.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.record, f.routine = record, nil
}

// Since returns the events beyond a number, by number.
func (f *Feed) Since(number uint64) []Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.linger == nil {
		f.linger = time.AfterFunc(feedLinger, func() { f.watched.Store(false) })
	}
	f.linger.Reset(feedLinger)
	f.watched.Store(true)
	events := append([]Event{}, f.routine...)
	if f.record != nil {
		for _, entry := range f.record.Entries() {
			events = append(events, Event{entry, true})
		}
	}
	events = slices.DeleteFunc(events, func(e Event) bool { return e.Number <= number })
	slices.SortFunc(events, func(a, b Event) int { return cmp.Compare(a.Number, b.Number) })
	return events
}

func (f *Feed) add(kind string, name openwire.Destination, client *broker.Connection, text string) {
	now := time.Now()
	entry := trouble.Entry{
		Kind: trouble.Kind(kind), Destination: trouble.Shorten(name.String()), Text: trouble.Shorten(text), Count: 1, Since: now, Time: now,
	}
	if client != nil {
		entry.ClientID = trouble.Shorten(client.Info().ClientID)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	entry.Number = f.record.NextNumber()
	if len(f.routine) == feedLength {
		f.routine = f.routine[1:]
	}
	f.routine = append(f.routine, Event{Entry: entry})
}

// Interest implements broker.Listener.
func (f *Feed) Interest(openwire.Destination, *policy.Policy) broker.EventMask { return 0 }

// Observe implements broker.Listener.
func (f *Feed) Observe(_ *broker.Deferred, event broker.Event) {
	if !f.watched.Load() {
		return
	}
	verb := map[bool]string{false: "opened", true: "closed"}
	switch e := event.(type) {
	case broker.ConnectionEvent:
		f.add("Connection", openwire.Destination{}, e.Connection, fmt.Sprintf("%s: client %s at %s",
			verb[e.Removed], e.Connection.Info().ClientID, e.Connection.RemoteAddress()))
	case broker.ConsumerEvent:
		if info := e.Consumer.Info(); !openwire.IsAdvisory(info.Destination) {
			f.add("Consumer", info.Destination, e.Consumer.Connection(), fmt.Sprintf("%s: %s", verb[e.Removed], info.ConsumerID))
		}
	case broker.ProducerEvent:
		f.add("Producer", e.Info.Destination, e.Connection, fmt.Sprintf("%s: %s", verb[e.Removed], e.Info.ProducerID))
	case broker.DestinationEvent:
		text := "created"
		if e.Info.OperationType == openwire.DestinationRemove {
			text = "deleted"
		}
		f.add(e.Info.Destination.Kind.String(), e.Info.Destination, e.Connection, text)
	}
}
