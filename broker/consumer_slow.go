package broker

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/slow"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// slowTimers run a queue's slow-consumer checks while it has consumers.
type slowTimers struct {
	rate, abort *time.Timer
	checked     time.Time // the time of the last rate check
	arrivals    int64     // queue.enqueued at that check
}

// slowState is what the rules remember of one queueConsumer.
type slowState struct {
	// An episode is a period in which the consumer counts as slow. These name the rule that began
	// each open one, or are empty: byRate for SlowByRate, and flag for either of Classic's two rules.
	byRate, flag SlowRule
	destination  openwire.Destination // that the episodes are reported for

	rate    slow.RateCheck
	abort   slow.AbortCheck
	aborted bool
}

// watchSlowLocked has the queue's slow-consumer rules apply to qc. It leaves out bridges (by default), which are
// slow for their peer's reasons, and advisory subscribers, which would be sent advisories about themselves.
func (q *queue) watchSlowLocked(qc *queueConsumer) {
	p := q.policy()
	if p.SlowRate == nil && p.AbortSlow == nil && !p.Advisories.SlowConsumer {
		return
	}
	if q.sub != nil && slices.ContainsFunc(q.sub.topics, reportsSlowConsumers) {
		return
	}
	if qc.c.isBridge() && (p.AbortSlow == nil || !p.AbortSlow.IncludeBridges) {
		return
	}
	now := time.Now()
	qc.slow = &slowState{rate: slow.NewRateCheck(qc.c.samplePace(now))}
	if p.SlowRate != nil && q.slowTimers.rate == nil {
		q.slowTimers.checked, q.slowTimers.arrivals = now, q.enqueued
		q.repeatLocked(&q.slowTimers.rate, p.SlowRate.CheckPeriod, q.checkRatesLocked)
	}
	if p.AbortSlow != nil && q.slowTimers.abort == nil {
		q.repeatLocked(&q.slowTimers.abort, p.AbortSlow.CheckPeriod, q.checkAbortsLocked)
	}
}

func reportsSlowConsumers(topic openwire.Destination) bool {
	return openwire.IsAdvisory(topic) || topic.Name == NotificationTopic
}

// NotificationTopic is where Artemis's clients expect to hear of slow consumers.
const NotificationTopic = "activemq.notifications"

func (c *Consumer) isBridge() bool {
	return c.info.NetworkSubscription || c.conn.IsBroker()
}

func (q *queue) unwatchSlowLocked(work *Deferred, qc *queueConsumer) {
	if qc.slow != nil {
		qc.endEpisodeLocked(work, &qc.slow.byRate)
		qc.endEpisodeLocked(work, &qc.slow.flag)
	}
}

// repeatLocked puts in slot a timer that runs check, under the queue's lock, once in each
// period. It ends when no consumer is left, or when slot has been given to another.
func (q *queue) repeatLocked(slot **time.Timer, period time.Duration, check func(*Deferred)) {
	var timer *time.Timer
	timer = q.b.after(period, func(work *Deferred) {
		q.mu.Lock()
		defer q.mu.Unlock()
		switch {
		case *slot != timer:
		case len(q.consumers) == 0:
			*slot = nil
		default:
			timer.Reset(period)
			check(work)
		}
	})
	*slot = timer
}

func sameSlowRules(a, b *policy.Policy) bool {
	return reflect.DeepEqual(a.SlowRate, b.SlowRate) && reflect.DeepEqual(a.AbortSlow, b.AbortSlow) &&
		a.Advisories.SlowConsumer == b.Advisories.SlowConsumer
}

// restartSlowChecksLocked ends the episodes of the old rules, and measures each consumer anew by the present ones.
func (q *queue) restartSlowChecksLocked(work *Deferred) {
	stopTimer(q.slowTimers.rate)
	stopTimer(q.slowTimers.abort)
	q.slowTimers = slowTimers{}
	for _, qc := range q.consumers {
		q.unwatchSlowLocked(work, qc)
		qc.slow = nil
		if qc.window == nil && !qc.c.isHalted() {
			q.watchSlowLocked(qc)
		}
		if qc.slow != nil && q.waiting > 0 {
			qc.windowFullLocked(work)
		}
	}
}

// slowEventLocked describes an episode. A subscription to many topics is
// reported for the one that it is behind on.
func (qc *queueConsumer) slowEventLocked(rule SlowRule) SlowConsumerEvent {
	s, q := qc.slow, qc.q
	if s.destination.IsZero() {
		s.destination = q.name
		if q.sub != nil && q.sub.lastTopic != nil && q.sub.lastTopic != q.b.noDestination {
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
	event.Ended = true
	*episode = ""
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

// abortGrace is how long an aborted consumer's client has to close it and say
// which messages the application saw.
const abortGrace = time.Second

// windowFullLocked applies Classic's rule when messages wait and qc has no room.
func (qc *queueConsumer) windowFullLocked(work *Deferred) {
	q, prefetch := qc.q, int64(qc.c.info.PrefetchSize)
	if qc.slow.flag != "" || prefetch == 0 || qc.c.credit.Load() > 0 || qc.c.isHalted() {
		return
	}
	abort := q.policy().AbortSlow
	switch {
	case abort == nil && !q.policy().Advisories.SlowConsumer:
	case q.sub == nil && abort != nil && abort.MaxTimeSinceAck > 0:
		// A full window is a queue consumer's usual state; silence tells more.
	case q.sub != nil && q.sub.durable == nil && (prefetch == 1 || q.waiting <= prefetch+1):
	default:
		qc.markSlowLocked(work, SlowByPrefetch)
	}
}

// caughtUpLocked ends the episode of a consumer that has nothing waiting. If it has
// no room yet, serveWhenRoom brings it back here at its next ack.
func (qc *queueConsumer) caughtUpLocked(work *Deferred) {
	if qc.slow.flag != SlowByPrefetch {
		return
	}
	if waits := qc.c.serveWhenRoom(qc); !waits {
		qc.endEpisodeLocked(work, &qc.slow.flag)
	}
}

func (qc *queueConsumer) markSlowLocked(work *Deferred, rule SlowRule) {
	if qc.slow.flag != "" {
		return
	}
	qc.slow.flag = rule
	qc.slow.abort.NoteEpisode()
	event := qc.slowEventLocked(rule) // also fixes the episode's destination
	if qc.q.policy().Advisories.SlowConsumer {
		work.report(event)
	}
}

// checkAbortsLocked closes the consumers that have been slow for too long, and without any progress.
func (q *queue) checkAbortsLocked(work *Deferred) {
	now := time.Now()
	for _, qc := range q.consumers {
		if qc.slow != nil && !qc.slow.aborted {
			qc.checkAbortLocked(work, qc.c.samplePace(now))
		}
	}
}

func (qc *queueConsumer) checkAbortLocked(work *Deferred, sample slow.Sample) {
	s, rule := qc.slow, qc.q.policy().AbortSlow
	switch verdict := slow.Silence(rule, sample); {
	case verdict == slow.Slow:
		qc.markSlowLocked(work, SlowBySilence)
	case verdict == slow.NotSlow && s.flag == SlowBySilence:
		qc.endEpisodeLocked(work, &s.flag)
	}
	// As in Classic, a full window closes no queue's consumer.
	windowFull := s.flag != "" && qc.q.sub != nil && qc.c.credit.Load() <= 0
	s.aborted = s.abort.Check(rule, sample, windowFull)
	if !s.aborted {
		return
	}
	entry := qc.logEntry().WithField("reason", s.flag)
	work.later(func(work *Deferred) {
		entry.Warn("aborting a slow consumer")
		qc.c.abort(work, rule.Connection)
	})
}

// abort closes c, or its whole connection, on the broker's decision.
func (c *Consumer) abort(work *Deferred, wholeConnection bool) {
	conn, id := c.conn, c.info.ConsumerID
	if wholeConnection {
		conn.outbox.Abort(fmt.Errorf(
			"slow consumer: %s has stopped taking messages from %s; the broker closed its connection", id, c.info.Destination))
		return
	}
	c.halt()
	conn.outbox.push(work, Outgoing{Kind: ConsumerClosed, Consumer: c})
	conn.b.after(abortGrace, func(work *Deferred) {
		_ = conn.doIn(work, func(work *Deferred) error { // a closed connection has removed it
			if conn.consumer(id) == c {
				conn.removeConsumer(work, c, UnknownDelivered, false)
			}
			return nil
		})
	})
}

// checkRatesLocked reports the consumers whose rate is below the threshold.
func (q *queue) checkRatesLocked(work *Deferred) {
	now, timers := time.Now(), &q.slowTimers
	period := slow.Period{
		Length: now.Sub(timers.checked), Arrivals: q.enqueued - timers.arrivals,
		Backlog: q.waiting + q.inFlight, Consumers: len(q.consumers),
	}
	timers.checked, timers.arrivals = now, q.enqueued
	for _, qc := range q.consumers {
		if qc.slow != nil && !qc.c.isBridge() {
			qc.checkRateLocked(work, period, qc.c.samplePace(now))
		}
	}
}

func (qc *queueConsumer) checkRateLocked(work *Deferred, period slow.Period, sample slow.Sample) {
	// A consumer that pulls holds nothing while it works; its work waits in the queue.
	lagging := false
	if qc.c.hasNoPrefetch() {
		lagging = qc.lookForWorkLocked(work)
	}
	verdict, rate := qc.slow.rate.Check(qc.q.policy().SlowRate, period, sample, lagging)
	switch verdict {
	case slow.Slow:
		qc.reportRateLocked(work, rate)
	case slow.NotSlow:
		qc.endEpisodeLocked(work, &qc.slow.byRate)
	case slow.Undecided:
	}
}

func (c *Consumer) hasNoPrefetch() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.prefetch == 0
}

// lookForWorkLocked reports whether a message waits that qc has not pulled. Like
// dispatch, it may move qc's cursors, expire messages and start the pager.
func (qc *queueConsumer) lookForWorkLocked(work *Deferred) bool {
	q := qc.q
	if q.waiting == 0 || q.suspendedLocked() || q.exclusive.excludes(qc) || qc.c.credit.Load() > 0 {
		return false
	}
	e, _ := q.nextLocked(work, qc)
	return e != nil || qc.blocked && !qc.filter.selective()
}

func (qc *queueConsumer) reportRateLocked(work *Deferred, rate float64) {
	rule := qc.q.policy().SlowRate
	if qc.slow.byRate != "" && !rule.Repeat {
		return
	}
	qc.slow.byRate = SlowByRate
	event := qc.slowEventLocked(SlowByRate)
	event.Rate, event.Threshold = rate, rule.Threshold
	event.Killed = rule.Kill
	event.Consumers = len(qc.q.consumers)
	entry := qc.logEntry().WithFields(logrus.Fields{"rate": perSecond(rate), "threshold": perSecond(rule.Threshold)})
	work.later(func(work *Deferred) {
		qc.q.b.emit(work, event)
		if !rule.Kill {
			entry.Warn("slow consumer")
			return
		}
		entry.Warn("slow consumer: closing its connection")
		qc.c.conn.outbox.Abort(fmt.Errorf(
			"slow consumer: %s took messages from %s at %s, below the threshold of %s; the broker closed its connection",
			qc.c.info.ConsumerID, event.Destination, perSecond(rate), perSecond(rule.Threshold)))
	})
}

func perSecond(rate float64) string { return fmt.Sprintf("%g/s", math.Round(rate*1e5)/1e5) }

// samplePace starts to measure c's pace, if nothing has yet, and returns it.
func (c *Consumer) samplePace(now time.Time) slow.Sample {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pace == nil {
		c.pace = new(slow.Pace)
		c.updateCreditLocked()
	}
	return c.pace.Sample(now, time.Duration(c.conn.outbox.transferNanos.Load()))
}
