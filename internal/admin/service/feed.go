package service

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

const (
	feedLength = 500
	// feedLinger is how long after a reader's last visit the feed records routine events.
	feedLinger = 30 * time.Second
)

// A Feed is a broker.Listener that keeps the latest advisory events. It always
// records trouble, so that it can be read afterwards. Clients that come and go
// cost it one atomic load, unless somebody is reading. The zero value is ready.
type Feed struct {
	watched atomic.Bool

	mu     sync.Mutex
	ring   []Event
	last   uint64
	linger *time.Timer
}

// An Event is one line of the feed.
type Event struct {
	Number      uint64    `json:"number"`
	Time        time.Time `json:"time"`
	Kind        string    `json:"kind"` // as in the advisory topic's name
	Trouble     bool      `json:"trouble"`
	Destination string    `json:"destination"`
	Text        string    `json:"text"`
	Count       int       `json:"count"` // of like events in a row, of which this is the last
}

// Since returns the events beyond a number, the oldest first.
func (f *Feed) Since(number uint64) []Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.linger == nil {
		f.linger = time.AfterFunc(feedLinger, func() { f.watched.Store(false) })
	}
	f.linger.Reset(feedLinger)
	f.watched.Store(true)
	events := []Event{}
	for n := max(number, f.last-min(f.last, feedLength)); n < f.last; n++ {
		events = append(events, f.ring[n%feedLength])
	}
	return events
}

func (f *Feed) add(kind string, trouble bool, name openwire.Destination, text string) {
	const longest = 300
	e := Event{
		Time:        time.Now(),
		Kind:        kind,
		Trouble:     trouble,
		Destination: fmt.Sprintf("%.*s", longest, name),
		Text:        fmt.Sprintf("%.*s", longest, text),
		Count:       1,
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ring == nil {
		f.ring = make([]Event, feedLength)
	}
	// Repeated trouble is counted in one event, so that a million expiries do not push all else out.
	// It looks two events back, since each expiry may be followed by a dead letter.
	for back := uint64(1); back <= min(f.last, 2) && trouble; back++ {
		earlier := &f.ring[(f.last-back)%feedLength]
		isAlike := earlier.Kind == kind && earlier.Destination == e.Destination && kind != "SlowConsumer"
		if isAlike && e.Time.Sub(earlier.Time) < time.Second {
			earlier.Count++
			earlier.Text, earlier.Time = e.Text, e.Time
			return
		}
	}
	e.Number = f.last + 1
	f.ring[f.last%feedLength] = e
	f.last = e.Number
}

// Interest implements broker.Listener. A slow subscriber can cause a discard
// for each message, so those are recorded only where a policy asks.
func (f *Feed) Interest(_ openwire.Destination, p *policy.Policy) broker.EventMask {
	interest := broker.Expired.Mask() | broker.DeadLettered.Mask() | broker.FullEvents
	if p.Advisories.Discarded {
		interest |= broker.Discarded.Mask()
	}
	return interest
}

// Observe implements broker.Listener.
func (f *Feed) Observe(_ *broker.Deferred, event broker.Event) {
	switch e := event.(type) {
	case broker.MessageEvent:
		if kind := troubles[e.Kind]; kind != "" {
			f.add(kind, true, e.Destination, "message "+e.Message.MessageID.String())
		}
	case broker.FullEvent:
		f.add("FULL", true, e.Destination, fmt.Sprintf("client %s met the %s limit", e.Connection.Info().ClientID, e.Resource))
	case broker.SlowConsumerEvent:
		f.add("SlowConsumer", !e.Ended, e.Destination, fmt.Sprintf("consumer %s %s", e.Consumer.Info().ConsumerID, slowness(e)))
	default:
		if f.watched.Load() {
			f.observeRoutine(event)
		}
	}
}

var troubles = map[broker.MessageEventKind]string{
	broker.Expired: "Expired", broker.DeadLettered: "MessageDLQd", broker.Discarded: "MessageDiscarded",
}

func slowness(e broker.SlowConsumerEvent) string {
	switch {
	case e.Ended:
		return "is no longer slow"
	case e.Rule == broker.SlowByRate:
		return fmt.Sprintf("takes %.3g messages a second, below the threshold of %.4g", e.Rate, e.Threshold)
	case e.Rule == broker.SlowByPrefetch:
		return "has a full prefetch window"
	}
	return "has stopped acknowledging"
}

func (f *Feed) observeRoutine(event broker.Event) {
	verb := map[bool]string{false: "opened", true: "closed"}
	switch e := event.(type) {
	case broker.ConnectionEvent:
		f.add("Connection", false, openwire.Destination{}, fmt.Sprintf("%s: client %s at %s",
			verb[e.Removed], e.Connection.Info().ClientID, e.Connection.RemoteAddress()))
	case broker.ConsumerEvent:
		if info := e.Consumer.Info(); !openwire.IsAdvisory(info.Destination) {
			f.add("Consumer", false, info.Destination, fmt.Sprintf("%s: %s", verb[e.Removed], info.ConsumerID))
		}
	case broker.ProducerEvent:
		f.add("Producer", false, e.Info.Destination, fmt.Sprintf("%s: %s", verb[e.Removed], e.Info.ProducerID))
	case broker.DestinationEvent:
		text := "created"
		if e.Info.OperationType == openwire.DestinationRemove {
			text = "deleted"
		}
		f.add(e.Info.Destination.Kind.String(), false, e.Info.Destination, text)
	}
}
