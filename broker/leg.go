package broker

import (
	"strconv"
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
	inPeriod     int // messages taken in the present period of the policy's BridgeRate
}

func (q *queue) legLocked(c *Courier) *leg {
	r := q.redistributionLocked()
	if r.legs[c] == nil {
		r.legs[c] = &leg{q: q, courier: c}
	}
	return r.legs[c]
}

func (l *leg) tidyLocked() {
	if l.attachments == 0 && l.count == 0 && !l.resting && l.inPeriod == 0 {
		delete(l.q.redistribution.legs, l.courier)
	}
}

func (l *leg) hasRoomLocked(c *Consumer) bool {
	memory := &l.q.b.budget.Memory
	holdsItsShare := memory.Exhausted() && int64(l.bytes) >= memory.Share()
	usedItsRate := l.inPeriod > 0 && l.inPeriod >= l.q.policy.BridgeRate.Limit
	return !l.resting && !holdsItsShare && !usedItsRate && l.bytes < legBytes && l.count < int(c.credit.Load())
}

// addLocked takes an entry that is about to be held.
func (l *leg) addLocked(t *Turn, c *Consumer, e *entry) {
	c.countParcels(1, 0)
	l.countRateLocked()
	l.count++
	l.bytes += e.msg.Size()
	l.gathering = append(l.gathering, Parcel{entry: e, leg: l, consumer: c, arrives: c.filter.demand.arrives(e.msg)})
	if !l.sealing {
		l.sealing = true
		t.later(l.seal)
	}
}

// countRateLocked counts a message against the BridgeRate. A period starts with its first message.
func (l *leg) countRateLocked() {
	q := l.q
	if q.policy.BridgeRate.Limit <= 0 {
		return
	}
	l.inPeriod++
	if l.inPeriod > 1 {
		return
	}
	q.b.after(q.policy.BridgeRate.Period, func(t *Turn) {
		q.mu.Lock()
		defer q.mu.Unlock()
		l.inPeriod = 0
		l.tidyLocked()
		q.dispatchLocked(t)
	})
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
