package broker

import (
	"fmt"
	"math"
	"time"

	"github.com/sirupsen/logrus"
)

// checkRates compares each consumer's rate with the threshold, as Artemis does,
// but over only the time in which the consumer had work.
func (q *queue) checkRates(t *Turn) {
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
	needed := rule.Threshold * float64(len(q.attachments))
	enoughWork := arrivalRate >= needed || float64(q.waiting+q.inFlight) >= needed
	for _, a := range q.attachments {
		if a.slow != nil && !a.c.isBridge() {
			a.checkRateLocked(t, now, elapsed, enoughWork)
		}
	}
}

func (a *attachment) checkRateLocked(t *Turn, now time.Time, elapsed time.Duration, enoughWork bool) {
	s, rule, r := a.slow, a.q.policy.SlowRate, a.c.read(now)
	// A consumer that pulls holds nothing while it works; its work waits in the queue.
	lagging := r.prefetch == 0 && a.hasWorkWaitingLocked(t)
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
		a.reportRateLocked(t, rate)
	case judged, !r.working && !lagging:
		a.endEpisodeLocked(t, &s.byRate)
	}
}

func (a *attachment) hasWorkWaitingLocked(t *Turn) bool {
	q := a.q
	if q.waiting == 0 || q.suspendedLocked() || q.exclusive.excludes(a) || a.c.credit.Load() > 0 {
		return false
	}
	e, _ := q.nextLocked(t, a)
	return e != nil || a.blocked && !a.filter.selective()
}

func (a *attachment) reportRateLocked(t *Turn, rate float64) {
	rule := a.q.policy.SlowRate
	if a.slow.byRate != "" && !rule.Repeat {
		return
	}
	a.slow.byRate = SlowByRate
	event := a.slowEventLocked(SlowByRate)
	event.Rate, event.Threshold, event.Killed, event.Consumers = rate, rule.Threshold, rule.Kill, len(a.q.attachments)
	entry := a.logEntry().WithFields(logrus.Fields{"rate": perSecond(rate), "threshold": perSecond(rule.Threshold)})
	t.later(func(t *Turn) {
		a.q.b.emit(t, event)
		if !rule.Kill {
			entry.Warn("slow consumer")
			return
		}
		entry.Warn("slow consumer: closing its connection")
		a.c.conn.outbox.Abort(fmt.Errorf("slow consumer: %s took messages from %s at %s, below the threshold of %s; the broker closed its connection",
			a.c.info.ConsumerID, event.Destination, perSecond(rate), perSecond(rule.Threshold)))
	})
}

func perSecond(rate float64) string { return fmt.Sprintf("%g/s", math.Round(rate*1e5)/1e5) }
