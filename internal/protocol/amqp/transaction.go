package amqp

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/amqp/mapping"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/openwire"
)

// A transaction is the reader's until it is committed, and then the writer's.
type transaction struct {
	id          openwire.TransactionID
	coordinator *producer // whose end rolls it back
	enlisted    []*enlistment
	failure     error // why it can only roll back
}

// An enlistment is an outcome that waits for a commit.
type enlistment struct {
	sent
	verdict
	settled bool // by the client, which so cannot give it another outcome after a rollback
}

func coordinatorTarget() wire.Value {
	var b wire.Builder
	fields := b.Fields(wire.Coordinator)
	b.Symbols("amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn")
	b.End(fields)
	return b.Bytes
}

func buildTransactionID(b *wire.Builder, id int64) {
	b.Head(wire.Binary, 8)
	b.Bytes = binary.BigEndian.AppendUint64(b.Bytes, uint64(id))
}

// transactionID never returns 0. For bytes that the broker has not given out, it returns the id of no transaction.
func transactionID(v wire.Value) int64 {
	if len(v.Data()) != 8 {
		return -1
	}
	return cmp.Or(int64(v.Uint()), -1)
}

// transactionOf returns the transaction that a delivery state names, or 0, and the state within.
func transactionOf(state wire.Value) (id int64, outcome wire.Value) {
	f := state.Fields()
	if f.Descriptor != wire.TransactionalState {
		return 0, state
	}
	return transactionID(f.Any()), f.Any()
}

func (c *conn) transaction(id int64) (*transaction, error) {
	if tx := c.transactions[id]; tx != nil {
		return tx, nil
	}
	return nil, failure(unknownTransaction, "the transaction has not been declared, or is over")
}

// control carries out a message to the coordinator.
func (c *conn) control(o *outcome, encoded []byte) {
	o.transaction = 0
	body, err := mapping.BodyValue(encoded)
	switch f := body.Fields(); {
	case err != nil:
	case f.Descriptor == wire.Discharge:
		c.discharge(o, transactionID(f.Any()), f.Bool())
		return
	case f.Descriptor != wire.Declare:
		err = failure(decodeError, "a message to the coordinator must be a declare or a discharge")
	case !f.Any().IsNull():
		err = failure(notImplemented, "the broker has only local transactions over AMQP")
	default:
		o.declared, err = c.declare(o.producer)
	}
	o.finish(c.work, err)
}

func (c *conn) declare(coordinator *producer) (int64, error) {
	id := c.nextSerial()
	tx := &transaction{id: openwire.LocalTransactionID{ConnectionID: coordinator.id.ConnectionID, Value: id}, coordinator: coordinator}
	if err := c.client.Begin(tx.id); err != nil {
		return 0, err
	}
	c.transactions[id] = tx
	return id, nil
}

func (c *conn) discharge(o *outcome, id int64, fail bool) {
	tx, err := c.transaction(id)
	delete(c.transactions, id)
	switch {
	case err != nil:
		o.finish(c.work, err)
	case fail:
		c.rollBack(tx)
		o.finish(c.work, nil)
	case tx.failure != nil:
		c.rollBack(tx)
		o.finish(c.work, fmt.Errorf("%w: %w", broker.ErrRolledBack, tx.failure))
	default:
		o.committed = tx
		c.client.Commit(tx.id, true, o.finish)
	}
}

// rollBack waits for nothing, and cannot fail: a local transaction has nothing on disk that a restart would keep.
func (c *conn) rollBack(tx *transaction) {
	c.client.Rollback(tx.id, func(*broker.Deferred, error) {})
	tx.giveBack(c.work)
}

func (c *conn) rollBackAll(coordinator *producer) {
	for id, tx := range c.transactions {
		if tx.coordinator == coordinator {
			delete(c.transactions, id)
			c.rollBack(tx)
		}
	}
}

// enlist has an outcome wait for the commit. An acceptance is part of the commit itself, and any other follows it.
func (tx *transaction) enlist(work *broker.Deferred, d sent, v verdict, settled bool) {
	if v.outcome == broker.Accepted && !d.consumer.Info().Browser {
		err := d.consumer.Settle(work, broker.Settlement{Tag: d.tag, Transaction: tx.id})
		tx.failure = cmp.Or(tx.failure, err) // the message may have gone to another consumer
	}
	e := &enlistment{d, v, settled}
	tx.enlisted = append(tx.enlisted, e)
	if !settled {
		d.enlisted = e
		d.consumer.session.unsettled.put(d)
	}
}

// leave ends an enlistment, and reports whether the client has settled its delivery. If not, keep leaves that unsettled.
func (e *enlistment) leave(keep bool) (settled bool) {
	u := &e.consumer.session.unsettled
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, listed := u.byID[e.id]; listed && keep {
		u.byID[e.id] = e.sent
	} else {
		delete(u.byID, e.id)
	}
	return e.settled
}

// giveBack follows a rollback. What the client has settled is delivered again, and the rest stays with it.
func (tx *transaction) giveBack(work *broker.Deferred) {
	for _, e := range tx.enlisted {
		if settled := e.leave(true); settled {
			e.apply(work, verdict{outcome: broker.Failed})
		}
	}
}

// finishTransaction follows a commit, or its failure, before the client hears of that.
func (w *writer) finishTransaction(tx *transaction, committed bool) {
	if !committed {
		tx.giveBack(w.out.Work())
		return
	}
	for _, e := range tx.enlisted {
		if e.outcome != broker.Accepted || e.consumer.Info().Browser {
			e.apply(w.out.Work(), e.verdict)
		}
		if settled := e.leave(false); !settled {
			_ = (&settlement{e.consumer.session, []uint32{e.id}, e.outcome}).write(w) // which cannot fail
		}
	}
}
