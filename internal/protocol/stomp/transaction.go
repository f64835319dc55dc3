package stomp

import (
	"fmt"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

const headerTransaction = "transaction"

type transaction struct {
	id      openwire.TransactionID
	hasAcks bool
}

// transactionOf returns the transaction that a frame is part of, or nil.
func (c *conn) transactionOf(f *frame.Frame) (*transaction, error) {
	name, named := f.Lookup(headerTransaction)
	tx := c.transactions[name]
	if named && tx == nil {
		return nil, fmt.Errorf("transaction %.100q has not begun, or is over", name)
	}
	return tx, nil
}

func (c *conn) begin(f *frame.Frame) error {
	name := f.Get(headerTransaction)
	if name == "" {
		return fmt.Errorf("BEGIN needs a %s header", headerTransaction)
	}
	if c.transactions[name] != nil {
		return fmt.Errorf("transaction %.100q has begun already", name)
	}
	c.serial++
	tx := &transaction{id: openwire.LocalTransactionID{ConnectionID: c.producer.ConnectionID, Value: c.serial}}
	if err := c.client.Begin(tx.id); err != nil {
		return err
	}
	if c.transactions == nil {
		c.transactions = map[string]*transaction{}
	}
	c.transactions[strings.Clone(name)] = tx
	return nil
}

func (c *conn) commit(f *frame.Frame) error {
	tx, err := c.endTransaction(f)
	if err != nil {
		return err
	}
	answer := c.replies.later()
	c.client.Commit(tx.id, true, func(work *broker.Deferred, err error) {
		answer(work, err)
		if err != nil && tx.hasAcks {
			// The client will not acknowledge those messages again. Closing the connection returns them to the broker.
			c.front.End(work, &lastFrameError{cause: err})
		}
	})
	return nil
}

// abort leaves the acknowledged messages with the client, which may acknowledge them anew.
func (c *conn) abort(f *frame.Frame) error {
	tx, err := c.endTransaction(f)
	if err == nil {
		c.client.Rollback(tx.id, c.replies.later())
	}
	return err
}

// endTransaction forgets the frame's transaction.
func (c *conn) endTransaction(f *frame.Frame) (*transaction, error) {
	tx, err := c.transactionOf(f)
	if err != nil {
		return nil, err
	}
	if tx == nil {
		return nil, fmt.Errorf("%s needs a %s header", f.Command, headerTransaction)
	}
	delete(c.transactions, f.Get(headerTransaction))
	return tx, nil
}
