package mqtt

import (
	"encoding/json"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// A willOwner is what is known, after a restart, of the client that left a will. Its password is not.
type willOwner struct {
	ClientID     string                `json:"clientId"`
	ConnectionID openwire.ConnectionID `json:"connectionId"`
	Address      string                `json:"address"`
	User         string                `json:"user"`
	Stamped      bool                  `json:"stamped,omitempty"` // its messages have a JMSXUserID
	Admin        bool                  `json:"admin,omitempty"`   // it may create the will's destination
}

type storedWill struct {
	willOwner
	To         string `json:"to"` // as a topic name, with any virtualPrefix
	QoS        uint8  `json:"qos"`
	Retain     bool   `json:"retain,omitempty"`
	Delay      uint32 `json:"delay,omitempty"` // in seconds
	Properties []byte `json:"properties"`
	Payload    []byte `json:"payload"`
}

// A willGuard allows a stored will only what its user might do with its destination at the CONNECT.
type willGuard struct {
	to    openwire.Destination
	admin bool
}

func (g willGuard) Allow(right policy.Right, name openwire.Destination) error {
	if name == g.to && (right == policy.Write || right == policy.Admin && g.admin) {
		return nil
	}
	return fmt.Errorf("a will from before the broker started lacks a right on %s", name)
}

// saveWill stores a will, if there is one. Without room it stays in memory, since the client may have come to make room.
func (s *sessions) saveWill(work *broker.Deferred, w *will) {
	if w == nil {
		return
	}
	if err := s.broker.AdmitRecords(); err != nil {
		s.unstoredLog.Warn(s.log, "could not store an MQTT client's will, which a crash would lose", logrus.Fields{"client": w.ClientID, "error": err})
		return
	}
	p, properties := w.packet, w.packet.Properties
	properties.WillDelay = packet.Seconds{}
	value, _ := json.Marshal(storedWill{ // strings, bytes and numbers never fail
		willOwner: w.willOwner, To: topicOf(w.to), QoS: p.QoS, Retain: p.Retain,
		Delay: p.Properties.WillDelay.Value, Properties: properties.Append(nil), Payload: p.Payload,
	})
	w.key = joinKey(willRecord, s.lastWill.Add(1))
	s.write(work, broker.Record{Key: w.key, Value: value})
}

// forgetWill undoes saveWill.
func (s *sessions) forgetWill(work *broker.Deferred, w *will) {
	if w != nil && w.key != 0 {
		s.write(work, broker.Record{Key: w.key})
	}
}

// parseWill returns nil if the record cannot be read.
func parseWill(r broker.Record) *will {
	var stored storedWill
	err := json.Unmarshal(r.Value, &stored)
	properties, ok := packet.ParseMessageProperties(stored.Properties)
	if err != nil || !ok || stored.QoS > 2 {
		return nil
	}
	properties.WillDelay.Value = stored.Delay
	p := &packet.Packet{Type: packet.Publish, QoS: stored.QoS, Retain: stored.Retain, Properties: properties, Payload: stored.Payload}
	to := destinationOf(stored.To)
	return &will{packet: p, to: to, willOwner: stored.willOwner, guard: willGuard{to, stored.Admin}, key: r.Key}
}

// recoverWill publishes a stored will, unless it is still to wait. Sessions are recovered first, and wills in the order of their keys.
func (s *sessions) recoverWill(work *broker.Deferred, r broker.Record) {
	_, number := splitKey(r.Key)
	s.lastWill.Store(number)
	w := parseWill(r)
	if w == nil {
		s.write(work, broker.Record{Key: r.Key})
		return
	}
	s.mu.Lock()
	if of := parseSession(s.broker.Records(w.ClientID)); of != nil && w.delay() > 0 {
		w = s.delayWillLocked(of, w)
	}
	s.mu.Unlock()
	s.publishLate(work, w)
}
