package broker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/store"
)

// damageSample is how many damaged messages a retry reads to learn whether a file was repaired.
const damageSample = 64

// damaged holds the messages of a queue that cannot be read from disk. They are
// in no list, so the queue flows past them, but they stay in the store and in the
// queue's size, and are tried again. Only a purge deletes them. The queue's mu guards it.
type damaged struct {
	refs  map[uint64]damagedRef // by sequence
	timer *time.Timer           // not nil while a retry is scheduled or under way
}

type damagedRef struct {
	store.Ref
	tier     tier
	enlisted bool // a prepared XA transaction has acknowledged it
}

func (d *damaged) count() int64 { return int64(len(d.refs)) }

func (d *damaged) has(seq uint64) bool {
	_, ok := d.refs[seq]
	return ok
}

// below lowers a queue's floor so that a restart finds the damaged messages again.
func (d *damaged) below(floor uint64) uint64 {
	for seq := range d.refs {
		floor = min(floor, seq-1)
	}
	return floor
}

// sample returns up to limit refs, chosen at random.
func (d *damaged) sample(limit int) (refs []damagedRef) {
	for _, r := range d.refs {
		if len(refs) == limit {
			break
		}
		refs = append(refs, r)
	}
	return refs
}

// setAsideDamaged moves the damaged messages that a read left out to q.damaged, and
// returns any other error. A scan that made the read must not have ended yet.
func (q *queue) setAsideDamaged(err error) error {
	damage, ok := errors.AsType[*store.SkippedError](err)
	if !ok {
		return err
	}
	in := inStore
	if damage.Scratch {
		in = inSpill
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	before := q.damaged.count()
	for _, r := range damage.Skipped {
		e := &entry{seq: r.Sequence, priority: r.Priority, tier: in}
		if !q.isOnDiskLocked(e) {
			continue // it is gone or set aside already, or has a sound copy in memory
		}
		q.listOf(e).removeOnDisk(e)
		q.waiting--
		if q.damaged.refs == nil {
			q.damaged.refs = map[uint64]damagedRef{}
		}
		q.damaged.refs[r.Sequence] = damagedRef{Ref: r, tier: in}
	}
	if q.damaged.count() > before {
		q.b.log.WithField("destination", q.name).WithError(err).Error("damaged messages are set aside until their file is repaired")
		q.scheduleDamageRetryLocked()
	}
	return nil
}

// isOnDiskLocked reports whether a message that a read came upon is still in the
// queue, and on disk only.
func (q *queue) isOnDiskLocked(read *entry) bool {
	for s := range q.pager.scans {
		if s.findLocked(read) != read {
			return false
		}
	}
	// Recovery reads without a scan.
	return (&scan{q: q}).findLocked(read) == read && q.listOf(read).onDiskCount[read.tier] > 0
}

func (q *queue) scheduleDamageRetryLocked() {
	if q.damaged.timer == nil && q.damaged.count() > 0 && !q.dropped {
		q.damaged.timer = q.b.after(readRetry, q.retryDamaged)
	}
}

// retryDamaged puts back, in order, the messages that can be read again.
func (q *queue) retryDamaged(work *Deferred) {
	q.mu.Lock()
	sample := q.damaged.sample(damageSample)
	q.mu.Unlock()
	if slices.ContainsFunc(sample, func(r damagedRef) bool { return q.reread(r) != nil }) {
		q.restoreRepaired(work)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.damaged.timer = nil
	q.scheduleDamageRetryLocked()
}

func (q *queue) restoreRepaired(work *Deferred) {
	q.mu.Lock()
	refs := slices.Collect(maps.Values(q.damaged.refs))
	q.mu.Unlock()
	slices.SortFunc(refs, func(a, b damagedRef) int { return cmp.Compare(a.Sequence, b.Sequence) })
	restored := 0
	for _, r := range refs {
		// A restored message before loadedThrough must stay in memory, so the rest wait until there is some.
		if q.b.stopping() || q.memoryIsShort() {
			break
		}
		if e := q.reread(r); e != nil {
			q.restoreEntry(work, e)
			restored++
		}
	}
	if restored > 0 {
		q.b.log.WithField("destination", q.name).WithField("messages", restored).Info("messages that were damaged can be read again")
	}
}

// reread returns nil while the message cannot be read, or a prepared transaction has it.
func (q *queue) reread(r damagedRef) (e *entry) {
	from, err := q.b.readable(r.tier)
	if err != nil || r.enlisted {
		return nil
	}
	only := store.Range{Queue: r.Queue, Priorities: 1 << r.Priority, After: r.Sequence - 1, UpTo: r.Sequence}
	_ = from.Scan(only, func(it store.Item) bool { // the damage is reported already
		e = q.load(it, r.tier)
		return false
	})
	return e
}

func (q *queue) restoreEntry(work *Deferred, e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped || !q.damaged.has(e.seq) {
		return
	}
	delete(q.damaged.refs, e.seq)
	l := q.listOf(e)
	e.charge()
	q.insertReadyLocked(l, e)
	q.waiting++
	q.watchDeadlineLocked(e.deadline)
	for _, qc := range q.consumers {
		qc.reconsiderLocked(e)
	}
	q.dispatchLocked(work)
}

// purgeDamaged deletes the messages that are set aside, and returns their number.
func (q *queue) purgeDamaged() (count int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var removals removalBatch
	for seq, r := range q.damaged.refs {
		if r.enlisted {
			continue
		}
		count++
		delete(q.damaged.refs, seq)
		q.bytes[r.tier].Add(-int64(r.Size))
		removals.batches[r.tier].Remove(r.Ref)
		removals.toHide[r.tier] = append(removals.toHide[r.tier], seq)
	}
	q.writeRemovalsLocked(&removals)
	q.resetBytesIfEmptyLocked()
	return count
}

// A damagedAck is a prepared transaction's acknowledgement of a message that a restart could not read.
type damagedAck struct {
	q   *queue
	ref store.Ref
}

// enlistDamaged records that tx has acknowledged a message, if that message is damaged.
func (tx *transaction) enlistDamaged(q *queue, r store.Ref) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.damaged.has(r.Sequence) {
		q.damaged.refs[r.Sequence] = damagedRef{Ref: r, tier: inStore, enlisted: true}
		tx.damagedAcks = append(tx.damagedAcks, damagedAck{q, r})
	}
}

// commitDamagedLocked adds the removal of tx's damaged messages to batch. It returns
// a Reply that takes them off their queues, and then calls done.
func (tx *transaction) commitDamagedLocked(batch *store.Batch, done Reply) Reply {
	acks := tx.damagedAcks
	if len(acks) == 0 {
		return done
	}
	for _, a := range acks {
		batch.Remove(a.ref)
	}
	return func(work *Deferred, err error) {
		if err == nil {
			for _, a := range acks {
				a.committed()
			}
		}
		done(work, err)
	}
}

func (a damagedAck) committed() {
	q, seq := a.q, a.ref.Sequence
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.damaged.has(seq) {
		return // the queue was deleted
	}
	delete(q.damaged.refs, seq)
	for s := range q.pager.scans {
		s.noteGoneLocked(seq)
	}
	q.bytes[inStore].Add(-int64(a.ref.Size))
	q.resetBytesIfEmptyLocked()
}

func (tx *transaction) rollBackDamagedLocked() {
	for _, a := range tx.damagedAcks {
		a.q.mu.Lock()
		if a.q.damaged.has(a.ref.Sequence) {
			a.q.damaged.refs[a.ref.Sequence] = damagedRef{Ref: a.ref, tier: inStore}
		}
		a.q.mu.Unlock()
	}
}

// resetBytesIfEmptyLocked zeroes the disk bytes of an empty queue. Damage can destroy
// the record of a message's size, and the error in the count shows only now.
func (q *queue) resetBytesIfEmptyLocked() {
	if q.waiting+q.inFlight+q.damaged.count() > 0 || len(q.arriving) > 0 {
		return
	}
	q.bytes[inSpill].Store(0)
	q.bytes[inStore].Store(0)
}

// Damage lists what holds messages that cannot be read from disk.
func (o Operator) Damage() (all []Damage) {
	for _, q := range o.backlogs() {
		q.mu.Lock()
		d := Damage{Messages: q.damaged.count(), Stalled: q.pager.failing}
		q.mu.Unlock()
		if d.Messages > 0 || d.Stalled {
			d.Kind, d.Name = q.kindAndName()
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Damage) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
