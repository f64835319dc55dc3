package broker

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/recent"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// Send takes m, which the caller must not touch again. It does all admission: rights,
// JMSXUserID, size and space. done gets the result: for a persistent message
// outside a transaction, only once that is on disk.
//
// A send that finds no space is blocked: it waits, in order, while the connection's
// other commands go on. Send itself waits only when too many bytes are blocked,
// or the disk is too far behind.
func (c *Connection) Send(m *openwire.Message, done Reply) { c.SendWith(m, SendOptions{}, done) }

// SendOptions are for a send outside a transaction.
type SendOptions struct {
	// Records are written in the same commit as the message, and not at all if that is refused.
	Records []Record
	// MustRetain refuses a message with RetainProperty that cannot be retained, and stores it even if it is not persistent.
	MustRetain bool
	// NeverRepeated spares the check for duplicates where the protocol itself has made up the message id.
	NeverRepeated bool
}

// SendWith is Send with options.
func (c *Connection) SendWith(m *openwire.Message, opts SendOptions, done Reply) {
	m.Destination = c.b.normalizeName(m.Destination)
	if !c.keepsFrame {
		c.frame.Transferred()
	}
	c.waitForOverflow(m.ProducerID)
	c.b.waitForUnconfirmed(c.deferred)
	var blocked, spilled bool
	fits := true
	err := c.do(func(work *Deferred) error {
		fits = c.send(work, send{msg: m, opts: opts, done: c.withProducerCredit(m, done)})
		blocked, spilled = c.blocked.bytes > 0, c.blocked.spilled > 0
		return nil
	})
	if err != nil {
		done(c.deferred, err)
	}
	c.b.waitForDisk(c.deferred)
	if fits {
		c.ReleaseFrame() // the message counts elsewhere now
	}
	if blocked {
		c.waitForBlockedSends(c.blockedLimit(spilled || !fits))
	}
}

// Refuse is Send for a message that the protocol has found wrong: its
// transaction can no longer commit, and its producer's window reopens.
func (c *Connection) Refuse(m *openwire.Message, cause error, done Reply) {
	err := c.do(func(work *Deferred) error {
		s := send{msg: m, done: c.withProducerCredit(m, done)}
		s.tx, _ = c.transaction(m.TransactionID) // cause matters more than that it is unknown
		s.refuse(work, cause)
		return nil
	})
	if err != nil {
		done(c.deferred, err)
	}
}

// A send is a client's message on its way in.
type send struct {
	msg  *openwire.Message
	opts SendOptions
	tx   *transaction
	done Reply
}

func (s send) refuse(work *Deferred, err error) {
	s.tx.setRollbackOnly(err)
	s.done(work, err)
}

// send completes, refuses or blocks a send. It reports false only if block does.
func (c *Connection) send(work *Deferred, s send) (fits bool) {
	m := s.msg
	var err error
	if m.TransactionID != nil {
		s.tx, err = c.transaction(m.TransactionID)
	}
	if err == nil {
		err = c.accept(work, m)
	}
	if err != nil {
		s.refuse(work, err)
		return true
	}
	c.countSend(m)
	if serve := c.b.service(m.Destination); serve != nil {
		s.done(work, c.request(work, serve, m))
		return true
	}
	if c.blocked.has(s.queueKey()) {
		return c.block(work, s, nil)
	}
	noSpace := c.trySend(work, s)
	if noSpace != nil {
		return c.block(work, s, noSpace)
	}
	return true
}

// accept checks m, and sets what the broker and not the client decides.
func (c *Connection) accept(work *Deferred, m *openwire.Message) error {
	if err := c.mayWrite(m.Destination); err != nil {
		return err
	}
	if m.MessageID.ProducerID == (openwire.ProducerID{}) && m.MessageID.TextView == "" {
		return fmt.Errorf("%w: it has no message id", ErrInvalidMessage)
	}
	// Old clients construct whatever class a nested exception names.
	m.DataStructure, m.TargetConsumerID = nil, openwire.ConsumerID{}
	m.GroupFirstForConsumer = false
	if err := m.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	c.clearForgedOrigin(m)
	if err := c.setUserID(m); err != nil {
		return err
	}
	if err := c.b.checkSize(m, c.opts.MaxFrameSize); err != nil {
		return err
	}
	opts := c.b.settings()
	if opts.ForcePersistent != nil {
		m.Persistent = *opts.ForcePersistent
	}
	if opts.TimeStamping != nil {
		opts.TimeStamping.Apply(m, work.now())
	}
	c.b.setHeaders(m, work.now())
	m.BrokerInTime = work.now()
	m.MessageID.BrokerSequenceID = int64(c.b.next())
	return nil
}

// mayWrite checks that the user may send to name. It skips validating the plain name that was sent to last.
func (c *Connection) mayWrite(name openwire.Destination) error {
	if name == c.lastSentTo && !name.IsZero() {
		return c.allow(policy.Write, name)
	}
	_, err := c.writable(name)
	if err == nil && !name.IsComposite() {
		c.lastSentTo = name
	}
	return err
}

// trySend completes or refuses a send, unless it must wait for space.
func (c *Connection) trySend(work *Deferred, s send) *limitError {
	p, err := c.b.plan(work, s.msg, c)
	if err == nil && s.tx != nil {
		err = s.tx.checkSendLimit(p)
	}
	if err == nil && s.opts.MustRetain {
		err = c.b.AdmitRetained(s.msg)
	}
	if err != nil {
		s.refuse(work, err)
		return nil
	}
	p.trail = c.sentTrail(work)
	if c.b.mustPersist(p) {
		s.msg.Persistent = true
	}
	if noSpace := c.b.checkLimits(p, s.tx); noSpace != nil {
		return noSpace
	}
	settle, noSpace := c.b.reserveFor(p)
	if noSpace != nil {
		return noSpace
	}
	defer settle()
	if len(s.msg.BrokerPath) > 0 && s.tx == nil && c.IsBroker() {
		c.takeForwarded(work, s, p)
		return nil
	}
	id := noFingerprint
	if !s.opts.NeverRepeated {
		id = c.fingerprint(s.msg, p)
	}
	if s.tx != nil {
		s.done(work, s.tx.add(work, s.msg, p, id))
		return nil
	}
	isNew := c.b.duplicates.admit(id, p.msg.Persistent, work.now())
	if !isNew {
		c.b.sync(work, s.done) // the first copy may still be on its way to the disk
		return nil
	}
	ch := change{b: c.b, atomic: len(s.opts.Records) > 0}
	work.retain = retainRequest{admitted: s.opts.MustRetain}
	ch.add(work, p)
	ch.mustSync = work.retain.written
	work.retain = retainRequest{}
	if !ch.batch.Empty() && id != noFingerprint {
		ch.batch.Remember(id)
	}
	ch.commitWith(work, s.opts.Records, s.done)
	return nil
}

func (tx *transaction) checkSendLimit(p plan) error {
	limit := tx.b.settings().Limits.TransactionSends
	if limit == 0 {
		return nil
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.state == txOpen && tx.sendCountLocked() >= limit {
		for _, d := range p.destinations {
			d.counters.oversizedTransactions.Add(1)
		}
		return fmt.Errorf("%w: transaction '%v' has %d sends; commit sooner or raise the limit", ErrLimit, tx.id, limit)
	}
	return nil
}

// plan is route for a message that may ask to be scheduled.
func (b *Broker) plan(work *Deferred, m *openwire.Message, by *Connection) (plan, error) {
	if asksForSchedule(m) {
		return b.schedule(work, m, by)
	}
	if by == nil { // it comes from a transaction
		return b.routeAccepted(work, m, m.MessageID.BrokerSequenceID)
	}
	return b.route(work, m, by)
}

const (
	// dispatchOverhead covers the fixed fields of a delivery, and its consumer's id.
	dispatchOverhead = 512
	// growthAllowance covers what the broker may add on the way: a dead letter's
	// properties, a virtual topic's queue name, the brokers that it crosses.
	growthAllowance = 1024
)

// dispatchSize estimates the OpenWire frame that delivers m. It names the
// destination twice, and a character may take half as much again as in UTF-8.
func dispatchSize(m *openwire.Message) int64 {
	text := headerBytes(m) + 2*len(m.Destination.Name) // a dead letter also names where it was
	return int64(dispatchOverhead + text + text/2 + bodyBytes(m))
}

// checkSize refuses a message that could be taken but never delivered, whichever
// way it came in. A listener's own limit, if not zero, applies as well.
func (b *Broker) checkSize(m *openwire.Message, listenerLimit int64) error {
	size := dispatchSize(m) + growthAllowance
	for _, limit := range [...]int64{b.settings().Limits.FrameSize, listenerLimit} {
		if limit > 0 && size > limit {
			return fmt.Errorf("%w: its delivery would take about %d bytes, and a frame may have %d; raise max_frame_size",
				ErrInvalidMessage, size, limit)
		}
	}
	b.noteFrame(size)
	return nil
}

// fitCause shortens the cause of a dead letter that would otherwise outgrow a frame.
func (b *Broker) fitCause(m *openwire.Message, cause string) string {
	const brief = growthAllowance / 4
	limit := b.settings().Limits.FrameSize
	if limit <= 0 || len(cause) <= brief {
		return cause
	}
	if size := dispatchSize(m) + growthAllowance + 2*int64(len(cause)); size > limit {
		return strings.ToValidUTF8(cause[:brief], "")
	}
	return cause
}

// setHeaders applies the policy of the destination that m is addressed to.
func (b *Broker) setHeaders(m *openwire.Message, now int64) {
	if !b.settings().table.AnyHeaders() || m.Destination.IsComposite() {
		return
	}
	h := b.settings().table.Lookup(m.Destination).Headers
	if !h.AppliesTo(m) {
		return
	}
	if h.Persistent != nil {
		m.Persistent = *h.Persistent
	}
	if h.Restamp {
		stamping := policy.TimeStamping{DefaultTTL: h.DefaultTTL, MaxTTL: h.MaxTTL, FutureOnly: h.FutureOnly, IncludeBridged: true}
		stamping.Apply(m, now)
	}
}

// mustPersist reports whether the plan reaches a destination that stores every message.
// The copies share their headers, so all of them are then persistent.
func (b *Broker) mustPersist(p plan) bool {
	if !b.settings().table.AnyHeaders() {
		return false
	}
	for _, d := range p.destinations {
		if h := d.policy().Headers; h.AppliesTo(p.msg) && h.Persistent != nil && *h.Persistent {
			return true
		}
	}
	return false
}

var noFingerprint store.Fingerprint

// fingerprint returns noFingerprint for a send that need not be checked: a
// non-persistent one is repeated only by a failover client or a bridge.
func (c *Connection) fingerprint(m *openwire.Message, p plan) store.Fingerprint {
	mayRepeat := m.Persistent || c.info.FaultTolerant || c.IsBroker()
	if !mayRepeat || len(p.destinations) == 0 || !p.destinations[0].policy().DetectDuplicates {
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
// push the persistent ones out, so each kind has a set of its own.
type duplicates struct {
	persistent, transient recentSends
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

// recentSends holds at least the last
// store.RememberCount additions of the last store.RememberFor, and at most twice that.
type recentSends struct {
	mu      sync.Mutex
	ids     recent.Map[store.Fingerprint, struct{}]
	started int64 // when the current generation of ids began, in epoch milliseconds
}

func (r *recentSends) admit(id store.Fingerprint, now int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	age, span := now-r.started, store.RememberFor.Milliseconds()
	if r.ids.CurrentLen() >= store.RememberCount || age >= span {
		r.ids.Rotate()
		r.started = now
		if age >= 2*span {
			r.ids.Rotate()
		}
	}
	return r.ids.Add(id, struct{}{})
}

func (r *recentSends) has(id store.Fingerprint) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found := r.ids.Get(id)
	return found
}
