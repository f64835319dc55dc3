package kahadb

import (
	"bytes"
	"crypto/sha256"

	"github.com/amqd/amqd/openwire"
)

// A destination is a queue or topic while its store is recovered.
//
// The index may already have a record that is applied to it, and later ones too.
// So each change leaves the same result when all from there on are made again.
type destination struct {
	name          openwire.Destination
	messages      map[messageKey]message
	nextSequence  int64
	subscriptions map[string]*subscription // by Classic's key, which is "CLIENT:NAME"
}

// A messageKey stands for a message id, in a fraction of its memory.
type messageKey [16]byte

func keyOf(id []byte) messageKey {
	sum := sha256.Sum256(id)
	return messageKey(sum[:])
}

type message struct {
	sequence    int64 // its order in its destination
	at          location
	subscribers int32 // that have yet to acknowledge it
	inJournal   bool  // its record has been seen whole
}

// A subscription is a durable subscription's part of one topic.
type subscription struct {
	info    []byte // a SubscriptionInfo
	since   location
	pending sequenceSet
}

func newDestination(name openwire.Destination) *destination {
	return &destination{name: name, messages: map[messageKey]message{}, subscriptions: map[string]*subscription{}}
}

// put stores a message, unless it is a topic's and no subscription wants it.
func (d *destination) put(key messageKey, m message) {
	if d.name.IsTopic() && m.subscribers == 0 {
		delete(d.messages, key)
	} else {
		d.messages[key] = m
	}
}

func (m *message) giveTo(s *subscription) {
	if !s.pending.has(m.sequence) {
		s.pending.add(m.sequence)
		m.subscribers++
	}
}

func (m *message) takeFrom(s *subscription) {
	if s.pending.has(m.sequence) {
		s.pending.remove(m.sequence)
		m.subscribers--
	}
}

// add applies the record at a location. It takes effect now, which in a transaction is at the commit.
func (d *destination) add(key messageKey, at, now location) {
	m, known := d.messages[key]
	switch {
	case !known:
		m = message{sequence: d.nextSequence, at: at, inJournal: true}
		d.nextSequence++
	case m.at.before(at):
		return // a client sent it twice
	}
	for _, s := range d.subscriptions {
		if s.since.before(now) {
			m.giveTo(s)
		}
	}
	d.put(key, m)
}

// update gives a message a new record, with a higher redelivery count. It keeps its place.
func (d *destination) update(key messageKey, at location) (known bool) {
	m, known := d.messages[key]
	if known {
		m.at, m.inJournal = at, true
		d.put(key, m)
	}
	return known
}

// remove acknowledges a message, and returns it if it was waiting.
func (d *destination) remove(key messageKey, subscriptionKey string) (message, bool) {
	m, known := d.messages[key]
	if !d.name.IsTopic() {
		delete(d.messages, key)
		return m, known
	}
	s := d.subscriptions[subscriptionKey]
	if !known || s == nil || !s.pending.has(m.sequence) {
		return m, false
	}
	m.takeFrom(s)
	d.put(key, m)
	return m, true
}

// subscribe also meets subscriptions that exist: Classic writes an idle one again, so that it can delete the old file.
func (d *destination) subscribe(r *record, at location) {
	s := d.subscriptions[r.subscription]
	if s != nil {
		s.info = bytes.Clone(r.payload)
		if at.before(s.since) {
			s.since = at
		}
		return
	}
	s = &subscription{info: bytes.Clone(r.payload), since: at, pending: sequenceSet{}}
	d.subscriptions[r.subscription] = s
	if !r.retroactive {
		return
	}
	for key, m := range d.messages {
		m.giveTo(s)
		d.put(key, m)
	}
}

func (d *destination) unsubscribe(subscriptionKey string) {
	s := d.subscriptions[subscriptionKey]
	delete(d.subscriptions, subscriptionKey)
	if s == nil || len(s.pending) == 0 {
		return
	}
	for key, m := range d.messages {
		m.takeFrom(s)
		d.put(key, m)
	}
}

// A sequenceSet takes about a bit for each of a run of sequences.
type sequenceSet map[int64]uint64

func (s sequenceSet) has(n int64) bool { return s[n>>6]&(1<<(n&63)) != 0 }
func (s sequenceSet) add(n int64)      { s[n>>6] |= 1 << (n & 63) }

func (s sequenceSet) remove(n int64) {
	s[n>>6] &^= 1 << (n & 63)
	if s[n>>6] == 0 {
		delete(s, n>>6)
	}
}
