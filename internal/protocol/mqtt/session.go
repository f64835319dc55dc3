package mqtt

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

// A recordKind is the upper half of a record's key. Its values are stored; see docs/storage-format.md.
type recordKind uint32

const (
	sessionRecord      recordKind = iota // a sessionHead
	subscriptionRecord                   // by number: a storedSubscription
	receivedRecord                       // by packet id: a QoS 2 message has been taken, and its PUBREL has not come
	flightRecord                         // by packet id: a flight
	shareRecord                          // of no client: the name of a shared subscription
	willRecord                           // of no client, as a will may outlast its session: a storedWill
)

func joinKey(kind recordKind, number uint32) uint64 { return uint64(kind)<<32 | uint64(number) }

func splitKey(key uint64) (recordKind, uint32) { return recordKind(key >> 32), uint32(key) }

// neverExpires is the expiry interval of a session that is kept for ever.
const neverExpires = math.MaxUint32

// A session belongs to its connection's reader. While it has none, it is only its records.
type session struct {
	sessionHead
	clientID      string
	stored        bool
	subscriptions map[string]*subscription // by filter
	lastNumber    uint32
}

type sessionHead struct {
	User   string `json:"user"`
	Expiry uint32 `json:"expiry"` // in seconds
	// LeftAt is when its last connection ended, in epoch milliseconds, or zero while it has one.
	LeftAt int64 `json:"leftAt,omitempty"`
}

type storedSubscription struct {
	source
	Options packet.Options `json:"options"`
	ID      uint32         `json:"id,omitempty"`
}

func newSession(clientID string) *session {
	return &session{clientID: clientID, subscriptions: map[string]*subscription{}}
}

// parseSession returns the session that a client's records describe, or nil if they have no head.
func parseSession(records []broker.Record) *session {
	if len(records) == 0 || records[0].Key != joinKey(sessionRecord, 0) {
		return nil
	}
	s := newSession(records[0].ClientID)
	s.stored = true
	if json.Unmarshal(records[0].Value, &s.sessionHead) != nil {
		return nil
	}
	for _, r := range records[1:] {
		var stored storedSubscription
		if kind, number := splitKey(r.Key); kind == subscriptionRecord && json.Unmarshal(r.Value, &stored) == nil {
			sub := &subscription{source: stored.source, number: number, matcher: new(matcher)}
			sub.set(stored.Options, stored.ID)
			s.subscriptions[sub.Filter], s.lastNumber = sub, number
		}
	}
	return s
}

// inheritSession returns the session of a client that has come from Classic, or nil. Classic keeps nothing
// of one but durable subscriptions, and so no owner: the user gets those that it may read.
func inheritSession(client *broker.Connection) *session {
	topics := client.PlainSubscriptions()
	s := newSession(client.Info().ClientID)
	s.User, s.stored = client.Info().UserName, true
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		qosName, filter, _ := strings.Cut(name, ":")
		qos, topic := slices.Index(qosNames[:], qosName), topics[name]
		if qos > 0 && checkFilter(filter) == nil && destinationOf(filter) == topic && client.MayRead(topic) {
			sub := s.newSubscription(source{Filter: filter, Kind: fromDurable, Pattern: topic.Name, Name: name})
			sub.set(packet.Options(qos), 0)
			s.subscriptions[filter] = sub
		}
	}
	if len(s.subscriptions) == 0 {
		return nil
	}
	return s
}

func (s *session) newSubscription(from source) *subscription {
	s.lastNumber++
	return &subscription{source: from, number: s.lastNumber, matcher: new(matcher)}
}

// record returns one of the session's records. A nil value deletes it.
func (s *session) record(kind recordKind, number uint32, value []byte) broker.Record {
	return broker.Record{ClientID: s.clientID, Key: joinKey(kind, number), Value: value}
}

func (s *session) headRecord() broker.Record {
	value, _ := json.Marshal(s.sessionHead) // strings and numbers never fail
	return s.record(sessionRecord, 0, value)
}

func (s *session) recordOf(sub *subscription) broker.Record {
	options, id := sub.get()
	value, _ := json.Marshal(storedSubscription{sub.source, options, id})
	return s.record(subscriptionRecord, sub.number, value)
}
