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
func (b *Broker) purgeRecovered(t *Turn) {
	switch {
	case b.opts.DeleteOnStart:
		b.endBranches(t, RollBackBranches)
		b.deleteEverything(t)
	case b.opts.RecoveredBranches != KeepBranches:
		b.endBranches(t, b.opts.RecoveredBranches)
	}
}

func (b *Broker) endBranches(t *Turn, how RecoveredBranches) {
	unheard := func(*Turn, error) {} // a failed write fails the broker
	for _, xid := range b.Prepared() {
		tx := b.branch(xid)
		tx.mu.Lock()
		if how == CommitBranches {
			b.log.WithField("branch", xid).Warn("committing a prepared XA branch, as the settings ask")
			ch := &change{b: b}
			tx.unprepareLocked(&ch.batch)
			tx.commitLocked(t, ch, unheard)
		} else {
			b.log.WithField("branch", xid).Warn("rolling back a prepared XA branch, as the settings ask")
			tx.rollbackPreparedLocked(unheard)
		}
		tx.mu.Unlock()
	}
}

// deleteEverything spares only the scheduler's jobs, as Classic does.
func (b *Broker) deleteEverything(t *Turn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.log.WithField("destinations", b.destinations.Size()).Warn("deleting the stored destinations and subscriptions, as the settings ask")
	for _, q := range b.durables {
		b.auditUnsubscribe(nil, q)
		b.unsubscribeLocked(t, q)
	}
	for _, d := range b.destinations.Range {
		b.auditDeletion(nil, d)
		b.deleteLocked(t, d, nil, nil)
	}
}
