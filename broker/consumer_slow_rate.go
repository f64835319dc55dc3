package broker

import (
	"fmt"
	"math"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/slow"
)

// stallChecks is how many times in each SlowRate.StalledAfter a queue looks for stalled consumers, at least.
const stallChecks = 10

func (q *queue) startRateChecksLocked(now time.Time) {
	rule, timers := q.policy().SlowRate, &q.slowTimers
	if timers.rate == nil {
		timers.checked, timers.arrivals = now, q.enqueued
		q.repeatLocked(&timers.rate, rule.CheckPeriod, q.checkRatesLocked)
	}
	period := max(rule.StalledAfter/stallChecks, time.Millisecond)
	if timers.stall == nil && rule.StalledAfter > 0 && period < rule.CheckPeriod {
		q.repeatLocked(&timers.stall, period, func(work *Deferred) { q.checkStallsLocked(work, false) })
	}
}

// checkRatesLocked reports the workers whose rate is below the threshold, and the consumers that have stalled.
func (q *queue) checkRatesLocked(work *Deferred) {
	now, timers, rule := time.Now(), &q.slowTimers, q.policy().SlowRate
	period := slow.Period{
		Length: now.Sub(timers.checked), Arrivals: q.enqueued - timers.arrivals,
		Backlog: q.waiting + q.inFlight, Consumers: len(q.consumers),
	}
	timers.checked, timers.arrivals = now, q.enqueued
	for _, qc := range q.consumers {
		if qc.slow != nil && qc.slow.worker != nil {
			qc.checkRateLocked(work, period, qc.c.samplePace(now))
		}
	}
	q.expireWorkersLocked(work, now)
	for w := range q.workers.allAbsent {
		verdict, rate := w.rate.CheckAbsent(rule, period)
		w.applyLocked(work, verdict, rate)
		if w.killed {
			w.forgetLocked(work, SlowClosed)
		}
	}
	q.checkStallsLocked(work, rule.Repeat)
}

func (qc *queueConsumer) checkRateLocked(work *Deferred, period slow.Period, sample slow.Sample) {
	// A consumer that pulls holds nothing while it works; its work waits in the queue.
	lagging := false
	if qc.c.hasNoPrefetch() {
		lagging = qc.lookForWorkLocked(work)
	}
	w := qc.slow.worker
	verdict, rate := w.rate.Check(qc.q.policy().SlowRate, period, sample, lagging)
	w.applyLocked(work, verdict, rate)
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

// applyLocked begins, continues or ends the worker's episodes.
func (w *worker) applyLocked(work *Deferred, verdict slow.Verdict, rate float64) {
	switch verdict {
	case slow.Slow:
		w.reportLocked(work, rate)
	case slow.NotSlow:
		w.qc.endLocked(work, &w.episodes, SlowRecovered)
	case slow.Undecided:
	}
}

func (w *worker) reportLocked(work *Deferred, rate float64) {
	rule := w.qc.q.policy().SlowRate
	found := SlowEpisode{Rule: SlowByRate, Rate: rate, Threshold: rule.Threshold}
	reported := w.qc.reportLocked(work, &w.episodes, found, slowAction{repeat: rule.Repeat, kill: rule.Kill})
	if len(reported) == 0 {
		return
	}
	w.killed = rule.Kill
	w.qc.warnLater(work, reported, logrus.Fields{"rate": perSecond(rate), "threshold": perSecond(rule.Threshold)},
		fmt.Sprintf("took messages from %s at %s, below the threshold of %s", reported[0].Destination, perSecond(rate), perSecond(rule.Threshold)))
}

func perSecond(rate float64) string { return fmt.Sprintf("%g/s", math.Round(rate*1e5)/1e5) }

// checkStallsLocked reports the consumers that hold messages and make no progress, however quiet the queue is.
func (q *queue) checkStallsLocked(work *Deferred, repeat bool) {
	now, limit := time.Now(), q.policy().SlowRate.StalledAfter
	for _, qc := range q.consumers {
		if limit == 0 || qc.slow == nil || qc.slow.worker == nil {
			continue
		}
		// A consumer of many queues is stalled only at those whose messages it holds.
		if silence := qc.c.samplePace(now).Stalled; silence >= limit && qc.c.countHeld(q) > 0 {
			qc.reportStallLocked(work, silence, repeat)
		} else if qc.slow.stalled {
			qc.slow.stalled = false
			qc.endSilenceLocked(work)
		}
	}
}

func (qc *queueConsumer) reportStallLocked(work *Deferred, silence time.Duration, repeat bool) {
	s, kill := qc.slow, qc.q.policy().SlowRate.KillStalled
	// An episode that Classic's rule has begun is reported again only to say that it ends in a kill.
	action := slowAction{repeat: repeat || kill && !s.stalled, kill: kill}
	s.stalled = true
	reported := qc.reportLocked(work, &s.silent, SlowEpisode{Rule: SlowBySilence, Silence: silence}, action)
	if len(reported) == 0 {
		return
	}
	s.worker.killed = s.worker.killed || kill
	silence = silence.Round(time.Millisecond)
	qc.warnLater(work, reported, logrus.Fields{"stalled": silence.String()},
		fmt.Sprintf("held messages from %s for %s without any progress", reported[0].Destination, silence))
}

// endSilenceLocked ends the episodes that the two rules about silence share, once neither holds.
func (qc *queueConsumer) endSilenceLocked(work *Deferred) {
	if s := qc.slow; !s.stalled && s.flag != SlowBySilence {
		qc.endLocked(work, &s.silent, SlowRecovered)
	}
}

// warnLater logs one verdict and, if the policy is to kill, closes the connection and tells the client why.
func (qc *queueConsumer) warnLater(work *Deferred, reported []SlowConsumerEvent, figures logrus.Fields, why string) {
	e := reported[0]
	entry := qc.logEntry(e.Destination, e.Rule).WithFields(figures).WithFields(logrus.Fields{"held": e.Held, "backlog": e.Backlog})
	if len(reported) > 1 {
		entry = entry.WithField("other_topics", len(reported)-1)
	}
	work.later(func(*Deferred) {
		if !e.Killed {
			entry.Warn("slow consumer")
			return
		}
		entry.Warn("slow consumer: closing its connection")
		qc.c.conn.outbox.Abort(fmt.Errorf("slow consumer: %s %s; the broker closed its connection", e.ConsumerID, why))
	})
}
