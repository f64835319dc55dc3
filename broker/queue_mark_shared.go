package broker

import (
	"slices"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A wildcard or composite consumer has one prefetch for many queues, and a delivery mark
// ahead of it in each would flag that prefetch many times over. So it moves no mark. Its
// messages are flagged individually, and its queues share an allowance of one prefetch.

// A flagAllowance bounds the messages that are flagged for one consumer and not yet
// dispatched. Consumer.mu guards it.
type flagAllowance struct {
	used    int
	waiting []*queueConsumer // the queues that found none left, oldest first
}

// A flagShare is one queue's part of a flagAllowance. A queue keeps it only while its write is under
// way or the consumer has no room. Both end in settleFlagsLocked, so no queue starves the others.
type flagShare struct {
	// queue.mu guards these.
	flagged   []entryKey // in the order of dispatch
	lastWrite uint64

	// Consumer.mu guards these.
	held    int // for those in flagged, and any that it may flag yet
	waiting bool
}

// newFlagShare returns nil if q is the only queue that c can have.
func newFlagShare(c *Consumer, q *queue) *flagShare {
	name := c.info.Destination
	if !name.IsWildcard() && !name.IsComposite() {
		return nil
	}
	if q.sub != nil && !slices.ContainsFunc(name.Members(), openwire.Destination.IsQueue) {
		return nil
	}
	return new(flagShare)
}

// flagSharedLocked flags e and those that qc is likely to take after it, as far as the
// allowance goes. If none is left, qc is served again when there is.
func (q *queue) flagSharedLocked(work *Deferred, qc *queueConsumer, e *entry) {
	share := qc.flags
	if taken := q.forgetTakenLocked(share); taken > 0 {
		qc.c.releaseFlags(work, share, taken)
	}
	count := qc.c.reserveFlags(qc, len(share.flagged))
	if count == 0 {
		return
	}
	entries := q.upcomingLocked(qc, e, count)
	for _, next := range entries {
		share.flagged = append(share.flagged, entryKey{q.listIndexOf(next.priority), next.seq})
	}
	q.writeFlagsLocked(new(store.Batch), qc, entries)
	share.lastWrite = q.mark.flagsAsked
	qc.c.releaseFlags(work, share, count-len(entries))
}

// flaggedEntryLocked returns the entry of key, if it still waits with a flag.
func (q *queue) flaggedEntryLocked(key entryKey) *entry {
	if e := q.lists[key.listIndex].find(key.seq); e != nil && e.state == ready && e.flagWrite != 0 {
		return e
	}
	return nil
}

// forgetTakenLocked drops the leading entries that no longer wait with a flag, and returns their number.
func (q *queue) forgetTakenLocked(share *flagShare) (n int) {
	for n < len(share.flagged) && q.flaggedEntryLocked(share.flagged[n]) == nil {
		n++
	}
	share.flagged = share.flagged[n:]
	return n
}

// settleFlagsLocked returns to the allowance what qc has used, or cannot use. It follows qc's chance of a dispatch.
func (q *queue) settleFlagsLocked(work *Deferred, qc *queueConsumer) {
	share, c := qc.flags, qc.c
	if share == nil || share.lastWrite > q.mark.flagsSynced && !qc.detached {
		return
	}
	c.mu.Lock()
	held, waitsForRoom := share.held, qc.waitsForRoom
	c.mu.Unlock()
	if waitsForRoom && !qc.detached {
		c.releaseFlags(work, share, q.forgetTakenLocked(share))
		return
	}
	var batch store.Batch
	for _, key := range share.flagged {
		if e := q.flaggedEntryLocked(key); e != nil && !q.dropped {
			e.flagWrite = 0
			q.listOf(e).flagged--
			batch.SetRedeliveries(e.ref())
		}
	}
	if !batch.Empty() {
		q.b.write(&batch, nil)
	}
	share.flagged = nil
	c.releaseFlags(work, share, held)
}

func (c *Consumer) freeFlagsLocked() int {
	return max(min(max(int(c.prefetch), 1), maxAhead)-c.flags.used, 0)
}

// reserveFlags returns how many messages qc may flag beyond those that it has. If none, qc waits for its turn.
func (c *Consumer) reserveFlags(qc *queueConsumer, flagged int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	share := qc.flags
	if len(c.flags.waiting) == 0 {
		c.grantFlagsLocked(share)
	}
	if share.held == flagged && !share.waiting {
		share.waiting = true
		c.flags.waiting = append(c.flags.waiting, qc)
	}
	return share.held - flagged
}

func (c *Consumer) grantFlagsLocked(share *flagShare) {
	free := c.freeFlagsLocked()
	share.held += free
	c.flags.used += free
}

// releaseFlags passes n of a queue's share on to the queue that has waited longest.
func (c *Consumer) releaseFlags(work *Deferred, share *flagShare, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	share.held -= n
	c.flags.used -= n
	if len(c.flags.waiting) == 0 || c.freeFlagsLocked() == 0 {
		return
	}
	next := c.flags.waiting[0]
	c.flags.waiting[0] = nil
	c.flags.waiting = c.flags.waiting[1:]
	next.flags.waiting = false
	c.grantFlagsLocked(next.flags)
	work.later(func(work *Deferred) { next.q.serve(work, next) })
}
