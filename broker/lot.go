package broker

import (
	"container/list"
	"fmt"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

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
		e, err := q.holdStored(r, true)
		if err != nil {
			return nil, err
		}
		if e == nil {
			continue
		}
		e.msg.RedeliveryCounter = r.Redeliveries // as the peer may have it
		q.mu.Lock()
		l := q.legLocked(c)
		l.count++
		l.bytes += e.msg.Size()
		q.mu.Unlock()
		parcels = append(parcels, Parcel{entry: e, leg: l, arrives: true, doubted: time.Now()})
	}
	return parcels, nil
}
