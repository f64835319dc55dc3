package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// MaxTransactions bounds those that one connection has open at once.
const MaxTransactions = 100_000

// ErrAcksLost is why a transaction is rolled back that a failover client could not replay whole.
var ErrAcksLost = errors.New("its acknowledgements were lost in a failover")

var errAbandoned = errors.New("a connection that took part in it has closed")

// Begin starts a transaction, or joins an XA branch. A repeat is ignored.
func (c *Connection) Begin(id openwire.TransactionID) error {
	return c.do(func(*Deferred) error {
		if id == nil {
			return errors.New("a transaction needs an id")
		}
		c.transacts.Store(true)
		defer c.noteTransactionsLocked()
		if len(c.transactions) >= c.sweepAt {
			c.forgetEndedBranches()
		}
		if len(c.transactions) >= MaxTransactions {
			err := fmt.Errorf("%w: the connection has %d open transactions", ErrLimit, MaxTransactions)
			return transactionError(id, xaProtocol, err)
		}
		if xid, ok := id.(openwire.XATransactionID); ok {
			if isForwardBatch(xid) { // a restart would take the branch for a bridge's record, and lose it
				return transactionError(id, xaInvalid, fmt.Errorf("transaction '%v' has an id that is kept for bridges", id))
			}
			tx := c.b.joinBranch(xid)
			tx.mu.Lock()
			defer tx.mu.Unlock()
			tx.starter = cmp.Or(tx.starter, c.info.ConnectionID)
			tx.joined = tx.joined || tx.starter != c.info.ConnectionID
			tx.replayed = tx.replayed || tx.state == txPrepared && c.info.FailoverReconnect
			c.transactions[id] = tx
		} else if c.transactions[id] == nil {
			tx := c.b.newTransaction(id)
			tx.resumed = c.info.FailoverReconnect && !c.demarcated
			c.transactions[id] = tx
		}
		return nil
	})
}

// forgetEndedBranches drops the branches that other connections have completed.
func (c *Connection) forgetEndedBranches() {
	for id, tx := range c.transactions {
		tx.mu.Lock()
		if tx.state != txOpen {
			delete(c.transactions, id)
		}
		tx.mu.Unlock()
	}
	c.sweepAt = 2*len(c.transactions) + 64
}

// transaction finds one of the connection's transactions, or any XA branch.
func (c *Connection) transaction(id openwire.TransactionID) (*transaction, error) {
	tx := c.transactions[id]
	if xid, ok := id.(openwire.XATransactionID); ok {
		tx = c.b.branch(xid)
	}
	if tx == nil {
		return nil, unknownTransaction(id)
	}
	return tx, nil
}

func unknownTransaction(id openwire.TransactionID) error {
	return transactionError(id, xaUnknownID, fmt.Errorf("transaction '%v' has not been started", id))
}

func transactionError(id openwire.TransactionID, xaCode int, err error) error {
	if _, ok := id.(openwire.XATransactionID); ok {
		return &XAError{Code: xaCode, Err: err}
	}
	return err
}

// demarcate runs a commit, prepare or rollback step under the transaction's lock, after
// its blocked sends. step calls done itself, unless it returns an error.
func (c *Connection) demarcate(id openwire.TransactionID, done Reply, step func(*Deferred, *transaction) error) {
	err := c.do(func(work *Deferred) error {
		c.demarcated = true
		tx, err := c.transaction(id)
		if err != nil {
			return err
		}
		c.afterSends(work, tx, func(work *Deferred) {
			tx.mu.Lock()
			defer tx.mu.Unlock()
			var err error
			if tx.state == txOver {
				err = unknownTransaction(id)
			} else if denied := tx.authorizeLocked(c); denied != nil {
				err = c.deny("resolve", fmt.Sprint("branch://", id), denied)
			} else {
				err = step(work, tx)
			}
			if tx.state != txOpen {
				delete(c.transactions, id)
				c.noteTransactionsLocked()
			}
			if err != nil {
				c.b.replyError(work, err, done)
			}
		})
		return nil
	})
	if err != nil {
		c.b.replyError(c.deferred, err, done)
	}
}

// replyError answers a step that failed. A transaction manager takes an unknown
// branch for one that has ended, and forgets it, so that end must be on disk first.
func (b *Broker) replyError(work *Deferred, err error, done Reply) {
	if xa, ok := errors.AsType[*XAError](err); !ok || xa.Code != xaUnknownID {
		done(work, err)
		return
	}
	b.sync(work, func(work *Deferred, failure error) { done(work, cmp.Or(failure, err)) })
}

// Commit commits a transaction, in one phase or as the second of two. done
// is called once that is on disk.
func (c *Connection) Commit(id openwire.TransactionID, onePhase bool, done Reply) {
	if c.committed.Load() != nil {
		c.waitForOverflow(c.producerOf(id))
	}
	c.b.waitForUnconfirmed(c.deferred)
	defer c.b.waitForDisk(c.deferred)
	c.demarcate(id, done, func(work *Deferred, tx *transaction) error {
		ch := &change{b: c.b}
		switch {
		case tx.state == txPrepared:
			tx.unprepareLocked(&ch.batch)
		case !onePhase:
			return transactionError(id, xaProtocol, fmt.Errorf("transaction '%v' has not been prepared", id))
		case tx.rollbackCause != nil:
			return tx.failLocked(work)
		case tx.resumed && tx.isEmptyLocked():
			// A client begins a transaction only to put something in it, and after a
			// failover it repeats the beginning and the sends, but no ack.
			tx.setRollbackOnlyLocked(ErrAcksLost)
			return tx.failLocked(work)
		}
		if err := tx.reserveOrFailLocked(work); err != nil {
			return err
		}
		if tx.overflow != nil {
			tx.overflow.producer = tx.producer
			c.committed.Store(tx.overflow)
		}
		tx.commitLocked(work, ch, done)
		return nil
	})
}

// producerOf returns who last sent in a transaction, or zero.
func (c *Connection) producerOf(id openwire.TransactionID) (producer openwire.ProducerID) {
	_ = c.do(func(*Deferred) error { // demarcate reports what is wrong
		tx, err := c.transaction(id)
		if err == nil {
			tx.mu.Lock()
			defer tx.mu.Unlock()
			producer = tx.producer
		}
		return err
	})
	return producer
}

// reserveOrFailLocked rolls back an open transaction that there is no space for.
func (tx *transaction) reserveOrFailLocked(work *Deferred) error {
	if tx.state != txOpen {
		return nil
	}
	if err := tx.reserveSpaceLocked(work); err != nil {
		tx.setRollbackOnlyLocked(err)
		return tx.failLocked(work)
	}
	return nil
}

// failLocked rolls a rollback-only transaction back, and returns why.
func (tx *transaction) failLocked(work *Deferred) error {
	tx.abortLocked(work)
	// The cause is only text: it is the rollback that the client must act on.
	return transactionError(tx.id, xaRolledBack, fmt.Errorf("%w: %s", ErrRolledBack, tx.rollbackCause.Error()))
}

// Rollback rolls a transaction back. Its acknowledged messages stay with their
// consumers, whose clients redeliver them, or else return to their queues.
func (c *Connection) Rollback(id openwire.TransactionID, done Reply) {
	_ = c.do(func(work *Deferred) error { // demarcate reports what is wrong
		if tx, err := c.transaction(id); err == nil && c.blocked.has(sendQueueKey{tx: tx}) {
			tx.setRollbackOnly(errors.New("the client rolled it back"))
			c.dropSendQueue(work, tx)
		}
		return nil
	})
	c.demarcate(id, done, func(work *Deferred, tx *transaction) error {
		if tx.state == txPrepared && c.b.storage.Store != nil {
			tx.rollbackPreparedLocked(done)
			return nil
		}
		tx.abortLocked(work)
		done(work, nil)
		return nil
	})
}

// rollbackPreparedLocked frees the messages only once the branch cannot come back.
func (tx *transaction) rollbackPreparedLocked(done Reply) {
	defer tx.endLocked()
	var batch store.Batch
	tx.unprepareLocked(&batch)
	giveBack := tx.rollbackLocked(&batch)
	tx.b.write(&batch, func(work *Deferred, err error) {
		if err == nil {
			giveBack(work)
		}
		done(work, err)
	})
}

// abandonTransactions rolls back all but the prepared ones, as the connection closes.
func (c *Connection) abandonTransactions(work *Deferred) {
	for _, tx := range c.transactions {
		tx.setRollbackOnly(errAbandoned)
		c.dropSendQueue(work, tx)
		tx.mu.Lock()
		_, isBranch := tx.id.(openwire.XATransactionID)
		switch {
		case tx.state != txOpen:
		case isBranch && (tx.joined || c.info.FaultTolerant && len(tx.acks) > 0):
			tx.rollbackKeepIDLocked(work)
		default:
			tx.abortLocked(work)
		}
		tx.mu.Unlock()
	}
	clear(c.transactions)
}

// keepIDFor is how long rollbackKeepIDLocked keeps an id. It outlasts the
// time-outs of transaction managers, which are one to five minutes.
const keepIDFor = 10 * time.Minute

func (b *Broker) joinBranch(xid openwire.XATransactionID) *transaction {
	tx, _ := b.branches.LoadOrCompute(xid, func() *transaction { return b.newTransaction(xid) })
	return tx
}

func (b *Broker) branch(xid openwire.XATransactionID) *transaction {
	tx, _ := b.branches.Load(xid)
	return tx
}

func (b *Broker) forgetBranch(xid openwire.XATransactionID) { b.branches.Delete(xid) }

// rollbackKeepIDLocked undoes the work of a rollback-only branch, but keeps its id for a while.
// Otherwise a client that resumes it, or replays it after a failover, would begin
// it afresh, and commit without its acknowledgements or other connections' sends.
func (tx *transaction) rollbackKeepIDLocked(work *Deferred) {
	var nothing store.Batch // setRollbackOnly has dropped the sends
	tx.rollbackLocked(&nothing)(work)
	tx.acks = nil
	tx.b.after(keepIDFor, func(work *Deferred) {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		if tx.state == txOpen {
			tx.abortLocked(work)
		}
	})
}

// End answers the end of the connection's work in an XA branch, once none of
// its sends is blocked. Any connection may then prepare it, and one that only
// joined it may close without harm to it.
func (c *Connection) End(id openwire.TransactionID, done Reply) {
	answer := func(work *Deferred) { done(work, nil) }
	err := c.do(func(work *Deferred) error {
		if tx, err := c.transaction(id); err == nil {
			c.afterSends(work, tx, func(work *Deferred) {
				if tx.startedByOther(c) {
					delete(c.transactions, id)
					c.noteTransactionsLocked()
				}
				answer(work)
			})
		} else {
			answer(work) // as Classic does; what follows will fail
		}
		return nil
	})
	if err != nil {
		done(c.deferred, err)
	}
}

func (tx *transaction) startedByOther(c *Connection) bool {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return tx.starter != "" && tx.starter != c.info.ConnectionID
}

// Prepare makes an XA branch able to commit whatever happens. One that did
// nothing is finished instead, and reported as read-only.
func (c *Connection) Prepare(xid openwire.XATransactionID, done func(work *Deferred, readOnly bool, err error)) {
	reply := func(work *Deferred, err error) { done(work, false, err) }
	c.demarcate(xid, reply, func(work *Deferred, tx *transaction) error {
		switch {
		case tx.state == txPrepared:
			c.b.sync(work, reply)
		case tx.rollbackCause != nil:
			return tx.failLocked(work)
		case tx.isEmptyLocked():
			tx.endLocked()
			done(work, true, nil)
		default:
			if err := tx.reserveOrFailLocked(work); err != nil {
				return err
			}
			tx.owner = c.info.UserName
			tx.prepareLocked(work, xid, tx.excuseConsumersLocked(reply))
		}
		return nil
	})
}

func (tx *transaction) prepareLocked(work *Deferred, xid openwire.XATransactionID, done Reply) {
	b := tx.b
	tx.state = txPrepared
	if b.storage.Store == nil {
		done(work, nil)
		return
	}
	var batch store.Batch
	for i := range tx.sends {
		s := &tx.sends[i]
		if s.staged == nil && isStored(s.msg) {
			if p, err := b.plan(work, s.msg, nil); err == nil {
				p.trail = s.trail
				s.staged = b.stage(work, &batch, p)
				tx.chargeMemoryLocked(int64(len(s.entries)) * entryBytes)
			}
		}
	}
	if o := tx.overflow; o != nil {
		o.state.Phase, o.state.XID = store.PhasePrepared, xid
		batch.PutQueue(o.state.Queue)
	}
	batch.PutBranch(tx.recordLocked(xid))
	reserved := tx.reserved
	tx.reserved = 0
	b.write(&batch, func(work *Deferred, err error) {
		b.budget.Store.Settle(reserved)
		done(work, err)
	})
}

// recordLocked returns what the store keeps of a prepared branch.
func (tx *transaction) recordLocked(xid openwire.XATransactionID) store.Branch {
	branch := store.Branch{XID: xid, Owner: tx.owner}
	for _, s := range tx.sends {
		if s.staged == nil || s.body == 0 {
			continue
		}
		record := store.StagedSend{Body: s.body, Fingerprint: s.fingerprint}
		for _, e := range s.entries {
			if e.tier == inStore {
				record.Refs = append(record.Refs, e.refFor(openwire.Destination{}))
			}
		}
		branch.Sends = append(branch.Sends, record)
	}
	for _, a := range tx.acks {
		for _, e := range a.entries {
			if e.tier == inStore {
				branch.Acks = append(branch.Acks, e.ref())
			}
		}
	}
	return branch
}

func (tx *transaction) unprepareLocked(batch *store.Batch) {
	if tx.b.storage.Store != nil {
		batch.DeleteBranch(tx.id.(openwire.XATransactionID))
	}
}

// Forget discards a prepared branch by rolling it back. The broker makes no
// heuristic decisions, so there is nothing else to forget.
func (c *Connection) Forget(xid openwire.XATransactionID, done Reply) {
	if c.b.branch(xid) == nil {
		c.Sync(done)
		return
	}
	c.Rollback(xid, done)
}

// Prepared lists the XA branches that wait for their second phase. One whose
// commit is not yet on disk is left out, so Sync before telling a client.
func (b *Broker) Prepared() []openwire.XATransactionID { return b.preparedFor(nil) }

// Prepared is Broker.Prepared, less the branches that the user may not resolve.
// A transaction manager recovers each branch through the first connection that lists it.
func (c *Connection) Prepared() []openwire.XATransactionID { return c.b.preparedFor(c) }

func (b *Broker) preparedFor(c *Connection) (xids []openwire.XATransactionID) {
	for xid, tx := range b.branches.Range {
		tx.mu.Lock()
		if tx.state == txPrepared && tx.authorizeLocked(c) == nil {
			xids = append(xids, xid)
		}
		tx.mu.Unlock()
	}
	return xids
}

// authorizeLocked allows only its owner, or an administrator of every queue, to resolve
// a prepared branch. Anybody may use an open one: a transaction manager joins all its
// connections to one broker in one branch, whatever their logins.
func (tx *transaction) authorizeLocked(c *Connection) error {
	if tx.state != txPrepared || c == nil || c.info.UserName == tx.owner && tx.owner != unknownOwner {
		return nil
	}
	if err := c.check(policy.Admin, openwire.Queue(">")); err != nil {
		return fmt.Errorf("transaction '%v' was prepared by another user: %w", tx.id, err)
	}
	return nil
}

// recoverBranch rebuilds a prepared branch, which holds its acknowledged messages again.
func (b *Broker) recoverBranch(work *Deferred, record store.Branch, queues map[store.QueueID]*queue) error {
	if isForwardBatch(record.XID) {
		return b.recoverForwardBatch(record, queues)
	}
	tx := b.joinBranch(record.XID)
	tx.state = txPrepared
	tx.owner = record.Owner
	for _, send := range record.Sends {
		s := &staged{body: send.Body}
		for _, r := range send.Refs {
			q := queues[r.Queue]
			if q == nil {
				continue
			}
			d := q.dest
			if q.sub != nil {
				var err error
				if d, err = b.getOrCreate(work, openwire.Topic(r.Topic), nil); err != nil {
					return err
				}
			}
			q.pins.Add(1)
			tx.chargeMemoryLocked(entryBytes)
			if !slices.Contains(s.destinations, d) {
				s.destinations = append(s.destinations, d)
			}
			s.entries = append(s.entries, &entry{
				q: q, dest: d, body: send.Body, deadline: r.Deadline, diskBytes: r.Size, priority: r.Priority, tier: inStore,
				trail: storedTrail(r),
			})
		}
		tx.sends = append(tx.sends, txSend{fingerprint: send.Fingerprint, staged: s})
	}
	var acked []*entry
	for _, r := range record.Acks {
		q := queues[r.Queue]
		if q == nil {
			continue
		}
		e, err := q.holdStored(r, q.reportsConsumed())
		if err != nil {
			return fmt.Errorf("prepared transaction %s: %w", record.XID, err)
		}
		if e != nil {
			acked = append(acked, e)
		} else {
			tx.enlistDamaged(q, r)
		}
	}
	tx.acks = []txAck{{entries: acked}}
	return nil
}
