package broker

import (
	"context"
	"errors"
	"time"

	"github.com/amqd/amqd/openwire"
)

// A Backlog is what one queue or subscription holds, and since when.
type Backlog struct {
	Destination            openwire.Destination // for a subscription, what it subscribed to
	ClientID, Subscription string               // if it is durable
	Size                   int64                // messages, those in flight included
	// Oldest is when the message that has been in it longest reached the broker. It is zero if
	// there is none, or if that message is on disk only and could not be read in time.
	Oldest time.Time
}

// Backlogs describes every queue and subscription, in no order. It reads one message of
// those whose oldest is on disk only, until ctx ends, and remembers it while it stays.
func (o Operator) Backlogs(ctx context.Context) ([]Backlog, error) {
	queues := o.backlogs()
	all := make([]Backlog, 0, len(queues))
	err := o.do(func(*Deferred) error {
		for _, q := range queues {
			if !q.internal {
				all = append(all, q.backlog(ctx))
			}
		}
		return nil
	})
	return all, err
}

func (q *queue) backlog(ctx context.Context) Backlog {
	b := Backlog{Destination: q.name}
	if q.sub != nil && q.sub.durable != nil {
		b.ClientID, b.Subscription = q.sub.durable.clientID, q.sub.durable.name
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	oldest, known := q.oldestLocked(ctx)
	if known && oldest > 0 {
		b.Oldest = time.UnixMilli(oldest)
	}
	b.Size = q.waiting + q.inFlight
	return b
}

// oldestLocked returns the earliest arrival at the head of any list, or zero if they are empty. It may let go of the lock.
func (q *queue) oldestLocked(ctx context.Context) (arrived int64, known bool) {
	for i := range q.lists {
		l := &q.lists[i]
		for l.needsHeadRead() {
			if ctx.Err() != nil {
				return 0, false
			}
			if err := q.readHeadLocked(ctx, l); err != nil {
				return 0, false // the pager reports a disk that fails
			}
		}
		arrived = earliest(arrived, l.firstArrival())
	}
	return arrived, true
}

// A diskHead is the first message of a list beyond loadedThrough. It is remembered, so that
// a backlog which does not move costs one read however often its age is asked for.
type diskHead struct {
	seq      uint64 // zero if it is not known
	arrived  int64
	inMemory bool // it was read for a selector, say, and is the head only while it has its slot
}

// forgetFrom drops the head if a message at or before it goes to the disk or leaves it.
func (h *diskHead) forgetFrom(seq uint64) {
	if seq <= h.seq {
		*h = diskHead{}
	}
}

func (l *priorityList) firstEntry() *entry {
	for _, s := range l.slots {
		if s.entry != nil {
			return s.entry
		}
	}
	return nil
}

// startsInMemory reports whether no message that is on disk only can come before first, which may be nil.
func (l *priorityList) startsInMemory(first *entry) bool {
	return l.onDiskTotal() == 0 || first != nil && first.seq <= l.loadedThrough
}

func (l *priorityList) needsHeadRead() bool {
	known := l.head.seq != 0 && (!l.head.inMemory || l.find(l.head.seq) != nil)
	return !known && !l.startsInMemory(l.firstEntry())
}

// firstArrival returns when the list's first message reached the broker, unless needsHeadRead.
func (l *priorityList) firstArrival() (arrived int64) {
	first := l.firstEntry()
	if first != nil {
		arrived = first.msg.BrokerInTime
	}
	if l.startsInMemory(first) {
		return arrived
	}
	return earliest(arrived, l.head.arrived)
}

var errNoHead = errors.New("the list's first message is not on disk")

// readHeadLocked sets l.head, unless the list changes meanwhile. It lets go of the lock while it reads.
func (q *queue) readHeadLocked(ctx context.Context, l *priorityList) error {
	s := q.beginScanLocked(l)
	defer s.endLocked()
	s.onlyOnDisk, s.single = true, true
	unloads := q.pager.unloads
	for after := l.loadedThrough; after < l.newest && ctx.Err() == nil; {
		upTo := l.newest
		q.mu.Unlock()
		items, through, err := s.Read(after, upTo, nil)
		q.mu.Lock()
		if err != nil || q.dropped || q.pager.unloads != unloads {
			return err
		}
		for _, it := range items {
			if e := s.currentLocked(it); e != nil {
				l.head = diskHead{seq: e.seq, arrived: e.msg.BrokerInTime, inMemory: e.state != onDisk}
				return nil
			}
		}
		after = through
	}
	if l.needsHeadRead() {
		return errNoHead
	}
	return nil
}
