package broker

import (
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// Send takes m, which the caller must not touch again. done hears of its fate:
// for a persistent message outside a transaction, only once that is on disk.
//
// A send that finds no space is held back, in order, while the connection's
// other commands go on. Send blocks only when too much is held back, or the
// disk is too far behind.
func (c *Connection) Send(m *openwire.Message, done Reply) {
	m.Destination = c.b.dotted(m.Destination)
	c.frame.Transferred()
	c.waitForOverflow(m.ProducerID)
	c.b.waitForPlaces(c.turn)
	parked, spilled, fits := false, false, true
	err := c.do(func(t *Turn) error {
		fits = c.send(t, m, c.withProducerAck(m, done))
		parked, spilled = c.parking.bytes > 0, c.parking.spilled > 0
		return nil
	})
	if err != nil {
		done(c.turn, err)
	}
	c.b.waitForDisk(c.turn)
	if fits {
		c.ReleaseFrame() // the message counts elsewhere now
	}
	if parked {
		c.waitForParking(c.parkingLimit(spilled || !fits))
	}
}

// Refuse is Send for a message that the protocol has found wrong: its
// transaction can no longer commit, and its producer's window reopens.
func (c *Connection) Refuse(m *openwire.Message, cause error, done Reply) {
	err := c.do(func(t *Turn) error {
		s := send{msg: m, done: c.withProducerAck(m, done)}
		s.tx, _ = c.transaction(m.TransactionID) // cause matters more than that it is unknown
		s.refuse(t, cause)
		return nil
	})
	if err != nil {
		done(c.turn, err)
	}
}

// A send is a client's message on its way in.
type send struct {
	msg  *openwire.Message
	tx   *transaction
	done Reply
}

func (s send) refuse(t *Turn, err error) {
	s.tx.doom(err)
	s.done(t, err)
}

// send reports what park does, if it comes to that.
func (c *Connection) send(t *Turn, m *openwire.Message, done Reply) (fits bool) {
	s := send{msg: m, done: done}
	var err error
	if m.TransactionID != nil {
		s.tx, err = c.transaction(m.TransactionID)
	}
	if err == nil {
		err = c.accept(t, m)
	}
	if err != nil {
		s.refuse(t, err)
		return true
	}
	if serve := c.b.service(m.Destination); serve != nil {
		done(t, c.request(t, serve, m))
		return true
	}
	if c.parking.holds(s.line()) {
		return c.park(t, s, nil)
	}
	if obstacle := c.try(t, s); obstacle != nil {
		return c.park(t, s, obstacle)
	}
	return true
}

// accept checks m, and sets what the broker and not the client decides.
func (c *Connection) accept(t *Turn, m *openwire.Message) error {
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
	c.disarmRetry(m)
	if err := c.b.checkSize(m, c.opts.MaxFrameSize); err != nil {
		return err
	}
	opts := &c.b.opts
	if opts.ForcePersistent != nil {
		m.Persistent = *opts.ForcePersistent
	}
	if opts.TimeStamping != nil {
		opts.TimeStamping.apply(m, t.now())
	}
	c.b.setHeaders(m, t.now())
	m.BrokerInTime = t.now()
	m.MessageID.BrokerSequenceID = int64(c.b.next())
	return nil
}

// mayWrite is writable, quicker for the plain name that was sent to last.
func (c *Connection) mayWrite(name openwire.Destination) error {
	if name == c.lastSentTo && !name.IsZero() {
		return c.allow(Write, name)
	}
	_, err := c.writable(name)
	if err == nil && !name.IsComposite() {
		c.lastSentTo = name
	}
	return err
}

func (ts *TimeStamping) apply(m *openwire.Message, now int64) {
	if m.Timestamp <= 0 || len(m.BrokerPath) > 0 && !ts.IncludeBridged {
		return
	}
	ttl := ts.DefaultTTL.Milliseconds()
	if m.Expiration > 0 {
		ttl = m.Expiration - m.Timestamp
	}
	if ts.MaxTTL > 0 {
		ttl = min(ttl, ts.MaxTTL.Milliseconds())
	}
	if ts.FutureOnly && now+ttl <= m.Expiration {
		return
	}
	if m.Timestamp = now; ttl > 0 {
		m.Expiration = now + ttl
	}
}

// try completes a send, one way or the other, unless it must wait for space.
func (c *Connection) try(t *Turn, s send) *obstacle {
	p, err := c.b.plan(t, s.msg, c)
	if err == nil && s.tx != nil {
		err = s.tx.checkSendLimit()
	}
	if err != nil {
		s.refuse(t, err)
		return nil
	}
	if c.b.mustPersist(p) {
		s.msg.Persistent = true
	}
	if o := c.b.obstacle(p, s.tx); o != nil {
		return o
	}
	settle, o := c.b.reserveFor(p)
	if o != nil {
		return o
	}
	defer settle()
	if len(s.msg.BrokerPath) > 0 && s.tx == nil && c.IsBroker() {
		c.takeForwarded(t, s, p)
		return nil
	}
	id := c.fingerprint(s.msg, p)
	if s.tx != nil {
		s.done(t, s.tx.add(t, s.msg, p, id))
		return nil
	}
	if !c.b.duplicates.admit(id, s.msg.Persistent, t.now()) {
		c.b.sync(t, s.done) // the first copy may still be on its way to the disk
		return nil
	}
	ch := change{b: c.b}
	ch.add(t, p)
	if !ch.batch.Empty() && id != noFingerprint {
		ch.batch.Remember(id)
	}
	ch.commit(t, s.done)
	return nil
}

func (tx *transaction) checkSendLimit() error {
	limit := tx.b.opts.Limits.TransactionSends
	if limit == 0 {
		return nil
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.state == txOpen && tx.sendCountLocked() >= limit {
		return fmt.Errorf("%w: transaction '%v' has %d sends; commit sooner or raise the limit", ErrLimit, tx.id, limit)
	}
	return nil
}

// plan is route for a message that may ask to be scheduled.
func (b *Broker) plan(t *Turn, m *openwire.Message, by *Connection) (plan, error) {
	if asksForSchedule(m) {
		return b.schedule(t, m, by)
	}
	return b.route(t, m, by)
}
