package broker

import (
	"fmt"
	"time"

	"github.com/amqd/amqd/broker/internal/slow"
)

// abortGrace is how long an aborted consumer's client has to close it and say
// which messages the application saw.
const abortGrace = time.Second

// windowFullLocked applies Classic's rule when messages wait and qc has no room.
func (qc *queueConsumer) windowFullLocked(work *Deferred) {
	q, prefetch := qc.q, int64(qc.c.windowSize())
	if qc.slow.flag == SlowByPrefetch && q.sub != nil {
		qc.reportAddedTopicsLocked(work)
	}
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
		qc.flagLocked(work, SlowEpisode{Rule: SlowByPrefetch})
	}
}

// caughtUpLocked ends the episode of a consumer that has nothing waiting. If it has
// no room yet, serveWhenRoom brings it back here at its next ack.
func (qc *queueConsumer) caughtUpLocked(work *Deferred) {
	if qc.slow.flag != SlowByPrefetch {
		return
	}
	if waits := qc.c.serveWhenRoom(qc); !waits {
		qc.slow.flag = ""
		qc.endLocked(work, &qc.slow.full, SlowRecovered)
	}
}

// flagLocked sets Classic's flag, unless its other rule has.
func (qc *queueConsumer) flagLocked(work *Deferred, found SlowEpisode) {
	s := qc.slow
	if s.flag != "" {
		return
	}
	s.flag = found.Rule
	s.abort.NoteEpisode()
	open := &s.full
	if found.Rule == SlowBySilence {
		open = &s.silent
	}
	qc.reportLocked(work, open, found, slowAction{})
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
		qc.flagLocked(work, SlowEpisode{Rule: SlowBySilence, Silence: sample.Quiet})
	case verdict == slow.NotSlow && s.flag == SlowBySilence:
		s.flag = ""
		qc.endSilenceLocked(work)
	}
	// As in Classic, a full window closes no queue's consumer.
	windowFull := s.flag != "" && qc.q.sub != nil && qc.c.credit.Load() <= 0
	s.aborted = s.abort.Check(rule, sample, windowFull)
	if !s.aborted {
		return
	}
	entry := qc.logEntry(qc.q.name, s.flag)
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
