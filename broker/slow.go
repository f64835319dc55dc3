package broker

import (
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/openwire"
)

// slowTimers run a queue's slow-consumer checks while it has consumers.
type slowTimers struct {
	rate, abort *time.Timer
	checked     time.Time // by rate
	arrivals    int64     // queue.enqueued at that check
}

// slowState is what the rules remember of one attachment.
type slowState struct {
	// byRate and flag are the open episodes, named by their rule. Classic's two
	// rules share one flag.
	byRate, flag SlowRule
	destination  openwire.Destination // that the episodes are reported for

	baseline reading       // where the rate's measurement began
	unpulled time.Duration // since then, with work waiting that it did not ask for
	lagging  bool          // work was waiting so at the last check

	progress int64 // at the last abort check
	checks   int   // abort checks in a row that found it slow
	flagged  int   // episodes so far
	aborted  bool
}

// watchLocked has the queue's slow-consumer rules apply to a. Bridges are slow
// for their peer's reasons, and an advisory subscriber would hear of itself.
func (q *queue) watchLocked(qc *queueConsumer) {
	p := q.policy
	if p.SlowRate == nil && p.AbortSlow == nil && !p.Advisories.SlowConsumer {
		return
	}
	if q.sub != nil && slices.ContainsFunc(q.sub.topics, func(topic openwire.Destination) bool {
		return isAdvisory(topic) || topic.Name == NotificationTopic
	}) {
		return
	}
	if qc.c.isBridge() && (p.AbortSlow == nil || !p.AbortSlow.IncludeBridges) {
		return
	}
	now := time.Now()
	qc.slow = &slowState{baseline: qc.c.read(now)}
	if p.SlowRate != nil && q.slowTimers.rate == nil {
		q.slowTimers.checked, q.slowTimers.arrivals = now, q.enqueued
		q.slowTimers.rate = q.b.after(p.SlowRate.CheckPeriod, q.checkRates)
	}
	if p.AbortSlow != nil && q.slowTimers.abort == nil {
		q.slowTimers.abort = q.b.after(p.AbortSlow.CheckPeriod, q.checkAborts)
	}
}

// NotificationTopic is where Artemis's clients expect to hear of slow consumers.
const NotificationTopic = "activemq.notifications"

func (c *Consumer) isBridge() bool {
	return c.info.NetworkSubscription || c.conn.IsBroker()
}

func (q *queue) unwatchLocked(work *Deferred, qc *queueConsumer) {
	if qc.slow != nil {
		qc.endEpisodeLocked(work, &qc.slow.byRate)
		qc.endEpisodeLocked(work, &qc.slow.flag)
	}
}

// rearmLocked reports whether a check should go ahead, and if so sets the next.
func (q *queue) rearmLocked(timer **time.Timer, period time.Duration) bool {
	if len(q.consumers) == 0 {
		*timer = nil
		return false
	}
	(*timer).Reset(period)
	return true
}

// slowEventLocked describes an episode. A subscription to many topics is
// reported for the one that it is behind on.
func (qc *queueConsumer) slowEventLocked(rule SlowRule) SlowConsumerEvent {
	s, q := qc.slow, qc.q
	if s.destination.IsZero() {
		s.destination = q.name
		if q.sub != nil && q.sub.lastTopic != nil && q.sub.lastTopic != q.b.nowhere {
			s.destination = q.sub.lastTopic.name
		}
	}
	return SlowConsumerEvent{Consumer: qc.c, Destination: s.destination, Rule: rule}
}

func (qc *queueConsumer) endEpisodeLocked(work *Deferred, episode *SlowRule) {
	if *episode == "" {
		return
	}
	event := qc.slowEventLocked(*episode)
	event.Ended, *episode = true, ""
	work.report(event)
	if s := qc.slow; s.byRate == "" && s.flag == "" {
		s.destination = openwire.Destination{} // the next may be about another topic
	}
}

func (qc *queueConsumer) logEntry() *logrus.Entry {
	c := qc.c
	return qc.q.b.log.WithFields(logrus.Fields{
		"destination": qc.slow.destination.String(), "consumer": c.info.ConsumerID.String(),
		"client": c.conn.info.ClientID, "address": c.conn.opts.RemoteAddress,
	})
}
