package broker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// Start recovers what the store holds, and creates the configured destinations.
// Whether or not it succeeds, close the broker before the stores.
func (b *Broker) Start() error {
	b.network.started = time.Now()
	b.budget.Attach(b.storage.Store, b.storage.Spill)
	if err := b.checkDeleteOnStart(); err != nil {
		return err
	}
	work := b.NewDeferred()
	defer work.Flush()
	if b.storage.Store == nil {
		b.scheduler = b.newScheduler(store.QueueID(b.next()))
	} else if err := b.recover(work); err != nil {
		return fmt.Errorf("recover the store: %w", err)
	}
	if err := b.purgeRecovered(work); err != nil {
		return err
	}
	if err := b.createConfigured(work); err != nil {
		return err
	}
	b.startHousekeeping()
	b.startHistory()
	return nil
}

// configuredNames returns the destinations that the settings ask for.
func (b *Broker) configuredNames() (all []openwire.Destination) {
	for _, names := range b.settings().Destinations {
		all = append(all, b.normalizeName(names).Members()...)
	}
	return all
}

func (b *Broker) createConfigured(work *Deferred) error {
	for _, name := range b.configuredNames() {
		d, err := b.getOrCreate(work, name, nil)
		if err != nil {
			return err
		}
		d.permanent.Store(true)
	}
	return nil
}

// recover rebuilds the broker from its store. It reads counts, not messages, so
// it takes no longer for a deep queue.
func (b *Broker) recover(work *Deferred) error {
	state, err := b.storage.Store.Recover()
	if err != nil {
		return err
	}
	b.sequence.Store(state.LastSequence)
	if err := b.recoverEarlierSettings(state.Queues, state.Branches); err != nil {
		return err
	}
	for _, r := range state.Fingerprints {
		b.duplicates.persistent.admit(r.Fingerprint, r.At)
	}
	queues := make(map[store.QueueID]*queue, len(state.Queues))
	for _, record := range state.Queues {
		if record.Kind == store.KindIndex {
			b.recoverIndex(record.Queue) // whose id is above its queue's
		}
		if record.IsHidden() || record.Kind >= store.KindTransaction { // no client can name it
			continue
		}
		q, err := b.recoverRecord(work, record.Queue)
		if err != nil {
			return err
		}
		if q != nil {
			q.restore(record, state.LastSequence)
			queues[q.id] = q
		}
	}
	if err := b.recoverTopics(work); err != nil {
		return err
	}
	for _, record := range state.Queues {
		if record.IsHidden() {
			b.recoverHidden(work, record.Queue)
		}
	}
	for _, branch := range state.Branches {
		if err := b.recoverBranch(work, branch, queues); err != nil {
			return err
		}
	}
	if b.scheduler == nil {
		b.scheduler = b.newScheduler(store.QueueID(b.next()))
	}
	b.saveEarlierSettings()
	b.recoverOverflows(state.Queues)
	// Only now, for an expiry sweep must not take the messages of a prepared XA branch.
	for _, record := range state.Queues {
		if q := queues[record.ID]; q != nil {
			q.mu.Lock()
			q.watchDeadlineLocked(record.NextDeadline)
			q.renewStoredIndexesLocked()
			q.mu.Unlock()
		}
	}
	return nil
}

// recoverRecord recreates what a record describes, and returns its queue if it has one.
func (b *Broker) recoverRecord(work *Deferred, r store.Queue) (*queue, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch r.Kind {
	case store.KindScheduler:
		b.scheduler = b.newScheduler(r.ID)
		return b.scheduler, nil
	case store.KindSubscription:
		sel, err := parseSelector(r.Selector)
		if err != nil {
			return nil, fmt.Errorf("durable subscription %q of client %q: %w", r.SubscriptionName, r.ClientID, err)
		}
		d := &durable{
			durableKey: durableKey{r.ClientID, r.SubscriptionName},
			selector:   r.Selector, noLocal: r.NoLocal,
			offlineSince: r.OfflineSince, recoveredAt: work.now(),
		}
		q := b.newSubscription(r.ID, r.Destination, b.offlineFilter(&filter{selector: sel}), d)
		b.addDurableLocked(q)
		b.subscriptions.add(q)
		if r.OfflineSince == 0 { // its subscriber was there until the broker died
			b.setOfflineSinceLocked(q, work.now())
		}
		return q, nil
	}
	d := b.newDestination(r.Destination, r.ID)
	if r.Paused { // first, as recoverSelectors may write the record again
		d.queue.paused, d.queue.pausedByOperator = true, true
	}
	if d.queue == nil {
		d.record = r.ID
	} else if err := b.recoverSelectors(d, r); err != nil {
		return nil, err
	}
	b.registerLocked(work, d, &openwire.DestinationInfo{Destination: d.name}, nil)
	return d.queue, nil
}

// recoverTopics creates the topics that durable subscriptions name.
func (b *Broker) recoverTopics(work *Deferred) error {
	for _, q := range b.allQueues() {
		if q.sub == nil {
			continue
		}
		for _, name := range q.sub.topics {
			if name.IsWildcard() {
				continue
			}
			if _, err := b.getOrCreate(work, name, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// restore counts the queue's stored messages as onDisk, without reading them. None has a sequence above newest.
func (q *queue) restore(record store.QueueState, newest uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for priority, count := range record.Counts {
		if count == 0 {
			continue
		}
		l := &q.lists[q.listIndexOf(uint8(priority))]
		l.onDiskCount[inStore] += count
		l.onDiskMask[inStore] |= 1 << priority
		l.loadedThrough = record.Floor
		l.newest = newest
		q.waiting += count
	}
	q.tail = newest
	q.bytes[inStore].Add(record.Bytes)
	if q.waiting > 0 && q.policy().FlagRedeliveredAfterCrash {
		q.maybeDeliveredThrough = record.DeliveryMark
	}
	q.mark.asked, q.mark.durable = record.DeliveryMark, record.DeliveryMark
}

// holdStored puts back in flight a message that an XA branch or a forwardBatch names, and returns nil
// if it is gone. No consumer can have had it since, so the crash does not make it a redelivery.
func (q *queue) holdStored(r store.Ref, withBody bool) (e *entry, err error) {
	only := store.Range{Queue: r.Queue, Priorities: 1 << r.Priority, After: r.Sequence - 1, UpTo: r.Sequence}
	err = q.b.storage.Store.Scan(only, func(it store.Item) bool {
		counted := max(it.Message.RedeliveryCounter, r.Redeliveries)
		e = q.load(it, inStore)
		e.msg.RedeliveryCounter = counted
		e.trail = storedTrail(r)
		q.mu.Lock()
		defer q.mu.Unlock()
		q.markInFlightLocked(e)
		if !withBody && !e.historyNeedsBody() {
			q.shedBodyLocked(e)
		}
		return false
	})
	return e, q.setAsideDamaged(err)
}

// purgeRecovered applies Options.DeleteOnStart and Options.RecoveredBranches.
func (b *Broker) purgeRecovered(work *Deferred) error {
	switch {
	case b.settings().DeleteOnStart:
		b.endBranches(work, policy.RollBackBranches)
		b.deleteEverything(work)
		return b.forgetHistory(work)
	case b.settings().RecoveredBranches != policy.KeepBranches:
		b.endBranches(work, b.settings().RecoveredBranches)
	}
	return nil
}

func (b *Broker) endBranches(work *Deferred, how policy.RecoveredBranches) {
	ignoreResult := func(*Deferred, error) {} // a failed write fails the broker
	for _, xid := range b.Prepared() {
		tx := b.branch(xid)
		tx.mu.Lock()
		if how == policy.CommitBranches {
			b.log.WithField("branch", xid).Warn("committing a prepared XA branch, as the settings ask")
			ch := &change{b: b}
			tx.unprepareLocked(&ch.batch)
			tx.commitLocked(work, ch, ignoreResult)
		} else {
			b.log.WithField("branch", xid).Warn("rolling back a prepared XA branch, as the settings ask")
			tx.rollbackPreparedLocked(ignoreResult)
		}
		tx.mu.Unlock()
	}
}

// deleteEverything deletes all destinations and durable subscriptions. It keeps the scheduler's jobs, as Classic does.
func (b *Broker) deleteEverything(work *Deferred) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.log.WithField("destinations", b.destinations.Size()).
		Warn("deleting the stored destinations and subscriptions, as the settings ask")
	for _, clientID := range b.ClientsWithRecords() {
		b.DeleteRecords(work, clientID)
	}
	for _, q := range b.durables {
		b.auditUnsubscribe(nil, q)
		b.unsubscribeLocked(work, q)
	}
	for _, d := range b.destinations.Range {
		b.auditDeletion(nil, d)
		b.deleteLocked(work, d, nil, nil)
	}
}

var errFirstDeleteOnStart = errors.New("deleteAllMessagesOnStartup (delete_on_start) would delete messages or durable subscriptions " +
	"that were stored before it took effect; to keep them, take the attribute out or set delete_on_start: false in YAML; " +
	"to delete them, empty the store once by moving the data directory away")

// checkDeleteOnStart lets the option take effect only on a store that has nothing to lose,
// or was started under it before. The first release ignored it, and its data must survive an upgrade.
func (b *Broker) checkDeleteOnStart() error {
	durable := b.storage.Store
	if !b.settings().DeleteOnStart || durable == nil {
		return nil
	}
	allowed, err := durable.AllowsDeleteOnStart()
	if err != nil || allowed {
		return err
	}
	state, err := durable.Recover()
	if err != nil {
		return err
	}
	if len(state.Branches) > 0 || slices.ContainsFunc(state.Queues, isLostByDeletion) {
		return errFirstDeleteOnStart
	}
	return durable.AllowDeleteOnStart()
}

func isLostByDeletion(q store.QueueState) bool {
	hasMessages := slices.Max(q.Counts[:]) > 0
	return q.Kind == store.KindSubscription || hasMessages && q.Kind != store.KindScheduler && q.Kind != store.KindIndex
}
