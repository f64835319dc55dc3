package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
)

// RemoveDestination deletes the destination of exactly that name, with its messages. A
// pattern or a list stands for no others. One that is in use is refused, unless info.Timeout is set.
func (c *Connection) RemoveDestination(info *openwire.DestinationInfo) error {
	info = new(*info)
	info.Destination = c.b.normalizeName(info.Destination)
	return c.do(func(work *Deferred) error {
		// Check rights first, or a refusal would reveal which destinations exist.
		if _, err := c.allowMembers("delete", policy.Admin, info.Destination); err != nil {
			return err
		}
		upTo := c.b.next()
		toPurge, err := c.deleteNamed(work, info)
		if err != nil {
			return err
		}
		return c.b.purgeTopic(work, info.Destination, toPurge, upTo)
	})
}

func (c *Connection) deleteNamed(work *Deferred, info *openwire.DestinationInfo) (toPurge []*queue, err error) {
	b := c.b
	b.mu.Lock()
	defer b.mu.Unlock()
	d, ok := b.destinations.Load(info.Destination)
	if !ok {
		return nil, nil
	}
	inUse := info.Timeout == 0 && (b.hasConsumersLocked(d) || b.hasHadDurablesLocked(d))
	if err := c.mayDelete(d, inUse); err != nil {
		return nil, err
	}
	b.auditDeletion(c, d)
	toPurge = b.unsubscribeOfflineLocked(work, d, c)
	b.deleteLocked(work, d, info, c)
	return toPurge, nil
}

func (c *Connection) mayDelete(d *destination, inUse bool) error {
	switch {
	case d.name.IsTemporary() && d.owner != c:
		err := fmt.Errorf("%w: %s belongs to another connection", ErrInvalidDestination, d.name)
		if c.opts.Bridge { // not audited, as every bridge that knows of it tries
			return err
		}
		return c.deny("delete", d.name, err)
	case d.name.IsTemporary():
		// Its owner has checked its own consumers; what remains is a bridge's demand.
		return nil
	case d.queue != nil && d.queue.pins.Load() > 0:
		return fmt.Errorf("cannot delete %s: a transaction holds messages for it", d.name)
	case inUse:
		return fmt.Errorf("cannot delete %s: it still has an active subscription", d.name)
	}
	return nil
}

// hasConsumersLocked leaves out durable subscribers that are offline.
func (b *Broker) hasConsumersLocked(d *destination) bool {
	if d.queue != nil {
		return b.consumerCount(d) > 0 || len(b.patterns.consumersOf(d.name.Name)) > 0
	}
	return slices.ContainsFunc(b.subscriptions.all(d.name), func(q *queue) bool { return !q.isOfflineLocked() })
}

// hasHadDurablesLocked reports whether a durable subscriber of d has been online
// since the start, which is what Classic asks before it lets a client delete a topic.
func (b *Broker) hasHadDurablesLocked(d *destination) bool {
	return d.queue == nil && slices.ContainsFunc(b.subscriptions.all(d.name), func(q *queue) bool {
		return q.sub.durable != nil && q.sub.durable.opened
	})
}

// isOfflineLocked reports whether a subscription is durable and offline. The caller holds Broker.mu.
func (q *queue) isOfflineLocked() bool { return q.sub.durable != nil && !q.sub.durable.active }

// unsubscribeOfflineLocked deletes the offline subscriptions to d alone, and
// returns those that other topics feed as well.
func (b *Broker) unsubscribeOfflineLocked(work *Deferred, d *destination, by *Connection) (toPurge []*queue) {
	if d.queue != nil {
		return nil
	}
	for _, q := range b.subscriptions.all(d.name) {
		switch {
		case !q.isOfflineLocked():
		case q.name == d.name && !d.name.IsWildcard():
			b.auditUnsubscribe(by, q)
			b.unsubscribeLocked(work, q)
		default:
			toPurge = append(toPurge, q)
		}
	}
	return toPurge
}

// purgeTopic removes from subscriptions the messages that came by a topic up to a sequence.
func (b *Broker) purgeTopic(work *Deferred, topic openwire.Destination, subscriptions []*queue, upTo uint64) error {
	if len(subscriptions) == 0 {
		return nil
	}
	if err := work.wait(func(done Reply) { b.sync(work, done) }); err != nil { // for sends on their way to the disk
		return err
	}
	for _, q := range subscriptions {
		ch := &change{b: b}
		collect := func(e *entry) {
			if e.state != inFlight && e.seq <= upTo && e.msg.Destination == topic {
				q.markInFlightLocked(e)
				ch.remove(e)
				ch.ended(e, history.Step{Kind: history.Deleted})
			}
		}
		err := q.walk(nil, collect, func() error {
			batch := ch
			ch = &change{b: b}
			return work.wait(func(done Reply) { batch.commit(work, done) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// idleness tells how long a destination has been unused.
type idleness struct {
	since    int64 // epoch milliseconds; zero while in use
	enqueued int64
}

// housekeepingPeriod returns how often to look for what has grown too old, or zero if no setting asks for that.
func (s *settings) housekeepingPeriod() time.Duration {
	shortest := s.AbandonedSubscriptionTimeout
	for _, r := range s.Rules {
		for _, d := range []time.Duration{r.Policy.RemoveWhenIdle, r.Policy.Retain.Age} {
			if d > 0 && (shortest == 0 || d < shortest) {
				shortest = d
			}
		}
	}
	if shortest == 0 {
		return 0
	}
	return min(max(shortest/4, 100*time.Millisecond), 30*time.Second)
}

// startHousekeeping periodically removes abandoned subscriptions, idle destinations and
// old retained messages. It ends the loop that an earlier call began.
func (b *Broker) startHousekeeping() {
	if b.stopHousekeeping != nil {
		b.stopHousekeeping()
		b.stopHousekeeping = nil
	}
	period := b.settings().housekeepingPeriod()
	if period == 0 {
		return
	}
	ctx, cancel := context.WithCancel(b.ctx)
	b.stopHousekeeping = cancel
	b.spawn(func(work *Deferred) {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				b.removeAbandoned(work)
				for _, d := range b.destinations.Range {
					b.housekeep(work, d)
				}
				work.Flush()
			}
		}
	})
}

func (b *Broker) removeAbandoned(work *Deferred) {
	timeout := b.settings().AbandonedSubscriptionTimeout
	if timeout == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, q := range b.durables {
		if d := q.sub.durable; !d.active && work.now()-max(d.offlineSince, d.recoveredAt) >= timeout.Milliseconds() {
			b.log.WithFields(logrus.Fields{"client": key.clientID, "subscription": key.name}).
				Info("removing an abandoned durable subscription")
			b.auditUnsubscribe(nil, q)
			b.unsubscribeLocked(work, q)
		}
	}
}

// housekeep drops a topic's old retained messages, and removes a destination that has been idle for long enough.
func (b *Broker) housekeep(work *Deferred, d *destination) {
	if d.queue == nil && d.retains() {
		b.trimRetained(d, work.now())
	}
	timeout := d.policy().RemoveWhenIdle
	if timeout == 0 || d.permanent.Load() || d.name.IsTemporary() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	enqueued := d.counters.enqueued.Load()
	inUse := enqueued != d.idle.enqueued || b.hasClientsOrMessages(d) || d.storesRetained(work.now())
	current, _ := b.destinations.Load(d.name)
	switch {
	case inUse || current != d:
		d.idle = idleness{enqueued: enqueued}
	case d.idle.since == 0:
		d.idle.since = work.now()
	case work.now()-d.idle.since >= timeout.Milliseconds():
		if d.queue != nil {
			dropped := d.queue.dropIfUnused(work)
			if !dropped {
				return
			}
		}
		b.auditDeletion(nil, d)
		b.deleteLocked(work, d, nil, nil)
	}
}

func (b *Broker) hasClientsOrMessages(d *destination) bool {
	if d.producers.Load() > 0 || b.consumerCount(d) > 0 {
		return true
	}
	return d.queue != nil && !d.queue.isEmpty()
}

func (q *queue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.isEmptyLocked()
}

func (q *queue) isEmptyLocked() bool {
	return q.waiting+q.inFlight+q.damaged.count() == 0 && len(q.arriving) == 0 && q.pins.Load() == 0
}

// dropIfUnused decides and drops in one step, so that no send or consumer slips between.
func (q *queue) dropIfUnused(work *Deferred) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isEmptyLocked() && len(q.consumers) == 0 && !q.pausedByOperator {
		q.dropLocked(work)
	}
	return q.dropped
}
