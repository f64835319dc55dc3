package broker

import (
	"slices"

	"github.com/amqd/amqd/openwire"
)

// TransactionFacts is one transaction at one moment, for a protocol that must judge whether a client has replayed it whole.
type TransactionFacts struct {
	ID           openwire.TransactionID
	Open         bool // neither prepared nor over
	RollbackOnly bool
	// AckedBy has the consumer of each acknowledgement, in order.
	AckedBy []*Consumer
	// RedeliverableAcks counts the acknowledged messages that the loss of the connection would bring back.
	RedeliverableAcks int64
	// RepeatsCommit says that it replays an XA branch that has committed, whose answer was lost.
	RepeatsCommit bool
}

// Transaction describes one of the connection's transactions, or any XA branch.
func (c *Connection) Transaction(id openwire.TransactionID) (facts TransactionFacts, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	tx, err := c.transaction(id)
	if err != nil {
		return facts, false
	}
	return tx.facts(), true
}

// Transactions describes those that the connection has begun or joined.
func (c *Connection) Transactions() (all []TransactionFacts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tx := range c.transactions {
		all = append(all, tx.facts())
	}
	return all
}

// SetRollbackOnly makes a transaction's commit fail with cause. An unknown id is ignored.
func (c *Connection) SetRollbackOnly(id openwire.TransactionID, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tx, err := c.transaction(id); err == nil {
		tx.setRollbackOnly(cause)
	}
}

func (tx *transaction) facts() TransactionFacts {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	facts := TransactionFacts{ID: tx.id, Open: tx.state == txOpen, RollbackOnly: tx.rollbackCause != nil}
	for _, a := range tx.acks {
		if a.consumer != nil {
			facts.AckedBy = append(facts.AckedBy, a.consumer)
		}
		for _, e := range a.entries {
			if e.outlivesConsumer() && !e.q.name.IsTemporary() {
				facts.RedeliverableAcks++
			}
		}
	}
	if _, isBranch := tx.id.(openwire.XATransactionID); isBranch {
		facts.RepeatsCommit = slices.ContainsFunc(tx.sends, func(s txSend) bool { return tx.b.duplicates.has(s.fingerprint) })
	}
	return facts
}
