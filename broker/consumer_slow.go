package broker

import (
	"reflect"
	"slices"
	"time"

	"github.com/amqd/amqd/broker/internal/slow"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// slowTimers run a queue's slow-consumer checks while it has consumers.
type slowTimers struct {
	rate, stall, abort *time.Timer
	checked            time.Time // the time of the last rate check
	arrivals           int64     // queue.enqueued at that check
}

func (t *slowTimers) stop() {
	stopTimer(t.rate)
	stopTimer(t.stall)
	stopTimer(t.abort)
}

// slowState is what the rules remember of one queueConsumer.
type slowState struct {
	worker  *worker  // nil unless a SlowRate applies
	stalled bool     // by SlowRate.StalledAfter
	flag    SlowRule // the one of Classic's two rules by which it is slow, if any

	full   openEpisodes // by SlowByPrefetch
	silent openEpisodes // by SlowBySilence, while it is stalled or has that flag

	abort   slow.AbortCheck
	aborted bool
}

// appendRules appends the rules by which the consumer is slow now.
func (s *slowState) appendRules(rules []SlowRule) []SlowRule {
	if s.worker != nil && len(s.worker.episodes) > 0 {
		rules = append(rules, SlowByRate)
	}
	if len(s.silent) > 0 {
		rules = append(rules, SlowBySilence)
	}
	if len(s.full) > 0 {
		rules = append(rules, SlowByPrefetch)
	}
	return rules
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
	qc.recallAckModeLocked()
	first := qc.c.samplePace(time.Now())
	qc.slow = new(slowState)
	q.watchTopicsLocked()
	if p.SlowRate != nil && !qc.c.isBridge() {
		q.assignWorkerLocked(qc, first)
		q.startRateChecksLocked(first.At)
	}
	if p.AbortSlow != nil && q.slowTimers.abort == nil {
		q.repeatLocked(&q.slowTimers.abort, p.AbortSlow.CheckPeriod, q.checkAbortsLocked)
	}
}

func reportsSlowConsumers(topic openwire.Destination) bool {
	return openwire.IsAdvisory(topic) || topic.Name == NotificationTopic
}

func (c *Consumer) isBridge() bool {
	return c.info.NetworkSubscription || c.conn.IsBroker()
}

// unwatchSlowLocked ends the episodes of qc. That of its rate stays with its worker, which may open another consumer.
func (q *queue) unwatchSlowLocked(work *Deferred, qc *queueConsumer, outcome SlowOutcome) {
	if qc.slow == nil {
		return
	}
	qc.endLocked(work, &qc.slow.full, outcome)
	qc.endLocked(work, &qc.slow.silent, outcome)
	if w := qc.slow.worker; w != nil {
		w.leaveLocked(work, outcome)
	}
	qc.rememberAckModeLocked()
	qc.slow = nil
}

// repeatLocked puts in slot a timer that runs check, under the queue's lock, once in each
// period. It ends when no consumer is left or expected back, or when slot has been given to another.
func (q *queue) repeatLocked(slot **time.Timer, period time.Duration, check func(*Deferred)) {
	var timer *time.Timer
	timer = q.b.after(period, func(work *Deferred) {
		q.mu.Lock()
		defer q.mu.Unlock()
		switch {
		case *slot != timer:
		case len(q.consumers) == 0 && !q.workers.anyAbsent():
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
	q.slowTimers.stop()
	q.slowTimers = slowTimers{}
	for _, qc := range q.consumers {
		q.unwatchSlowLocked(work, qc, SlowReconfigured)
	}
	q.forgetWorkersLocked(work, SlowReconfigured)
	for _, qc := range q.consumers {
		if qc.window == nil && !qc.c.isHalted() {
			q.watchSlowLocked(qc)
		}
		if qc.slow != nil && q.waiting > 0 {
			qc.windowFullLocked(work)
		}
	}
}

// samplePace starts to measure c's pace, if nothing has yet, and returns it.
func (c *Consumer) samplePace(now time.Time) slow.Sample {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pace == nil {
		c.pace = new(slow.Pace)
		c.pace.Update(now, c.paceStateLocked())
	}
	c.pace.Transacts, c.pace.TransactingFor = c.conn.transacts.Load(), c.conn.transactingFor(now)
	return c.pace.Sample(now, time.Duration(c.conn.outbox.transferNanos.Load()))
}

func (c *Consumer) paceStateLocked() slow.State {
	const optimizedAckShare = 0.65 // of its prefetch, at which the Java client acknowledges
	holding := c.outstanding.head != nil
	return slow.State{
		// One that pulls says at once that it has seen a message, and shows that it is done by pulling again.
		Working:      c.unseen > 0 || holding && c.prefetch == 0 && !c.pull.isOpen(),
		Holding:      holding,
		MayDeferAcks: c.info.OptimizedAcknowledge && float64(c.unseen) < optimizedAckShare*float64(c.prefetch),
		DupsOKBatch:  c.dupsOKBatchLocked(),
		Unseen:       c.unseen,
		Full:         c.credit.Load() <= 0,
		Committing:   c.commits > 0,
	}
}
