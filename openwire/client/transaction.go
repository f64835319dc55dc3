package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// ErrTxDone is returned by a transaction that has been committed or rolled back.
var ErrTxDone = errors.New("openwire client: the transaction has ended")

// ErrRolledBack is wrapped by the error of a Commit or Prepare whose transaction a failover has
// undone. None of it took effect, and each message that it acknowledged is delivered again.
var ErrRolledBack = errors.New("openwire client: the transaction was rolled back")

// A Tx makes sends and acks take effect together, or not at all.
// Unlike its connection, it is for one goroutine at a time.
type Tx struct {
	conn      *Conn
	link      *link // with which it ends, unless it is prepared
	lost      error // why it can no longer commit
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
	err := c.repeat(ctx, func(l *link) error {
		tx.link = l
		return l.enqueue(ctx, tx.step(openwire.TxBegin), nil)
	})
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// Recover returns the prepared XA branches that the user may commit or roll back.
func (c *Conn) Recover(ctx context.Context) ([]*Tx, error) {
	var response openwire.Command
	err := c.repeat(ctx, func(l *link) (err error) {
		response, err = l.request(ctx, &openwire.TransactionInfo{ConnectionID: c.id, Type: openwire.TxRecover})
		return err
	})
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
	if f := tx.conn.failover; f != nil {
		return unlessInterrupted(f.sendIn(ctx, tx, to, m)) // Commit reports that
	}
	return tx.conn.post(ctx, tx.link, to, m, tx.id)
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
	return d.consumer.acknowledge(d.receipt, tx, nil)
}

// Prepare is the first phase of an XA commit. If the broker finds the branch
// read-only, it is finished, and needs no Commit.
func (tx *Tx) Prepare(ctx context.Context) (readOnly bool, err error) {
	const voteReadOnly = 3
	if !tx.isXA() {
		return false, errors.New("prepare: only an XA transaction has two phases")
	}
	if err := tx.detachToCommit(ctx); err != nil {
		return false, err
	}
	response, err := tx.request(ctx, openwire.TxPrepare)
	if errors.Is(err, ErrInterrupted) {
		tx.state = txPrepared // it may be, so a Rollback must reach the broker
	}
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
// it was prepared; if the error is neither an *openwire.Throwable nor [ErrRolledBack], the
// outcome is unknown.
func (tx *Tx) Commit(ctx context.Context) error {
	if err := tx.detachToCommit(ctx); err != nil {
		return err
	}
	if tx.state == txPrepared {
		return tx.complete(ctx, openwire.TxCommitTwoPhase)
	}
	return tx.complete(ctx, openwire.TxCommitOnePhase)
}

// Rollback drops the transaction's sends and undoes its acks. The broker does not send
// those messages again: acknowledge the same deliveries later, or close their consumer.
// It may be deferred, as after a Commit it only returns [ErrTxDone].
func (tx *Tx) Rollback(ctx context.Context) error {
	err := tx.detach(ctx)
	if unlessInterrupted(err) == nil {
		err = tx.complete(ctx, openwire.TxRollback)
	}
	if tx.state == txDone {
		return unlessInterrupted(err) // the broker has rolled it back by itself
	}
	return err
}

func (tx *Tx) complete(ctx context.Context, step openwire.TransactionType) error {
	_, err := tx.request(ctx, step)
	_, refused := errors.AsType[*openwire.Throwable](err)
	ended := refused && step == openwire.TxRollback || errors.Is(err, ErrInterrupted)
	if err == nil || ended && tx.state != txPrepared {
		tx.settle(step != openwire.TxRollback)
	}
	return err
}

func (tx *Tx) request(ctx context.Context, step openwire.TransactionType) (openwire.Command, error) {
	if tx.state == txPrepared {
		return tx.conn.Request(ctx, tx.step(step))
	}
	return tx.link.request(ctx, tx.step(step))
}

// detachToCommit is detach, but rolls the transaction back if a failover has taken any of it.
func (tx *Tx) detachToCommit(ctx context.Context) error {
	if err := unlessInterrupted(tx.detach(ctx)); err != nil || tx.state == txPrepared {
		return err
	}
	if err := tx.link.failure(); errors.Is(err, ErrInterrupted) {
		tx.lost = err
	}
	if tx.lost == nil {
		return nil
	}
	_ = tx.link.post(tx.step(openwire.TxRollback)) // or else the broker has rolled it back by itself
	for consumer := range tx.consumers {
		consumer.releaseAcknowledged(tx)
	}
	tx.state, tx.consumers = txDone, nil
	return fmt.Errorf("%w: %s", ErrRolledBack, tx.lost.Error())
}

// detach ends an XA branch's work on this connection, which must precede its completion.
func (tx *Tx) detach(ctx context.Context) error {
	switch {
	case tx.state == txDone:
		return ErrTxDone
	case tx.state != txOpen || !tx.isXA():
		return nil
	}
	if err := tx.link.call(ctx, tx.step(openwire.TxEnd)); err != nil {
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
