package broker

import (
	"slices"

	"github.com/amqd/amqd/openwire"
)

// unknownOwner owns a branch that another broker prepared. Classic does not store who that was, so it
// is another user's to everyone, even to a client without a name. It is stored, and may not change.
const unknownOwner = "\x00"

// InsertPrepared is Insert for an XA branch that another broker has prepared. Its sends, for which
// Insertion.Queue may be a topic, arrive at its commit. The messages that it has acknowledged take their
// places now, but it holds them until its rollback.
func (o Operator) InsertPrepared(xid openwire.XATransactionID, sends, acks []Insertion, receipt *openwire.Message) (id openwire.MessageID, err error) {
	switch {
	case isForwardBatch(xid):
		return id, Refusef(ErrInvalid, "transaction '%v' has an id that is kept for bridges", xid)
	case o.b.branch(xid) != nil:
		return id, Refusef(ErrInUse, "amqd already has the branch '%v'; commit it or roll it back first", xid)
	case slices.ContainsFunc(slices.Concat(sends, acks), func(in Insertion) bool { return !in.Message.Persistent }):
		return id, Refusef(ErrInvalid, "a prepared branch has only persistent messages")
	}
	err = o.do(func(work *Deferred) error {
		placed, settle, err := o.placeAll(work, slices.Concat(sends, acks), o.placeInBranch)
		if err != nil {
			return err
		}
		defer settle()
		receipts, err := o.receiptPlan(work, receipt)
		if err != nil {
			return err
		}
		id = receipt.MessageID
		ch := &change{b: o.b, atomic: true}
		tx := o.b.prepareInserted(work, ch, xid, placed[:len(sends)], placed[len(sends):])
		ch.add(work, receipts)
		if err := work.wait(func(done Reply) { ch.commit(work, done) }); err != nil {
			return err
		}
		// An arrival waits for earlier ones to its queue, whose commit may have come after this one.
		for slices.ContainsFunc(tx.acks[0].entries, (*entry).isArriving) {
			if err := work.wait(func(done Reply) { o.b.sync(work, done) }); err != nil {
				return err
			}
		}
		o.b.branches.Store(xid, tx)
		return nil
	})
	return id, err
}

func (o Operator) placeInBranch(work *Deferred, in Insertion) (placement, error) {
	if !in.Queue.IsTopic() {
		return o.place(work, in)
	}
	d, err := o.insertTarget(work, in.Queue)
	return placement{plan: plan{msg: readdressed(in.Message, in.Queue), destinations: []*destination{d}}}, err
}

// prepareInserted adds a prepared branch to ch, which is empty, and returns it.
func (b *Broker) prepareInserted(work *Deferred, ch *change, xid openwire.XATransactionID, sends, acks []placement) *transaction {
	tx := b.newTransaction(xid)
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.state, tx.owner = txPrepared, unknownOwner
	for _, p := range sends {
		p.msg.MessageID.BrokerSequenceID = int64(b.next())
		s := txSend{msg: p.msg, staged: b.stage(work, &ch.batch, p.plan)}
		tx.sends = append(tx.sends, s)
		tx.chargeMemoryLocked(memorySize(p.msg) + int64(len(s.entries))*entryBytes)
	}
	for _, p := range acks {
		p.addTo(work, ch)
	}
	for _, e := range ch.arrivals {
		e.arrivesHeld = true
	}
	tx.acks = []txAck{{entries: slices.Clone(ch.arrivals)}}
	ch.batch.PutBranch(tx.recordLocked(xid))
	return tx
}

func (e *entry) isArriving() bool {
	e.q.mu.Lock()
	defer e.q.mu.Unlock()
	return !e.q.dropped && e.state != inFlight
}
