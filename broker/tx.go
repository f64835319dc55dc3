package broker

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A transaction gathers sends and acknowledgements. An XA branch can be reached
// from several connections, so it has a lock, taken after a Connection's.
type transaction struct {
	b     *Broker
	id    openwire.TransactionID
	began time.Time

	mu            sync.Mutex
	state         txState
	rollbackCause error // why it can only roll back
	// starter is the connection that began an XA branch, which others may join.
	starter openwire.ConnectionID
	joined  bool   // another connection has joined it
	owner   string // the user who prepared it
	// replayed says that a failover client has rejoined it after it was prepared,
	// and is repeating what it sent.
	replayed bool
	// resumed says that a local transaction may have begun on its client's last socket.
	resumed  bool
	producer openwire.ProducerID // of the last send
	sends    []txSend
	acks     []txAck

	damagedAcks []damagedAck

	overflow *overflow    // if set, it has all the sends
	bytes    int64        // that its sends count against memory
	reserved int64        // on disk, for its commit or prepare
	stalled  [tiers]int64 // its share of Broker.stalled, while it waits for space
}

type txState uint8

const (
	txOpen txState = iota
	txPrepared
	txOver
)

func (b *Broker) newTransaction(id openwire.TransactionID) *transaction {
	return &transaction{b: b, id: id, began: time.Now()}
}

// A txSend is routed at the commit, unless a prepare has staged it.
type txSend struct {
	msg         *openwire.Message // nil if only the store has it
	fingerprint store.Fingerprint
	trail       *history.Trail
	*staged
}

// staged is a prepared send: its queues are chosen, and its body, if any of them
// stores it, is on disk already.
type staged struct {
	body         store.BodyID
	destinations []*destination
	entries      []*entry
}

// A txAck is what one ack brought into a transaction.
type txAck struct {
	consumer *Consumer // nil after a restart
	entries  []*entry
}

var errTransactionOver = errors.New("the transaction has already ended")

// setRollbackOnly makes the commit fail. A client does not wait for transacted sends, so
// this is how it learns that one was refused. It does nothing if tx is nil.
func (tx *transaction) setRollbackOnly(cause error) {
	if tx == nil {
		return
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.setRollbackOnlyLocked(cause)
}

// setRollbackOnlyLocked frees the sends at once: others may be waiting for their space.
func (tx *transaction) setRollbackOnlyLocked(cause error) {
	if tx.rollbackCause != nil || tx.state != txOpen {
		return
	}
	tx.rollbackCause = cause
	var batch store.Batch
	tx.dropSendsLocked(&batch)
	if !batch.Empty() {
		tx.b.write(&batch, nil)
	}
}

// add takes a send. p is its route as of now; the commit or prepare routes it again.
func (tx *transaction) add(work *Deferred, m *openwire.Message, p plan, id store.Fingerprint) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.state == txPrepared && tx.replayed {
		return nil
	}
	if tx.state != txOpen {
		return errTransactionOver
	}
	if tx.rollbackCause != nil {
		return nil // the commit will say why
	}
	tx.producer = m.ProducerID
	s := txSend{msg: m, fingerprint: id, trail: p.trail}
	if !tx.overflowsLocked(p) {
		tx.sends = append(tx.sends, s)
		tx.chargeMemoryLocked(memorySize(m))
		return nil
	}
	if tx.overflow == nil {
		p.destinations = slices.Clone(p.destinations) // the earlier sends are routed again
		tx.startOverflowLocked(work)
	}
	var batch store.Batch
	tx.overflow.add(work, &batch, s, p)
	tx.b.writeNew(&batch)
	return nil
}

func (tx *transaction) chargeMemoryLocked(bytes int64) {
	tx.bytes += bytes
	tx.b.budget.Memory.Hold(bytes)
}

// stage fixes where a persistent message goes, and stores its body.
func (b *Broker) stage(work *Deferred, batch *store.Batch, p plan) *staged {
	s := &staged{destinations: slices.Clone(p.destinations), entries: b.entries(work, nil, p, true)}
	for _, e := range s.entries {
		e.q.pins.Add(1)
		if e.tier == inStore {
			s.body = store.BodyID(p.msg.MessageID.BrokerSequenceID)
			e.body = s.body
		}
	}
	if s.body != 0 {
		batch.Stage(s.body, p.msg)
	}
	return s
}

func (s *staged) unpin() {
	for _, e := range s.entries {
		e.q.pins.Add(-1)
	}
}

func (tx *transaction) enlist(c *Consumer, ack *openwire.MessageAck) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.state != txOpen {
		return
	}
	entries, exact := c.enlist(ack)
	if len(entries) > 0 {
		tx.acks = append(tx.acks, txAck{c, entries})
	}
	if !exact {
		// To commit would lose a message that the application has not seen, or repeat one that it has.
		tx.setRollbackOnlyLocked(outOfOrder(ack))
	} else if len(entries) == 0 && tx.rollbackCause == nil && !c.holds(&ack.LastMessageID) {
		tx.setRollbackOnlyLocked(fmt.Errorf("consumer %s no longer holds message %s", c.info.ConsumerID, ack.LastMessageID))
	}
}

// commitLocked adds the whole transaction to ch, which may hold changes already, and commits it.
func (tx *transaction) commitLocked(work *Deferred, ch *change, done Reply) {
	ch.atomic = true
	// Not before the store has the batch: see Broker.replyError.
	defer tx.endLocked()
	repeated := false
	for _, s := range tx.sends {
		isNew := tx.b.commitSend(work, ch, s)
		repeated = repeated || !isNew
	}
	done = tx.excuseConsumersLocked(done)
	acks := tx.acks
	for _, a := range acks {
		// The client may acknowledge further while the store works.
		if a.consumer != nil {
			a.consumer.committed(a.entries)
		}
		ch.consume(a.entries)
	}
	done = tx.commitDamagedLocked(&ch.batch, done)
	if tx.overflow != nil {
		done = tx.overflow.commit(&ch.batch, done)
	}
	if repeated && ch.batch.Empty() {
		reply := done
		// The first copies may still be on their way to the disk.
		done = func(work *Deferred, _ error) { tx.b.sync(work, reply) }
	}
	ch.commit(work, func(work *Deferred, err error) {
		for _, a := range acks {
			if a.consumer != nil {
				work.later(a.consumer.resume)
			}
		}
		done(work, err)
	})
}

func (b *Broker) commitSend(work *Deferred, ch *change, s txSend) (isNew bool) {
	isNew = b.duplicates.admit(s.fingerprint, s.msg == nil || isStored(s.msg), work.now())
	first := len(ch.arrivals)
	if s.staged != nil {
		b.commitStaged(work, ch, s, isNew)
	} else if isNew {
		// A temporary destination may have gone since the send, and the message with it.
		if p, err := b.plan(work, s.msg, nil); err == nil {
			p.trail = s.trail
			ch.add(work, p)
		}
	}
	inTheStore := func(e *entry) bool { return e.tier == inStore }
	if s.fingerprint != noFingerprint && slices.ContainsFunc(ch.arrivals[first:], inTheStore) {
		ch.batch.Remember(s.fingerprint)
	}
	return isNew
}

func (b *Broker) commitStaged(work *Deferred, ch *change, s txSend, isNew bool) {
	s.unpin()
	var refs []store.Ref
	if isNew {
		if needsOneOrder(s.destinations) {
			b.strictOrder.Lock()
			defer b.strictOrder.Unlock()
		}
		ch.noteArrival(plan{msg: s.msg, destinations: s.destinations}, s.entries)
		for _, d := range s.destinations {
			if d.queue == nil && s.msg != nil {
				b.retain(work, d, b.copyFor(s.msg, d.name))
			}
		}
		refs = ch.enqueue(work, nil, s.entries, s.msg, openwire.Destination{})
	}
	if len(refs) > 0 {
		ch.batch.Link(s.body, refs...)
	} else if s.body != 0 {
		ch.batch.Unstage(s.body)
	}
}

// dropSendsLocked adds to batch what the store must forget of the sends.
func (tx *transaction) dropSendsLocked(batch *store.Batch) {
	for _, s := range tx.sends {
		if s.staged == nil {
			continue
		}
		s.unpin()
		if s.body != 0 {
			batch.Unstage(s.body)
		}
	}
	if tx.overflow != nil {
		tx.overflow.unpin()
		batch.DropQueue(tx.overflow.q.id)
	}
	tx.forgetSendsLocked()
}

func (tx *transaction) forgetSendsLocked() {
	tx.releaseSendsLocked()
	tx.releaseReservationLocked()
	tx.overflow = nil
}

// releaseSendsLocked lets go of the sends in memory.
func (tx *transaction) releaseSendsLocked() {
	tx.unstallLocked()
	tx.b.budget.Memory.Release(tx.bytes)
	tx.sends, tx.bytes = nil, 0
}

// releaseReservationLocked ends the reservation that reserveSpaceLocked made.
func (tx *transaction) releaseReservationLocked() {
	if tx.reserved > 0 {
		tx.b.budget.Store.Settle(tx.reserved)
		tx.reserved = 0
	}
}

func (tx *transaction) sendCountLocked() int {
	if tx.overflow != nil {
		return int(tx.overflow.count())
	}
	return len(tx.sends)
}

func (tx *transaction) isEmptyLocked() bool { return tx.sendCountLocked()+len(tx.acks) == 0 }

// rollbackLocked drops the sends, and adds to batch what the store must forget.
// The returned function gives the acknowledged messages back.
func (tx *transaction) rollbackLocked(batch *store.Batch) (giveBack func(*Deferred)) {
	tx.dropSendsLocked(batch)
	tx.rollBackDamagedLocked()
	acks := tx.acks
	return func(work *Deferred) {
		var orphans []returned
		for _, a := range acks {
			tx.b.noteRollback(a.entries)
			if a.consumer != nil && a.consumer.rolledBack(a.entries) {
				continue
			}
			for _, e := range a.entries {
				orphans = append(orphans, returned{e, true})
			}
		}
		requeue(work, orphans)
	}
}

// abortLocked rolls back a transaction that is not prepared, which needs no wait.
func (tx *transaction) abortLocked(work *Deferred) {
	defer tx.endLocked()
	var batch store.Batch
	tx.rollbackLocked(&batch)(work)
	if !batch.Empty() {
		tx.b.write(&batch, nil)
	}
}

func (tx *transaction) endLocked() {
	tx.forgetSendsLocked()
	tx.state = txOver
	tx.acks = nil
	if xid, ok := tx.id.(openwire.XATransactionID); ok {
		tx.b.forgetBranch(xid)
	}
}
