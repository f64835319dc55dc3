package broker

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

var noFingerprint store.Fingerprint

// fingerprint returns noFingerprint for a send that need not be checked: a
// non-persistent one is repeated only by a failover client or a bridge.
func (c *Connection) fingerprint(m *openwire.Message, p plan) store.Fingerprint {
	mayRepeat := m.Persistent || c.info.FaultTolerant || c.IsBroker()
	if !mayRepeat || len(p.destinations) == 0 || !p.destinations[0].policy.DetectDuplicates {
		return noFingerprint
	}
	return fingerprint(m, m.Destination)
}

// fingerprint identifies a send. The length of the broker path is part of it,
// so that a message that returns over a bridge is no duplicate. It is stored:
// its definition may not change.
func fingerprint(m *openwire.Message, to openwire.Destination) store.Fingerprint {
	id := &m.MessageID
	var space [256]byte
	buf := append(space[:0], byte(to.Kind))
	for _, n := range [...]int64{id.ProducerID.SessionID, id.ProducerID.Value, id.ProducerSequenceID, int64(len(m.BrokerPath))} {
		buf = binary.AppendVarint(buf, n)
	}
	for _, s := range [...]string{string(id.ProducerID.ConnectionID), id.TextView, to.Name} {
		buf = append(binary.AppendUvarint(buf, uint64(len(s))), s...)
	}
	sum := sha256.Sum256(buf)
	return store.Fingerprint(sum[:])
}

// duplicates remembers recent sends. A flood of non-persistent ones must not
// push the persistent ones out, so each kind has a memory of its own.
type duplicates struct {
	persistent, transient recent
}

// admit reports whether id is new, and remembers it.
func (d *duplicates) admit(id store.Fingerprint, persistent bool, now int64) bool {
	switch {
	case id == noFingerprint:
		return true
	case persistent:
		return d.persistent.admit(id, now)
	}
	return d.transient.admit(id, now)
}

func (d *duplicates) has(id store.Fingerprint) bool {
	return d.persistent.has(id) || d.transient.has(id)
}

// recent is a set in two generations. It holds at least the last
// store.RememberCount additions of the last store.RememberFor, and at most twice that.
type recent struct {
	mu         sync.Mutex
	young, old map[store.Fingerprint]struct{}
	started    int64 // when young was, in epoch milliseconds
}

func (r *recent) admit(id store.Fingerprint, now int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	age, span := now-r.started, store.RememberFor.Milliseconds()
	if r.young == nil || len(r.young) >= store.RememberCount || age >= span {
		if r.old, r.young, r.started = r.young, map[store.Fingerprint]struct{}{}, now; age >= 2*span {
			r.old = nil
		}
	}
	if _, found := r.old[id]; found {
		return false
	}
	before := len(r.young)
	r.young[id] = struct{}{}
	return len(r.young) > before
}

func (r *recent) has(id store.Fingerprint) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, young := r.young[id]
	_, old := r.old[id]
	return young || old
}
