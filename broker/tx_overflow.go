package broker

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// A transaction overflows beyond these. A place is one message in one queue or subscription.
	maxTransactionBytes  = 4 << 20
	maxTransactionPlaces = 1 << 15

	// The most that one replicated commit can hold: of sends and acknowledgements, and of message bytes.
	maxCommitPlaces = store.MaxEntryBytes / 512
	maxCommitBytes  = store.MaxEntryBytes / 4
)

var overflowName = openwire.Queue("amqd.transaction")

// An overflow is a queue in the store that holds the sends of a large
// transaction, so that neither its memory nor its commit grows with its size.
//
// The commit only changes the queue's phase. The messages then move to their
// destinations in bounded changes, between which other clients are served, and
// the client is answered after the last. A restart carries on from there.
type overflow struct {
	q      *queue
	state  store.QueueState // what has been written
	places int64            // that the messages would have taken when they were sent
	// checksTransient says that the client may repeat even non-persistent sends.
	checksTransient bool
	// sends counts by destination. The queues among them are pinned.
	sends map[*destination]int

	producer openwire.ProducerID // of the last send; set at the commit
	// idle is closed, by markIdle, once the messages have all moved or the next must wait for space.
	idle     chan struct{}
	markIdle func()
}

func (b *Broker) newOverflow(state store.QueueState) *overflow {
	o := &overflow{
		q:     b.newInternalQueue(state.ID, overflowName),
		state: state,
		sends: map[*destination]int{},
		idle:  make(chan struct{}),
	}
	o.markIdle = sync.OnceFunc(func() { close(o.idle) })
	return o
}

func (o *overflow) count() (n int64) {
	for _, count := range o.state.Counts {
		n += count
	}
	return n
}

func (b *Broker) supportsOverflow() bool {
	return b.storage.Store != nil && b.storage.Committer.Writable() >= store.FormatMoves
}

// mayOverflow reports whether a plan's message is allowed to start an overflow.
func (b *Broker) mayOverflow(p plan) bool {
	forbidsSpill := func(d *destination) bool { return !d.policy().Spill }
	return b.supportsOverflow() && (p.msg.Persistent || !slices.ContainsFunc(p.destinations, forbidsSpill))
}

// overflowsLocked reports whether a plan's message is to go to the overflow.
// Many small transactions can fill memory too.
func (tx *transaction) overflowsLocked(p plan) bool {
	large := tx.bytes+memorySize(p.msg) > maxTransactionBytes || tx.b.budget.Memory.Full()
	return tx.overflow != nil || large && tx.b.mayOverflow(p)
}

// startOverflowLocked moves the sends so far out of memory.
func (tx *transaction) startOverflowLocked(work *Deferred) {
	b := tx.b
	tx.overflow = b.newOverflow(store.QueueState{Queue: store.Queue{ID: store.QueueID(b.next()), Kind: store.KindTransaction}})
	var batch store.Batch
	batch.PutQueue(tx.overflow.state.Queue)
	for _, s := range tx.sends {
		// A temporary destination may have gone since the send, and the message with it.
		if p, err := b.plan(work, s.msg, nil); err == nil {
			tx.overflow.add(work, &batch, s, p)
		}
	}
	tx.releaseSendsLocked()
	b.writeNew(&batch)
}

// add appends a send to the queue.
func (o *overflow) add(work *Deferred, batch *store.Batch, s txSend, p plan) {
	b := o.q.b
	r := store.Ref{Queue: o.q.id, Sequence: b.next(), Size: diskSize(s.msg), Trail: string(trailOf(s.trail))}
	if len(s.msg.Content) >= largeBody {
		r.Body = store.BodyID(s.msg.MessageID.BrokerSequenceID)
	}
	batch.Add(s.msg, r)
	o.state.Counts[0]++
	o.state.Bytes += int64(r.Size)
	o.places += b.countPlaces(work, p)
	o.checksTransient = o.checksTransient || !s.msg.Persistent && s.fingerprint != noFingerprint
	for _, d := range p.destinations {
		if o.sends[d] == 0 && d.queue != nil {
			d.queue.pins.Add(1)
		}
		o.sends[d]++
	}
}

func (o *overflow) unpin() {
	for d := range o.sends {
		if d.queue != nil {
			d.queue.pins.Add(-1)
		}
	}
}

// countPlaces returns how many queues a plan's message would enter.
func (b *Broker) countPlaces(work *Deferred, p plan) (n int64) {
	for _, d := range p.destinations {
		if d.queue != nil {
			n++
			continue
		}
		m := readdressed(p.msg, d.name)
		for _, q := range b.candidates(work, d, m, false) {
			if q.accepts(d.policy(), m) {
				n++
			}
		}
	}
	return n
}

// reserveSpaceLocked reserves the store space for an open transaction's commit or prepare,
// or returns why it does not fit. It first overflows one that reaches very many queues.
func (tx *transaction) reserveSpaceLocked(work *Deferred) error {
	b := tx.b
	places, stored := tx.measureLocked(work)
	if places > maxTransactionPlaces && b.supportsOverflow() {
		tx.startOverflowLocked(work)
		places, stored = 0, 0
	}
	if places > maxTransactionPlaces && !b.budget.Memory.Fits(places*entryBytes) {
		return fmt.Errorf("%w: its messages would take %d places in queues, more than the memory limit of %s has room for; "+
			"commit more often or raise the limit",
			ErrNoSpace, places, humanize.IBytes(uint64(b.settings().Limits.Memory)))
	}
	for _, a := range tx.acks {
		places += int64(len(a.entries))
	}
	if places > maxCommitPlaces && b.storage.Store != nil {
		return fmt.Errorf("%w: it makes %d changes to queues, and one commit can make %d; commit more often",
			ErrLimit, places, maxCommitPlaces)
	}
	if stored > maxCommitBytes && b.storage.Store != nil {
		return fmt.Errorf("%w: until every node is upgraded, one commit can store %s; commit more often",
			ErrLimit, humanize.IBytes(maxCommitBytes))
	}
	if tx.overflow != nil {
		stored = (tx.overflow.places - tx.overflow.count()) * store.RefBytes
	}
	if stored <= 0 || b.storage.Store == nil {
		return nil
	}
	if err := b.budget.Store.Reserve(stored); err != nil {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	tx.reserved = stored
	return nil
}

// measureLocked returns the places that the sends in memory would take, and their bytes in the store.
func (tx *transaction) measureLocked(work *Deferred) (places, stored int64) {
	for _, s := range tx.sends {
		n := int64(1)
		isJob := asksForSchedule(s.msg)
		if !isJob {
			p, _ := tx.b.routeAccepted(work, s.msg, s.msg.MessageID.BrokerSequenceID) // a destination that has gone takes no place
			n = tx.b.countPlaces(work, p)
		}
		places += n
		if (s.msg.Persistent || isJob) && n > 0 {
			stored += int64(diskSize(s.msg)) + n*store.RefBytes
		}
	}
	return places, stored
}

// commit adds the change of phase to batch, and returns done delayed until the messages have moved.
func (o *overflow) commit(batch *store.Batch, done Reply) Reply {
	o.state.Phase, o.state.XID = store.PhaseCommitted, openwire.XATransactionID{}
	batch.PutQueue(o.state.Queue)
	return func(work *Deferred, err error) {
		if err != nil {
			o.markIdle()
			done(work, err)
			return
		}
		o.q.b.spawn(func(work *Deferred) {
			o.drain(work)
			done(work, nil) // it is committed, even if the broker stops first
		})
	}
}

// waitForOverflow keeps a producer that does not wait for the answer to a large commit, as
// a STOMP client need not, from overtaking its own messages. It gives up if they wait
// for space, which the connection's next acknowledgements may be the only ones to free.
func (c *Connection) waitForOverflow(producer openwire.ProducerID) {
	o := c.committed.Load()
	if o == nil || o.producer != producer {
		return
	}
	c.deferred.Flush()
	select {
	case <-o.idle:
	case <-c.b.done:
	}
	c.committed.CompareAndSwap(o, nil)
}

// drain sends a committed transaction's messages on, and deletes the queue.
func (o *overflow) drain(work *Deferred) {
	defer o.markIdle()
	q, b := o.q, o.q.b
	q.restore(o.state, b.sequence.Load())
	b.overflows.Store(q.id, q)
	for pause := firstMovePause; !b.stopping(); {
		moves := o.nextMoves()
		left, err := q.makeMoves(work, moves)
		switch {
		case err != nil:
			return
		case q.isEmpty():
			o.unpin()
			q.drop(work)
			b.overflows.Delete(q.id)
			return
		case len(left) == len(moves):
			o.markIdle()
			pause = b.pause(pause)
		default:
			pause = firstMovePause
		}
		requeueMoves(work, left)
	}
}

// nextMoves puts the next batch of messages in flight. Their moves stop at the
// first that has no space, which keeps the order.
func (o *overflow) nextMoves() (moves []move) {
	q, l := o.q, &o.q.lists[0]
	q.mu.Lock()
	defer q.mu.Unlock()
	for more := true; more && l.ready == 0 && l.onDiskTotal() > 0; {
		var err error
		more, err = q.refillLocked(l)
		if err != nil && !errors.Is(err, errNoMemory) {
			q.b.readFailed(q.name, err)
			q.b.write(&store.Batch{}, nil) // if the store has failed, this ends the broker
		}
	}
	inOrder := true
	isReady := func(work *Deferred, e *entry) bool {
		inOrder = inOrder && o.hasSpaceFor(work, e)
		return inOrder
	}
	for _, s := range l.slots[l.firstReady(0):] {
		if e := s.entry; e != nil && e.state == ready && len(moves) < scanCount {
			q.markInFlightLocked(e)
			moves = append(moves, move{e, isReady, o.send})
		}
	}
	return moves
}

func (o *overflow) hasSpaceFor(work *Deferred, e *entry) bool {
	b := o.q.b
	p, _ := b.routeAccepted(work, e.msg, e.msg.MessageID.BrokerSequenceID) // send reports what is wrong
	return b.hasDiskForPlan(p) && b.checkMemoryLimit(p) == nil
}

func (o *overflow) send(work *Deferred, ch *change, e *entry) {
	b, m := o.q.b, e.msg
	ch.remove(e)
	p, err := b.plan(work, m, nil)
	if err != nil {
		if !m.Destination.IsTemporary() {
			b.log.WithFields(logrus.Fields{"message": m.MessageID, "error": err}).Warn("a committed message has nowhere to go")
		}
		return
	}
	id := noFingerprint
	if (m.Persistent || o.checksTransient) && len(p.destinations) > 0 && p.destinations[0].policy().DetectDuplicates {
		id = fingerprint(m, m.Destination)
	}
	isNew := b.duplicates.admit(id, p.msg.Persistent, work.now())
	if !isNew {
		return
	}
	ch.add(work, p.movedFrom(e))
	if p.msg.Persistent && id != noFingerprint {
		ch.batch.Remember(id)
	}
}

// recoverOverflows takes up the large transactions that the last run left. It
// returns once the committed ones have arrived, or wait for space, so that no new send overtakes them.
func (b *Broker) recoverOverflows(records []store.QueueState) {
	for _, record := range records {
		if record.Kind != store.KindTransaction {
			continue
		}
		o := b.newOverflow(record)
		switch tx := b.branch(record.XID); {
		case record.Phase == store.PhasePrepared && tx != nil:
			tx.overflow = o
		case record.Phase == store.PhaseCommitted:
			b.spawn(o.drain)
			<-o.idle
		default:
			var batch store.Batch
			batch.DropQueue(record.ID)
			b.write(&batch, nil)
		}
	}
}
