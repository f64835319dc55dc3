package broker

import (
	"fmt"
	"time"

	"github.com/amqd/amqd/openwire"
)

// abortGrace is how long an aborted consumer's client has to close it and say
// which messages the application saw.
const abortGrace = time.Second

// windowFullLocked applies Classic's rule when messages wait and a has no room.
func (qc *queueConsumer) windowFullLocked(work *Deferred) {
	q, prefetch := qc.q, int64(qc.c.info.PrefetchSize)
	if qc.slow.flag != "" || prefetch == 0 || qc.c.credit.Load() > 0 || qc.c.isHalted() {
		return
	}
	abort := q.policy.AbortSlow
	switch {
	case abort == nil && !q.policy.Advisories.SlowConsumer:
	case q.sub == nil && abort != nil && abort.MaxTimeSinceAck > 0:
		// A full window is a queue consumer's usual state; silence tells more.
	case q.sub != nil && q.sub.durable == nil && (prefetch == 1 || q.waiting <= prefetch+1):
	default:
		qc.flagLocked(work, SlowByPrefetch)
	}
}

// caughtUpLocked ends the episode of a consumer that has nothing waiting. One
// that has no room yet rests, which brings it back here at its next ack.
func (qc *queueConsumer) caughtUpLocked(work *Deferred) {
	if qc.slow.flag == SlowByPrefetch && !qc.c.rest(qc) {
		qc.endEpisodeLocked(work, &qc.slow.flag)
	}
}

func (qc *queueConsumer) flagLocked(work *Deferred, rule SlowRule) {
	if qc.slow.flag != "" {
		return
	}
	qc.slow.flag = rule
	qc.slow.flagged++
	if event := qc.slowEventLocked(rule); qc.q.policy.Advisories.SlowConsumer {
		work.report(event)
	}
}

// checkAborts closes the consumers that have been slow for too long, and
// without any progress.
func (q *queue) checkAborts(work *Deferred) {
	rule := q.policy.AbortSlow
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.rearmLocked(&q.slowTimers.abort, rule.CheckPeriod) {
		return
	}
	now := time.Now()
	for _, qc := range q.consumers {
		s := qc.slow
		if s == nil || s.aborted {
			continue
		}
		if !qc.stalledLocked(work, qc.c.read(now)) {
			s.checks = 0
			continue
		}
		s.checks++
		count := s.flagged
		if rule.MaxTimeSinceAck > 0 {
			count = s.checks
		}
		if rule.MaxDuration > 0 && time.Duration(s.checks)*rule.CheckPeriod >= rule.MaxDuration || rule.MaxCount > 0 && count >= rule.MaxCount {
			s.aborted = true
			entry := qc.logEntry().WithField("reason", s.flag)
			work.later(func(work *Deferred) {
				entry.Warn("aborting a slow consumer")
				qc.c.abort(work, rule.Connection)
			})
		}
	}
}

func (qc *queueConsumer) stalledLocked(work *Deferred, r reading) bool {
	s, limit := qc.slow, qc.q.policy.AbortSlow.MaxTimeSinceAck
	moved := r.progress != s.progress
	s.progress = r.progress
	if limit == 0 { // as in Classic, this strategy spares queue consumers
		return s.flag != "" && !moved && qc.q.sub != nil && qc.c.credit.Load() <= 0
	}
	if r.quiet > limit || qc.q.policy.AbortSlow.IncludeIdle && r.sinceAck > limit {
		qc.flagLocked(work, SlowBySilence)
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
		conn.outbox.Abort(fmt.Errorf("slow consumer: %s has stopped taking messages from %s; the broker closed its connection", id, c.info.Destination))
		return
	}
	c.halt()
	conn.outbox.Send(work, &openwire.ConsumerControl{ConsumerID: id, Close: true})
	conn.b.after(abortGrace, func(work *Deferred) {
		_ = conn.doIn(work, func(work *Deferred) error { // a closed connection has removed it
			if conn.consumer(id) == c {
				conn.removeConsumer(work, c, UnknownDelivered, false)
			}
			return nil
		})
	})
}
