package broker

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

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

	baseline paceSample    // where the rate's measurement began
	unpulled time.Duration // time since then in which messages waited and it did not pull
	lagging  bool          // that was so at the last check

	progress int64 // at the last abort check
	checks   int   // abort checks in a row that found it slow
	flagged  int   // episodes so far
	aborted  bool
}

// watchSlowLocked has the queue's slow-consumer rules apply to qc. It leaves out bridges (by default), which are
// slow for their peer's reasons, and advisory subscribers, which would be sent advisories about themselves.
func (q *queue) watchSlowLocked(qc *queueConsumer) {
	p := q.policy()
	if p.SlowRate == nil && p.AbortSlow == nil && !p.Advisories.SlowConsumer {
		return
	}
	if q.sub != nil && slices.ContainsFunc(q.sub.topics, func(topic openwire.Destination) bool {
		return openwire.IsAdvisory(topic) || topic.Name == NotificationTopic
	}) {
		return
	}
	if qc.c.isBridge() && (p.AbortSlow == nil || !p.AbortSlow.IncludeBridges) {
		return
	}
	now := time.Now()
	qc.slow = &slowState{baseline: qc.c.samplePace(now)}
	if p.SlowRate != nil && q.slowTimers.rate == nil {
		q.slowTimers.checked, q.slowTimers.arrivals = now, q.enqueued
		q.repeatLocked(&q.slowTimers.rate, p.SlowRate.CheckPeriod, q.checkRatesLocked)
	}
	if p.AbortSlow != nil && q.slowTimers.abort == nil {
		q.repeatLocked(&q.slowTimers.abort, p.AbortSlow.CheckPeriod, q.checkAbortsLocked)
	}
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
	qc.slow.flagged++
	event := qc.slowEventLocked(rule) // also fixes the episode's destination
	if qc.q.policy().Advisories.SlowConsumer {
		work.report(event)
	}
}

// checkAbortsLocked closes the consumers that have been slow for too long, and
// without any progress.
func (q *queue) checkAbortsLocked(work *Deferred) {
	rule, now := q.policy().AbortSlow, time.Now()
	for _, qc := range q.consumers {
		s := qc.slow
		if s == nil || s.aborted {
			continue
		}
		stalled := qc.checkStalledLocked(work, qc.c.samplePace(now))
		if !stalled {
			s.checks = 0
			continue
		}
		s.checks++
		count := s.flagged
		if rule.MaxTimeSinceAck > 0 {
			count = s.checks
		}
		tooLong := rule.MaxDuration > 0 && time.Duration(s.checks)*rule.CheckPeriod >= rule.MaxDuration
		tooOften := rule.MaxCount > 0 && count >= rule.MaxCount
		if tooLong || tooOften {
			s.aborted = true
			entry := qc.logEntry().WithField("reason", s.flag)
			work.later(func(work *Deferred) {
				entry.Warn("aborting a slow consumer")
				qc.c.abort(work, rule.Connection)
			})
		}
	}
}

// checkStalledLocked records qc's progress, begins or ends its SlowBySilence episode,
// and reports whether this check counts towards an abort.
func (qc *queueConsumer) checkStalledLocked(work *Deferred, r paceSample) bool {
	s, limit := qc.slow, qc.q.policy().AbortSlow.MaxTimeSinceAck
	moved := r.progress != s.progress
	s.progress = r.progress
	if limit == 0 { // as in Classic, this strategy spares queue consumers
		return s.flag != "" && !moved && qc.q.sub != nil && qc.c.credit.Load() <= 0
	}
	if r.quiet > limit || qc.q.policy().AbortSlow.IncludeIdle && r.sinceAck > limit {
		qc.markSlowLocked(work, SlowBySilence)
		return true
	}
	if s.flag == SlowBySilence {
		qc.endEpisodeLocked(work, &s.flag)
	}
	return false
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

// checkRatesLocked compares each consumer's rate with the threshold, as Artemis does,
// but over only the time in which the consumer had work.
func (q *queue) checkRatesLocked(work *Deferred) {
	rule, now, timers := q.policy().SlowRate, time.Now(), &q.slowTimers
	elapsed := now.Sub(timers.checked)
	arrivalRate := float64(q.enqueued-timers.arrivals) / elapsed.Seconds()
	timers.checked, timers.arrivals = now, q.enqueued

	// With less to do than this, even good consumers could not reach the threshold.
	needed := rule.Threshold * float64(len(q.consumers))
	enoughWork := arrivalRate >= needed || float64(q.waiting+q.inFlight) >= needed
	for _, qc := range q.consumers {
		if qc.slow != nil && !qc.c.isBridge() {
			qc.checkRateLocked(work, now, elapsed, enoughWork)
		}
	}
}

func (qc *queueConsumer) checkRateLocked(work *Deferred, now time.Time, elapsed time.Duration, enoughWork bool) {
	s, rule, r := qc.slow, qc.q.policy().SlowRate, qc.c.samplePace(now)
	// A consumer that pulls holds nothing while it works; its work waits in the queue.
	lagging := false
	if r.prefetch == 0 {
		lagging = qc.lookForWorkLocked(work)
	}
	if lagging && s.lagging {
		s.unpulled += elapsed
	}
	s.lagging = lagging

	busy := max(r.busy-s.baseline.busy, s.unpulled) - (r.transfer - s.baseline.transfer)
	progress := r.progress - s.baseline.progress
	// Two messages' time, so that one ack falling either side of a check decides nothing.
	judged := enoughWork && busy >= rule.CheckPeriod && busy.Seconds() >= 2/rule.Threshold
	if judged || !enoughWork {
		s.baseline = r
		s.unpulled = 0
	}
	switch rate := float64(progress) / busy.Seconds(); {
	case judged && rate < rule.Threshold:
		qc.reportRateLocked(work, rate)
	case judged, !r.working && !lagging:
		qc.endEpisodeLocked(work, &s.byRate)
	}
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

// pace measures how fast one consumer acknowledges. Its Consumer's mu guards it.
type pace struct {
	progress int64         // messages that have left its prefetch window
	busy     time.Duration // total time with work, not counting the period that began at since
	since    time.Time     // when it last got work; zero while it has none
	// quietSince is its last ack, or the dispatch that ended its idleness; zero while it holds nothing.
	quietSince time.Time
	lastAck    time.Time // or when it was first watched
}

func (p *pace) update(now time.Time, working, holding bool) {
	switch {
	case working && p.since.IsZero():
		p.since = now
	case !working && !p.since.IsZero():
		p.busy += now.Sub(p.since)
		p.since = time.Time{}
	}
	if p.lastAck.IsZero() {
		p.lastAck = now
	}
	if !holding {
		p.quietSince = time.Time{}
	} else if p.quietSince.IsZero() {
		p.quietSince = now
	}
}

// noteAck records an ack. The caller calls update next, which sets the times again.
func (p *pace) noteAck(messages int64) {
	p.progress += messages
	p.quietSince, p.lastAck = time.Time{}, time.Time{}
}

// A paceSample is a consumer's pace at one moment.
type paceSample struct {
	progress    int64
	busy, quiet time.Duration
	transfer    time.Duration // spent sending large messages to its connection
	sinceAck    time.Duration
	working     bool
	prefetch    int32
}

func (c *Consumer) samplePace(now time.Time) paceSample {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pace == nil {
		c.pace = new(pace)
		c.updateCreditLocked()
	}
	p := c.pace
	r := paceSample{progress: p.progress, busy: p.busy, working: !p.since.IsZero(), prefetch: c.prefetch}
	r.sinceAck = now.Sub(p.lastAck)
	r.transfer = time.Duration(c.conn.outbox.transferNanos.Load())
	if r.working {
		r.busy += now.Sub(p.since)
	}
	if !p.quietSince.IsZero() {
		r.quiet = now.Sub(p.quietSince)
	}
	return r
}
