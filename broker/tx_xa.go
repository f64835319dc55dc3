package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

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
			tx.prepareLocked(work, xid, reply)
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
	branch := store.Branch{XID: xid, Owner: tx.owner}
	for i := range tx.sends {
		s := &tx.sends[i]
		if s.staged == nil && s.msg.Persistent {
			if p, err := b.plan(work, s.msg, nil); err == nil {
				s.staged = b.stage(work, &batch, p)
				tx.chargeMemoryLocked(int64(len(s.entries)) * entryBytes)
			}
		}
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
	if o := tx.overflow; o != nil {
		o.state.Phase, o.state.XID = store.PhasePrepared, xid
		batch.PutQueue(o.state.Queue)
	}
	batch.PutBranch(branch)
	reserved := tx.reserved
	tx.reserved = 0
	b.write(&batch, func(work *Deferred, err error) {
		b.budget.Store.Settle(reserved)
		done(work, err)
	})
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
	if tx.state != txPrepared || c == nil || c.info.UserName == tx.owner {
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
