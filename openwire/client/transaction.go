package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// ErrTxDone is returned by a transaction that has been committed or rolled back.
var ErrTxDone = errors.New("openwire client: the transaction has ended")

// A Tx makes sends and acks take effect together, or not at all.
// Unlike its connection, it is for one goroutine at a time.
type Tx struct {
	conn      *Conn
	id        openwire.TransactionID
	state     txState
	consumers map[*Consumer]bool // with messages acknowledged in it
}

type txState uint8

const (
	txOpen     txState = iota
	txDetached         // XA only: it takes no more work
	txPrepared
	txDone
)

// Begin starts a local transaction.
func (c *Conn) Begin(ctx context.Context) (*Tx, error) {
	return c.begin(ctx, openwire.LocalTransactionID{ConnectionID: c.id, Value: c.lastID.Add(1)})
}

// BeginXA starts, or joins, a branch of a distributed transaction.
func (c *Conn) BeginXA(ctx context.Context, xid openwire.XATransactionID) (*Tx, error) {
	return c.begin(ctx, xid)
}

func (c *Conn) begin(ctx context.Context, id openwire.TransactionID) (*Tx, error) {
	tx := &Tx{conn: c, id: id}
	if err := c.Post(ctx, tx.step(openwire.TxBegin)); err != nil {
		return nil, err
	}
	return tx, nil
}

// Recover returns the prepared XA branches that the user may commit or roll back.
func (c *Conn) Recover(ctx context.Context) ([]*Tx, error) {
	response, err := c.Request(ctx, &openwire.TransactionInfo{ConnectionID: c.id, Type: openwire.TxRecover})
	if err != nil {
		return nil, err
	}
	list, ok := response.(*openwire.DataArrayResponse)
	if !ok {
		return nil, fmt.Errorf("recover: the broker answered with a %T", response)
	}
	branches := make([]*Tx, len(list.Data))
	for i, v := range list.Data {
		xid, ok := v.(openwire.XATransactionID)
		if !ok {
			return nil, fmt.Errorf("recover: the broker listed a %T", v)
		}
		branches[i] = &Tx{conn: c, id: xid, state: txPrepared}
	}
	return branches, nil
}

// ID returns an [openwire.LocalTransactionID] or an [openwire.XATransactionID].
func (tx *Tx) ID() openwire.TransactionID { return tx.id }

// Send is [Conn.SendAsync] within the transaction.
func (tx *Tx) Send(ctx context.Context, to openwire.Destination, m *openwire.Message) error {
	if tx.state != txOpen {
		return ErrTxDone
	}
	if err := tx.conn.address(to, m, tx.id); err != nil {
		return err
	}
	return tx.conn.Post(ctx, m)
}

// Ack is [Delivery.Ack] within the transaction, for a consumer of the same connection.
func (tx *Tx) Ack(d Delivery) error {
	switch {
	case tx.state != txOpen:
		return ErrTxDone
	case d.consumer.conn != tx.conn:
		return errors.New("ack: the message came over another connection than the transaction's")
	case tx.consumers == nil:
		tx.consumers = make(map[*Consumer]bool)
	}
	tx.consumers[d.consumer] = true
	return d.consumer.acknowledge(d.number, tx, nil)
}

// Prepare is the first phase of an XA commit. If the broker finds the branch
// read-only, it is finished, and needs no Commit.
func (tx *Tx) Prepare(ctx context.Context) (readOnly bool, err error) {
	const voteReadOnly = 3
	if !tx.isXA() {
		return false, errors.New("prepare: only an XA transaction has two phases")
	}
	if err := tx.detach(ctx); err != nil {
		return false, err
	}
	response, err := tx.conn.Request(ctx, tx.step(openwire.TxPrepare))
	if err != nil {
		return false, err
	}
	vote, ok := response.(*openwire.IntegerResponse)
	if !ok {
		return false, fmt.Errorf("prepare: the broker answered with a %T", response)
	}
	tx.state = txPrepared
	if vote.Result == voteReadOnly {
		tx.settle(true)
	}
	return tx.state == txDone, nil
}

// Commit makes the transaction take effect. After an error, call [Tx.Rollback] unless
// it was prepared; if the error is not an *openwire.Throwable, the outcome is unknown.
func (tx *Tx) Commit(ctx context.Context) error {
	if tx.state == txPrepared {
		return tx.complete(ctx, openwire.TxCommitTwoPhase)
	}
	return tx.complete(ctx, openwire.TxCommitOnePhase)
}

// Rollback drops the transaction's sends and undoes its acks. The broker does not send
// those messages again: acknowledge the same deliveries later, or close their consumer.
// It may be deferred, as after a Commit it only returns [ErrTxDone].
func (tx *Tx) Rollback(ctx context.Context) error { return tx.complete(ctx, openwire.TxRollback) }

func (tx *Tx) complete(ctx context.Context, step openwire.TransactionType) error {
	if err := tx.detach(ctx); err != nil {
		return err
	}
	err := tx.conn.call(ctx, tx.step(step))
	_, refused := errors.AsType[*openwire.Throwable](err)
	if err == nil || refused && step == openwire.TxRollback && tx.state != txPrepared {
		tx.settle(step != openwire.TxRollback)
	}
	return err
}

// detach ends an XA branch's work on this connection, which must precede its completion.
func (tx *Tx) detach(ctx context.Context) error {
	switch {
	case tx.state == txDone:
		return ErrTxDone
	case tx.state != txOpen || !tx.isXA():
		return nil
	}
	if err := tx.conn.call(ctx, tx.step(openwire.TxEnd)); err != nil {
		return err
	}
	tx.state = txDetached
	return nil
}

func (tx *Tx) settle(committed bool) {
	for consumer := range tx.consumers {
		consumer.settle(tx, committed)
	}
	tx.state, tx.consumers = txDone, nil
}

func (tx *Tx) isXA() bool {
	_, ok := tx.id.(openwire.XATransactionID)
	return ok
}

func (tx *Tx) step(step openwire.TransactionType) *openwire.TransactionInfo {
	return &openwire.TransactionInfo{ConnectionID: tx.conn.id, TransactionID: tx.id, Type: step}
}
