package broker

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A sender sets RetainProperty to have any topic retain its message, which retroactive subscribers get with RetainedProperty.
const (
	RetainProperty   = "ActiveMQ.Retain"
	RetainedProperty = "ActiveMQ.Retained"
)

// expiredRetainedPause spaces the searches for expired retained messages while there is no room for more.
const expiredRetainedPause = time.Second

// A retainRequest is what a send and the topics that it reaches tell each other, through its Deferred.
type retainRequest struct {
	admitted bool // AdmitRetained has let the message in, and it is stored even if it is not persistent
	written  bool // the store has been given a change, which the send must wait for
}

func asksToBeRetained(m *openwire.Message) bool {
	value, ok := m.Lookup(RetainProperty)
	return ok && strings.EqualFold(fmt.Sprint(value.Any()), "true")
}

func withoutRetainRequest(m *openwire.Message) *openwire.Message {
	if !asksToBeRetained(m) {
		return m
	}
	plain, err := withProperties(m, nil, RetainProperty)
	if err != nil {
		return m // its subscribers will find the properties as unreadable
	}
	return plain
}

// AdmitRetained returns why m cannot be retained and stored, if it cannot. One that clears is always admitted.
func (b *Broker) AdmitRetained(m *openwire.Message) error {
	if len(m.Content) == 0 {
		return nil
	}
	growth := memorySize(m)
	if d, ok := b.destinations.Load(m.Destination); ok {
		d.topic.mu.Lock()
		if kept := d.topic.requested; kept != nil {
			growth -= memorySize(kept.msg)
		}
		d.topic.mu.Unlock()
	}
	err := b.checkHiddenSpace(int64(diskSize(m)))
	if err == nil && growth > 0 {
		err = b.checkRetainedMemory(growth)
	}
	if err != nil {
		return fmt.Errorf("retain a message on %s: %w", m.Destination, err)
	}
	return nil
}

// checkRetainedMemory gives all such messages half of the memory, as no setting bounds how many topics keep one.
func (b *Broker) checkRetainedMemory(size int64) error {
	limit := b.settings().Limits.Memory / 2
	if !budget.Over(b.retainRequestBytes.Load()+size, limit) {
		return nil
	}
	if busy := b.expiringRetained.Swap(true); !busy {
		b.after(expiredRetainedPause, b.forgetExpiredRetained)
	}
	return fmt.Errorf("%w: retained messages would take over half of the memory, which is %s; clear some or raise limits.memory",
		ErrNoSpace, humanize.IBytes(uint64(limit)))
}

func (b *Broker) forgetExpiredRetained(work *Deferred) {
	defer b.expiringRetained.Store(false)
	for _, d := range b.destinations.Range {
		d.topic.mu.Lock()
		if kept := d.topic.requested; kept != nil && work.expired(kept.msg) {
			b.forgetRequestedLocked(d)
		}
		d.topic.mu.Unlock()
	}
}

// retainRequestedLocked replaces the message kept for RetainProperty, in one write. An empty body only clears it.
func (b *Broker) retainRequestedLocked(work *Deferred, d *destination, m *openwire.Message) {
	var batch store.Batch
	if old := b.releaseRequestedLocked(d); old.Queue != 0 {
		batch.Remove(old)
	}
	if len(m.Content) > 0 {
		if err := b.keepRequestedLocked(work, &batch, d, m); err != nil {
			b.retainRequestLog.Warn(b.log, "not retaining a message with ActiveMQ.Retain", logrus.Fields{"destination": d.name.String(), "error": err})
		}
	}
	if !batch.Empty() {
		b.writeNew(&batch)
		work.retain.written = true
	}
}

func (b *Broker) keepRequestedLocked(work *Deferred, batch *store.Batch, d *destination, m *openwire.Message) error {
	kept, err := withProperties(m, map[string]any{RetainedProperty: true}, RetainProperty)
	if err == nil && !work.retain.admitted {
		err = b.checkRetainedMemory(memorySize(kept))
	}
	if err != nil {
		return err
	}
	b.holdRequestedLocked(d, kept)
	mayStore := work.retain.admitted || m.Persistent && b.checkHiddenSpace(int64(diskSize(kept))) == nil
	if mayStore && b.stores(d, true) {
		d.topic.requestedRef = new(b.retainedQueue.add(b, hiddenRetained, batch, kept))
	}
	return nil
}

func (b *Broker) holdRequestedLocked(d *destination, kept *openwire.Message) {
	b.retainRequestBytes.Add(memorySize(kept))
	d.topic.requested = b.share(kept, 1)
}

// releaseRequestedLocked frees the memory of a topic's message, and returns where the store has it, if it does.
func (b *Broker) releaseRequestedLocked(d *destination) (stored store.Ref) {
	tp := &d.topic
	if tp.requested != nil {
		b.retainRequestBytes.Add(-memorySize(tp.requested.msg))
		tp.requested.release()
	}
	if tp.requestedRef != nil {
		stored = *tp.requestedRef
	}
	tp.requested, tp.requestedRef = nil, nil
	return stored
}

func (b *Broker) forgetRequestedLocked(d *destination) { b.removeHidden(b.releaseRequestedLocked(d)) }

// storesRetained reports whether a topic has a stored message, and so is not idle.
func (d *destination) storesRetained(now int64) bool {
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	tp := &d.topic
	return tp.requestedRef != nil && (tp.requested.msg.Expiration <= 0 || tp.requested.msg.Expiration >= now)
}

// restoreRetained gives a topic the message that the store has for it, even beyond a limit that has been lowered.
func (b *Broker) restoreRetained(work *Deferred, it store.Item) {
	if work.expired(it.Message) {
		b.removeHidden(it.Ref)
		return
	}
	d, _ := b.getOrCreate(work, it.Message.Destination, nil) // the broker itself is never refused
	d.topic.mu.Lock()
	defer d.topic.mu.Unlock()
	b.forgetRequestedLocked(d)
	b.holdRequestedLocked(d, it.Message)
	d.topic.requestedRef = &it.Ref
}

// ReplayRetained gives a consumer what the topics that a name stands for retain now. Unlike a retroactive
// consumer it may ask again, and gets nothing of other subscriptions. isNew says that its subscription
// has just begun, when an always retroactive topic has replayed already.
func (c *Consumer) ReplayRetained(topics openwire.Destination, isNew bool) error {
	b := c.conn.b
	defer b.waitForDisk(c.conn.deferred) // what is replayed may spill
	return c.conn.do(func(work *Deferred) error {
		q := c.subscriptionQueue
		if d, ok := b.destinations.Load(c.info.Destination); ok && q == nil {
			q = d.queue
		}
		if q == nil {
			return nil
		}
		for _, d := range b.retroactiveTopics(b.normalizeName(topics), true) {
			if isNew && d.policy().AlwaysRetroactive {
				continue
			}
			if err := b.replayIfRoom(work, d, q, &c.filter); err != nil {
				return err
			}
		}
		return nil
	})
}

// replayIfRoom bounds replays, for which no producer can be held back.
func (b *Broker) replayIfRoom(work *Deferred, d *destination, q *queue, f *filter) error {
	tp := &d.topic
	tp.mu.Lock()
	defer tp.mu.Unlock()
	if (tp.requested != nil || len(tp.retained) > 0) && b.budget.Memory.Exhausted() {
		return fmt.Errorf("%w: the memory has no room to deliver what %s retains; raise limits.memory", ErrNoSpace, d.name)
	}
	b.replayLocked(work, d, q, f)
	return nil
}
