package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// spoiledFor outlasts the time-outs of transaction managers, which are a minute or five.
const spoiledFor = 10 * time.Minute

func (b *Broker) joinBranch(xid openwire.XATransactionID) *transaction {
	tx, _ := b.branches.LoadOrCompute(xid, func() *transaction { return b.newTransaction(xid) })
	return tx
}

func (b *Broker) branch(xid openwire.XATransactionID) *transaction {
	tx, _ := b.branches.Load(xid)
	return tx
}

func (b *Broker) forgetBranch(xid openwire.XATransactionID) { b.branches.Delete(xid) }

// spoilLocked undoes the work of a doomed branch, but keeps its id for a while.
// Otherwise a client that resumes it, or replays it after a failover, would begin
// it afresh, and commit without its acknowledgements or other connections' sends.
func (tx *transaction) spoilLocked(t *Turn) {
	var nothing store.Batch // doom has dropped the sends
	tx.rollbackLocked(&nothing)(t)
	tx.acks = nil
	tx.b.after(spoiledFor, func(t *Turn) {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		if tx.state == txOpen {
			tx.abortLocked(t)
		}
	})
}

// End answers the end of the connection's work in an XA branch, once none of
// its sends is held back. Any connection may then prepare it, and one that only
// joined it may close without harm to it.
func (c *Connection) End(id openwire.TransactionID, done Reply) {
	answer := func(t *Turn) { done(t, nil) }
	err := c.do(func(t *Turn) error {
		if tx, err := c.transaction(id); err == nil {
			c.afterSends(t, tx, func(t *Turn) {
				if tx.startedByOther(c) {
					delete(c.transactions, id)
				}
				answer(t)
			})
		} else {
			answer(t) // as Classic does; what follows will fail
		}
		return nil
	})
	if err != nil {
		done(c.turn, err)
	}
}

func (tx *transaction) startedByOther(c *Connection) bool {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return tx.starter != "" && tx.starter != c.info.ConnectionID
}

// Prepare makes an XA branch able to commit whatever happens. One that did
// nothing is finished instead, and reported as read-only.
func (c *Connection) Prepare(xid openwire.XATransactionID, done func(t *Turn, readOnly bool, err error)) {
	reply := func(t *Turn, err error) { done(t, false, err) }
	c.demarcate(xid, reply, func(t *Turn, tx *transaction) error {
		switch {
		case tx.state == txPrepared:
			c.b.sync(t, reply)
		case tx.doomed != nil:
			return tx.failLocked(t)
		case tx.isEmptyLocked():
			tx.endLocked()
			done(t, true, nil)
		default:
			if err := tx.fitOrFailLocked(t); err != nil {
				return err
			}
			tx.owner = c.info.UserName
			tx.prepareLocked(t, xid, reply)
		}
		return nil
	})
}

func (tx *transaction) prepareLocked(t *Turn, xid openwire.XATransactionID, done Reply) {
	b := tx.b
	if tx.state = txPrepared; b.storage.Store == nil {
		done(t, nil)
		return
	}
	var batch store.Batch
	branch := store.Branch{XID: xid, Owner: tx.owner}
	for i := range tx.sends {
		s := &tx.sends[i]
		if s.staged == nil && s.msg.Persistent {
			if p, err := b.plan(t, s.msg, nil); err == nil {
				s.staged = b.stage(t, &batch, p)
				tx.holdLocked(int64(len(s.entries)) * placeBytes)
			}
		}
		if s.staged == nil || s.body == 0 {
			continue
		}
		record := store.StagedSend{Body: s.body, Fingerprint: s.fingerprint}
		for _, e := range s.entries {
			if e.home == inStore {
				record.Refs = append(record.Refs, e.refFor(openwire.Destination{}))
			}
		}
		branch.Sends = append(branch.Sends, record)
	}
	for _, a := range tx.acks {
		for _, e := range a.entries {
			if e.home == inStore {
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
	b.write(&batch, func(t *Turn, err error) {
		b.budget.Store.Settle(reserved)
		done(t, err)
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
		if tx.state == txPrepared && tx.admitLocked(c) == nil {
			xids = append(xids, xid)
		}
		tx.mu.Unlock()
	}
	return xids
}

// admitLocked keeps a prepared branch to its owner, and to whoever administers
// every queue. An open one admits anybody: a transaction manager joins all its
// connections to one broker in one branch, whatever their logins.
func (tx *transaction) admitLocked(c *Connection) error {
	if tx.state != txPrepared || c == nil || c.info.UserName == tx.owner {
		return nil
	}
	if err := c.check(Admin, openwire.Queue(">")); err != nil {
		return fmt.Errorf("transaction '%v' was prepared by another user: %w", tx.id, err)
	}
	return nil
}

// recoverBranch rebuilds a prepared branch, which holds its acknowledged messages again.
func (b *Broker) recoverBranch(t *Turn, record store.Branch, queues map[store.QueueID]*queue) error {
	if isLot(record.XID) {
		return b.recoverLot(record, queues)
	}
	tx := b.joinBranch(record.XID)
	tx.state, tx.owner = txPrepared, record.Owner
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
				if d, err = b.obtain(t, openwire.Topic(r.Topic), nil); err != nil {
					return err
				}
			}
			q.pins.Add(1)
			tx.holdLocked(placeBytes)
			if !slices.Contains(s.destinations, d) {
				s.destinations = append(s.destinations, d)
			}
			s.entries = append(s.entries, &entry{q: q, dest: d, body: send.Body, deadline: r.Deadline, weight: r.Size, priority: r.Priority, home: inStore})
		}
		tx.sends = append(tx.sends, txSend{fingerprint: send.Fingerprint, staged: s})
	}
	var held []*entry
	for _, r := range record.Acks {
		q := queues[r.Queue]
		if q == nil {
			continue
		}
		e, err := q.holdStored(r, q.policy.Advisories.Consumed)
		if err != nil {
			return fmt.Errorf("prepared transaction %s: %w", record.XID, err)
		}
		if e != nil {
			held = append(held, e)
		} else {
			tx.enlistDamaged(q, r)
		}
	}
	tx.acks = []enlistment{{entries: held}}
	return nil
}
