package broker

import (
	"fmt"
	"math"
	"time"

	"github.com/sirupsen/logrus"
)

// checkRates compares each consumer's rate with the threshold, as Artemis does,
// but over only the time in which the consumer had work.
func (q *queue) checkRates(work *Deferred) {
	rule := q.policy.SlowRate
	q.mu.Lock()
	defer q.mu.Unlock()
	now, timers := time.Now(), &q.slowTimers
	if !q.rearmLocked(&timers.rate, rule.CheckPeriod) {
		return
	}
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
	s, rule, r := qc.slow, qc.q.policy.SlowRate, qc.c.read(now)
	// A consumer that pulls holds nothing while it works; its work waits in the queue.
	lagging := r.prefetch == 0 && qc.hasWorkWaitingLocked(work)
	if lagging && s.lagging {
		s.unpulled += elapsed
	}
	s.lagging = lagging

	busy := max(r.busy-s.baseline.busy, s.unpulled) - (r.transfer - s.baseline.transfer)
	progress := r.progress - s.baseline.progress
	// Two messages' time, so that one ack falling either side of a check decides nothing.
	judged := enoughWork && busy >= rule.CheckPeriod && busy.Seconds() >= 2/rule.Threshold
	if judged || !enoughWork {
		s.baseline, s.unpulled = r, 0
	}
	switch rate := float64(progress) / busy.Seconds(); {
	case judged && rate < rule.Threshold:
		qc.reportRateLocked(work, rate)
	case judged, !r.working && !lagging:
		qc.endEpisodeLocked(work, &s.byRate)
	}
}

func (qc *queueConsumer) hasWorkWaitingLocked(work *Deferred) bool {
	q := qc.q
	if q.waiting == 0 || q.suspendedLocked() || q.exclusive.excludes(qc) || qc.c.credit.Load() > 0 {
		return false
	}
	e, _ := q.nextLocked(work, qc)
	return e != nil || qc.blocked && !qc.filter.selective()
}

func (qc *queueConsumer) reportRateLocked(work *Deferred, rate float64) {
	rule := qc.q.policy.SlowRate
	if qc.slow.byRate != "" && !rule.Repeat {
		return
	}
	qc.slow.byRate = SlowByRate
	event := qc.slowEventLocked(SlowByRate)
	event.Rate, event.Threshold, event.Killed, event.Consumers = rate, rule.Threshold, rule.Kill, len(qc.q.consumers)
	entry := qc.logEntry().WithFields(logrus.Fields{"rate": perSecond(rate), "threshold": perSecond(rule.Threshold)})
	work.later(func(work *Deferred) {
		qc.q.b.emit(work, event)
		if !rule.Kill {
			entry.Warn("slow consumer")
			return
		}
		entry.Warn("slow consumer: closing its connection")
		qc.c.conn.outbox.Abort(fmt.Errorf("slow consumer: %s took messages from %s at %s, below the threshold of %s; the broker closed its connection",
			qc.c.info.ConsumerID, event.Destination, perSecond(rate), perSecond(rule.Threshold)))
	})
}

func perSecond(rate float64) string { return fmt.Sprintf("%g/s", math.Round(rate*1e5)/1e5) }
