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
func (a *attachment) windowFullLocked(t *Turn) {
	q, prefetch := a.q, int64(a.c.info.PrefetchSize)
	if a.slow.flag != "" || prefetch == 0 || a.c.credit.Load() > 0 || a.c.isHalted() {
		return
	}
	abort := q.policy.AbortSlow
	switch {
	case abort == nil && !q.policy.Advisories.SlowConsumer:
	case q.sub == nil && abort != nil && abort.MaxTimeSinceAck > 0:
		// A full window is a queue consumer's usual state; silence tells more.
	case q.sub != nil && q.sub.durable == nil && (prefetch == 1 || q.waiting <= prefetch+1):
	default:
		a.flagLocked(t, SlowByPrefetch)
	}
}

// caughtUpLocked ends the episode of a consumer that has nothing waiting. One
// that has no room yet rests, which brings it back here at its next ack.
func (a *attachment) caughtUpLocked(t *Turn) {
	if a.slow.flag == SlowByPrefetch && !a.c.rest(a) {
		a.endEpisodeLocked(t, &a.slow.flag)
	}
}

func (a *attachment) flagLocked(t *Turn, rule SlowRule) {
	if a.slow.flag != "" {
		return
	}
	a.slow.flag = rule
	a.slow.flagged++
	if event := a.slowEventLocked(rule); a.q.policy.Advisories.SlowConsumer {
		t.report(event)
	}
}

// checkAborts closes the consumers that have been slow for too long, and
// without any progress.
func (q *queue) checkAborts(t *Turn) {
	rule := q.policy.AbortSlow
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.rearmLocked(&q.slowTimers.abort, rule.CheckPeriod) {
		return
	}
	now := time.Now()
	for _, a := range q.attachments {
		s := a.slow
		if s == nil || s.aborted {
			continue
		}
		if !a.stalledLocked(t, a.c.read(now)) {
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
			entry := a.logEntry().WithField("reason", s.flag)
			t.later(func(t *Turn) {
				entry.Warn("aborting a slow consumer")
				a.c.abort(t, rule.Connection)
			})
		}
	}
}

func (a *attachment) stalledLocked(t *Turn, r reading) bool {
	s, limit := a.slow, a.q.policy.AbortSlow.MaxTimeSinceAck
	moved := r.progress != s.progress
	s.progress = r.progress
	if limit == 0 { // as in Classic, this strategy spares queue consumers
		return s.flag != "" && !moved && a.q.sub != nil && a.c.credit.Load() <= 0
	}
	if r.quiet > limit || a.q.policy.AbortSlow.IncludeIdle && r.sinceAck > limit {
		a.flagLocked(t, SlowBySilence)
		return true
	}
	if s.flag == SlowBySilence {
		a.endEpisodeLocked(t, &s.flag)
	}
	return false
}

// abort closes c, or its whole connection, on the broker's decision.
func (c *Consumer) abort(t *Turn, wholeConnection bool) {
	conn, id := c.conn, c.info.ConsumerID
	if wholeConnection {
		conn.outbox.Abort(fmt.Errorf("slow consumer: %s has stopped taking messages from %s; the broker closed its connection", id, c.info.Destination))
		return
	}
	c.halt()
	conn.outbox.Send(t, &openwire.ConsumerControl{ConsumerID: id, Close: true})
	conn.b.after(abortGrace, func(t *Turn) {
		_ = conn.doIn(t, func(t *Turn) error { // a closed connection has removed it
			if conn.consumer(id) == c {
				conn.removeConsumer(t, c, UnknownDelivered, false)
			}
			return nil
		})
	})
}
