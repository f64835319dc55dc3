package broker

// RecoveredBranches says what becomes of the prepared XA branches that a start finds in the store.
type RecoveredBranches uint8

// What may become of them.
const (
	KeepBranches RecoveredBranches = iota // for their transaction manager
	CommitBranches
	RollBackBranches
)

// purgeRecovered does away with what the options do not want kept from before the start.
func (b *Broker) purgeRecovered(work *Deferred) {
	switch {
	case b.opts.DeleteOnStart:
		b.endBranches(work, RollBackBranches)
		b.deleteEverything(work)
	case b.opts.RecoveredBranches != KeepBranches:
		b.endBranches(work, b.opts.RecoveredBranches)
	}
}

func (b *Broker) endBranches(work *Deferred, how RecoveredBranches) {
	unheard := func(*Deferred, error) {} // a failed write fails the broker
	for _, xid := range b.Prepared() {
		tx := b.branch(xid)
		tx.mu.Lock()
		if how == CommitBranches {
			b.log.WithField("branch", xid).Warn("committing a prepared XA branch, as the settings ask")
			ch := &change{b: b}
			tx.unprepareLocked(&ch.batch)
			tx.commitLocked(work, ch, unheard)
		} else {
			b.log.WithField("branch", xid).Warn("rolling back a prepared XA branch, as the settings ask")
			tx.rollbackPreparedLocked(unheard)
		}
		tx.mu.Unlock()
	}
}

// deleteEverything spares only the scheduler's jobs, as Classic does.
func (b *Broker) deleteEverything(work *Deferred) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.log.WithField("destinations", b.destinations.Size()).Warn("deleting the stored destinations and subscriptions, as the settings ask")
	for _, q := range b.durables {
		b.auditUnsubscribe(nil, q)
		b.unsubscribeLocked(work, q)
	}
	for _, d := range b.destinations.Range {
		b.auditDeletion(nil, d)
		b.deleteLocked(work, d, nil, nil)
	}
}
