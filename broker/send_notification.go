package broker

import (
	"errors"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
)

// NotificationTopic is where Artemis's clients expect to hear of slow consumers.
const NotificationTopic = "activemq.notifications"

// MaxNotifications is how many notifications wait for one durable subscriber.
const MaxNotifications = 10_000

// Notify publishes a message of the broker's own on the NotificationTopic. Unlike a SystemMessage it is
// persistent, and waits for a durable subscriber. It skips flow control, as it is likeliest when the broker is full.
func (b *Broker) Notify(work *Deferred, m *openwire.Message) {
	m.Persistent = true
	b.stamp(work, m)
	diskFull := b.storage.Store != nil && b.storage.Store.Full() != nil
	topic := b.topicOfStored(m.Destination)
	var kept []*entry
	for _, q := range b.subscriptions.candidates(m) {
		switch {
		case q.sub.durable != nil && !diskFull && q.hasRoomForNotification():
			if q.sub.filter.Load().wants(b, m) {
				kept = append(kept, newEntry(q, topic, m))
			}
		case q.sub.durable == nil || q.consumerCount.Load() > 0:
			q.notify(work, SystemMessage{Message: m})
		}
	}
	setTiers(kept, m)
	ch := change{b: b}
	if refs := ch.enqueue(work, nil, kept, m, m.Destination); len(refs) > 0 {
		ch.batch.Add(m, refs...)
	}
	ch.commit(work, func(*Deferred, error) {
		for _, e := range kept {
			e.q.trimNotificationsSoon()
		}
	})
}

// hasRoomForNotification reports whether a durable subscription may keep another. One to the NotificationTopic
// alone lets go of its oldest afterwards. Any other would have to search its whole backlog for them.
func (q *queue) hasRoomForNotification() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := q.waiting + q.inFlight + int64(len(q.arriving))
	if q.name == openwire.Topic(NotificationTopic) {
		return size < 2*MaxNotifications
	}
	return size < MaxNotifications
}

func (q *queue) trimNotificationsSoon() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.name == openwire.Topic(NotificationTopic) && q.waiting > MaxNotifications && !q.sub.durable.trimming {
		q.sub.durable.trimming = true
		q.b.spawn(q.trimNotifications)
	}
}

// trimNotifications deletes the oldest notifications beyond the bound. It leaves what clients have sent to the topic.
func (q *queue) trimNotifications(work *Deferred) {
	ch, excess, deleted := &change{b: q.b}, true, false
	collect := func(e *entry) {
		if q.waiting > MaxNotifications && e.state != inFlight && isNotification(e.msg) {
			q.markInFlightLocked(e)
			ch.remove(e)
			ch.ended(e, history.Step{Kind: history.Discarded, Detail: tooFarBehind})
			e.dest.counters.discarded.Add(1)
			deleted = true
		}
		excess = q.waiting > MaxNotifications
	}
	err := q.walk(nil, collect, func() error {
		batch := ch
		ch = &change{b: q.b}
		err := work.wait(func(done Reply) { batch.commit(work, done) })
		if err == nil && (!excess || q.b.stopping()) {
			return browser.ErrStop
		}
		return err
	})
	q.mu.Lock()
	q.sub.durable.trimming = false
	q.mu.Unlock()
	switch {
	case err != nil && !errors.Is(err, ErrClosed):
		q.b.log.WithError(err).Warn("could not delete the oldest notifications of a durable subscription")
	case deleted:
		q.b.notificationLog.Warn(q.b.log, "a durable subscriber has left too many notifications unread; the oldest are deleted",
			logrus.Fields{"subscription": q.sub.durable.auditName(), "kept": MaxNotifications})
		q.trimNotificationsSoon() // more may have come meanwhile
	}
}

func isNotification(m *openwire.Message) bool {
	_, ok := m.Lookup("_AMQ_NotifType")
	return ok
}
