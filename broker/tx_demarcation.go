package broker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// maxTransactions bounds those that one connection has open at once.
const maxTransactions = 100_000

var (
	errAbandoned = errors.New("a connection that took part in it has closed")
	errAcksLost  = errors.New("its acknowledgements were lost in a failover")
)

// Begin starts a transaction, or joins an XA branch. A repeat is ignored.
func (c *Connection) Begin(id openwire.TransactionID) error {
	return c.do(func(*Deferred) error {
		if id == nil {
			return errors.New("a transaction needs an id")
		}
		if len(c.transactions) >= c.sweepAt {
			c.forgetEndedBranches()
		}
		if len(c.transactions) >= maxTransactions {
			err := fmt.Errorf("%w: the connection has %d open transactions", ErrLimit, maxTransactions)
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
			tx.setRollbackOnlyLocked(errAcksLost)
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
