package broker

import (
	"container/list"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// legBytes bounds what one queue has on its way to one peer, so that a queue
	// that is full over there cannot fill the link.
	legBytes = 2 << 20
	// A queue rests from a peer that refuses its messages, longer each time.
	firstRest = time.Second
	lastRest  = 30 * time.Second
)

// A leg is one queue's traffic with one courier. The queue's mu guards it.
type leg struct {
	q       *queue
	courier *Courier

	attachments  int
	count, bytes int // on their way
	gathering    []Parcel
	sealing      bool // a lot is on its way to the store, and the next gathers meanwhile
	resting      bool
	lastRest     time.Duration
}

func (q *queue) legLocked(c *Courier) *leg {
	r := q.redistributionLocked()
	if r.legs[c] == nil {
		r.legs[c] = &leg{q: q, courier: c}
	}
	return r.legs[c]
}

func (l *leg) tidyLocked() {
	if l.attachments == 0 && l.count == 0 && !l.resting {
		delete(l.q.redistribution.legs, l.courier)
	}
}

func (l *leg) hasRoomLocked(c *Consumer) bool {
	return !l.resting && l.bytes < legBytes && l.count < int(c.credit.Load())
}

// addLocked takes an entry that is about to be held.
func (l *leg) addLocked(t *Turn, c *Consumer, e *entry) {
	c.countParcels(1, 0)
	l.count++
	l.bytes += e.msg.Size()
	l.gathering = append(l.gathering, Parcel{entry: e, leg: l, consumer: c, arrives: c.filter.demand.arrives(e.msg)})
	if !l.sealing {
		l.sealing = true
		t.later(l.seal)
	}
}

func (c *Consumer) countParcels(dispatched, settled int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outstanding.added += dispatched
	c.outstanding.removed += settled
}

// seal makes a lot of what has gathered, and hands it to the courier once the store knows of it.
func (l *leg) seal(t *Turn) {
	l.q.mu.Lock()
	parcels := l.gathering
	l.gathering, l.sealing = nil, len(parcels) > 0
	l.q.mu.Unlock()
	if len(parcels) == 0 {
		return
	}
	b := l.q.b
	sealed := newLot(l, parcels, openwire.XATransactionID{
		FormatID: lotFormat, GlobalID: lotPrefix + l.courier.name, BranchQualifier: strconv.FormatUint(b.next(), 10),
	})
	record := sealed.record()
	if sealed.stored = len(record.Acks) > 0; !sealed.stored {
		sealed.ship(t, nil)
		return
	}
	var batch store.Batch
	batch.PutBranch(record)
	b.write(&batch, sealed.ship)
}

// release makes room for more, now that parcels are gone or, if back is set, are to be ready again.
func (l *leg) release(t *Turn, parcels []*Parcel, back bool) {
	q := l.q
	q.mu.Lock()
	defer q.mu.Unlock()
	var entries []returned
	for _, p := range parcels {
		l.count--
		l.bytes -= p.entry.msg.Size()
		if p.consumer != nil {
			p.consumer.countParcels(0, 1)
		}
		if back {
			entries = append(entries, returned{entry: p.entry})
		} else {
			l.lastRest = 0
		}
	}
	l.tidyLocked()
	q.requeueLocked(entries)
	q.dispatchLocked(t)
}

// rest stops dispatch for a while, and returns for how long.
func (l *leg) rest() time.Duration {
	q := l.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if !l.resting {
		l.resting, l.lastRest = true, min(max(2*l.lastRest, firstRest), lastRest)
		q.b.after(l.lastRest, func(t *Turn) {
			q.mu.Lock()
			defer q.mu.Unlock()
			l.resting = false
			l.tidyLocked()
			q.dispatchLocked(t)
		})
	}
	return max(l.lastRest, firstRest)
}

// A lot is stored as a prepared transaction that acknowledges its messages,
// which is what keeps them from other consumers after a restart. Its id has the
// format that XA reserves for no transaction at all, and names the courier.
const (
	lotFormat = -1
	lotPrefix = "amqd bridge "
)

// A lot is the parcels of one leg that share a record in the store. Their courier's mu guards it.
type lot struct {
	leg      *leg
	id       openwire.XATransactionID
	stored   bool
	place    *list.Element
	parcels  []Parcel
	open     int
	retrying bool
}

func newLot(of *leg, parcels []Parcel, id openwire.XATransactionID) *lot {
	l := &lot{leg: of, id: id, parcels: parcels, open: len(parcels)}
	for i := range parcels {
		parcels[i].lot = l
	}
	return l
}

func (l *lot) record() store.Branch {
	record := store.Branch{XID: l.id}
	for i := range l.parcels {
		if p := &l.parcels[i]; p.isOpen() && p.entry.home == inStore {
			record.Acks = append(record.Acks, p.entry.ref())
		}
	}
	return record
}

func (l *lot) ship(t *Turn, err error) {
	if err != nil {
		return // the broker has failed, and its successor reads the store
	}
	t.later(l.leg.seal)
	c := l.leg.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.place = c.lots.PushBack(l); c.link != nil {
		c.offerLocked(l.parcels)
		return
	}
	for i := range l.parcels {
		l.parcels[i].closeLocked(parcelReturning)
	}
	l.trimLocked(t)
}

// trimLocked has the record list only the open parcels, and then returns the
// refused ones to their queue. In that order, no message is in two records.
func (l *lot) trimLocked(t *Turn) {
	var back []*Parcel
	for i := range l.parcels {
		if p := &l.parcels[i]; p.state == parcelReturning {
			p.state, back = parcelDone, append(back, p)
		}
	}
	batch := store.Batch{Lazy: true}
	if l.open == 0 {
		l.leg.courier.lots.Remove(l.place)
	}
	switch {
	case l.stored && l.open == 0:
		batch.DeleteBranch(l.id)
	case l.stored && len(back) > 0:
		batch.PutBranch(l.record())
	}
	if !batch.Empty() {
		l.leg.q.b.write(&batch, nil)
	}
	if len(back) > 0 {
		t.later(func(t *Turn) { l.leg.release(t, back, true) })
	}
}

func isLot(id openwire.XATransactionID) bool {
	return id.FormatID == lotFormat && strings.HasPrefix(id.GlobalID, lotPrefix)
}

// recoverLot holds again, as in doubt, those of a lot's messages that are still here.
func (b *Broker) recoverLot(record store.Branch, queues map[store.QueueID]*queue) error {
	c := b.courier(strings.TrimPrefix(record.XID.GlobalID, lotPrefix))
	var parcels []Parcel
	if len(record.Acks) > 0 && queues[record.Acks[0].Queue] != nil {
		var err error
		if parcels, err = queues[record.Acks[0].Queue].recoverParcels(c, record.Acks); err != nil {
			return fmt.Errorf("messages on their way over bridge %s: %w", c.name, err)
		}
	}
	if len(parcels) == 0 {
		batch := store.Batch{Lazy: true}
		batch.DeleteBranch(record.XID)
		b.write(&batch, nil)
		return nil
	}
	l := newLot(parcels[0].leg, parcels, record.XID)
	l.stored = true
	c.mu.Lock()
	defer c.mu.Unlock()
	// The store lists its records in no useful order.
	l.place = c.lots.PushBack(l)
	for before := l.place.Prev(); before != nil && before.Value.(*lot).parcels[0].entry.seq > parcels[0].entry.seq; before = l.place.Prev() {
		c.lots.MoveBefore(l.place, before)
	}
	c.awaitPeerLocked()
	return nil
}

func (q *queue) recoverParcels(c *Courier, refs []store.Ref) (parcels []Parcel, err error) {
	for _, r := range refs {
		only := store.Range{Queue: r.Queue, Priorities: 1 << r.Priority, After: r.Sequence - 1, UpTo: r.Sequence}
		err = q.b.storage.Store.Scan(only, func(it store.Item) bool {
			e := q.load(it, inStore)
			e.msg.RedeliveryCounter = r.Redeliveries // no consumer has had it since
			q.mu.Lock()
			defer q.mu.Unlock()
			q.holdLocked(e)
			l := q.legLocked(c)
			l.count++
			l.bytes += e.msg.Size()
			parcels = append(parcels, Parcel{entry: e, leg: l, arrives: true, doubted: time.Now()})
			return false
		})
		if err := q.pastDamage(err); err != nil {
			return nil, err
		}
	}
	return parcels, nil
}
