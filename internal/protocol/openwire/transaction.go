package openwire

import (
	"fmt"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// The votes of javax.transaction.xa.XAResource.prepare.
const (
	votePrepared = 0
	voteReadOnly = 3
)

func (c *conn) transact(info *openwire.TransactionInfo, done broker.Reply) {
	id := info.TransactionID
	xid, isXA := id.(openwire.XATransactionID)
	switch step := info.Type; {
	case step == openwire.TxBegin:
		done(c.work, c.client.Begin(id))
	case step == openwire.TxCommitOnePhase, step == openwire.TxCommitTwoPhase:
		c.client.Commit(id, step == openwire.TxCommitOnePhase, done)
	case step == openwire.TxRollback:
		c.client.Rollback(id, done)
	case step == openwire.TxEnd:
		c.client.End(id, done)
	case step == openwire.TxPrepare && isXA:
		c.client.Prepare(xid, func(work *broker.Deferred, readOnly bool, err error) {
			vote := &openwire.IntegerResponse{CorrelationID: info.CommandID, Result: votePrepared}
			if readOnly {
				vote.Result = voteReadOnly
			}
			c.answer(info, vote, done)(work, err)
		})
	case step == openwire.TxForget && isXA:
		c.client.Forget(xid, done)
	case step == openwire.TxRecover:
		xids := []openwire.DataStructure{} // Java fails on null
		for _, xid := range c.client.Prepared() {
			xids = append(xids, xid)
		}
		// A branch that is not listed will be forgotten, so its commit must be on disk.
		c.client.Sync(c.answer(info, &openwire.DataArrayResponse{CorrelationID: info.CommandID, Data: xids}, done))
	default:
		done(c.work, fmt.Errorf("transaction '%v' has no step %d", id, step))
	}
}

// answer returns a Reply that sends response on success, and otherwise calls done.
func (c *conn) answer(info *openwire.TransactionInfo, response openwire.Command, done broker.Reply) broker.Reply {
	return func(work *broker.Deferred, err error) {
		if err == nil && info.ResponseRequired {
			c.front.Reply(work, response, nil)
		} else {
			done(work, err)
		}
	}
}
