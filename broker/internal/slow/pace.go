// Package slow decides whether a consumer is slow, by Artemis's rate or by Classic's two strategies.
//
// A consumer is judged only over the time in which it had work. The package holds no lock and
// reads no clock. When to check, and what to do with a slow consumer, is the broker's concern.
package slow

import "time"

// deferredAckLimit is how long after its last ack a client that defers them answers the next
// message at once. The Java client's optimizeAcknowledgeTimeOut is 300 ms.
const deferredAckLimit = time.Second

// A Pace measures how fast one consumer acknowledges.
type Pace struct {
	progress int64         // messages that have left its prefetch window
	busy     time.Duration // total time with work, not counting the period that began at since
	since    time.Time     // when it last got work; zero while it has none
	// quietSince is its last ack, or the dispatch that ended its idleness; zero while it holds nothing.
	quietSince time.Time
	owedSince  time.Time // likewise, but zero while it may be deferring its acks
	lastAck    time.Time // or when it was first watched
}

// A State is what a consumer has in hand.
type State struct {
	Working bool // it has messages to work on
	Holding bool // it has messages that are unacknowledged
	// MayDeferAcks says that its client may be done with those, and keep the ack until another message comes.
	MayDeferAcks bool
}

// Update records the consumer's state after a dispatch or an ack.
func (p *Pace) Update(now time.Time, s State) {
	switch {
	case s.Working && p.since.IsZero():
		p.since = now
	case !s.Working && !p.since.IsZero():
		p.busy += now.Sub(p.since)
		p.since = time.Time{}
	}
	if p.lastAck.IsZero() {
		p.lastAck = now
	}
	if !s.Holding {
		p.quietSince, p.owedSince = time.Time{}, time.Time{}
		return
	}
	if p.quietSince.IsZero() {
		p.quietSince = now
	}
	if p.owedSince.IsZero() && (!s.MayDeferAcks || now.Sub(p.lastAck) > deferredAckLimit) {
		p.owedSince = now
	}
}

// NoteAck records an ack. The caller calls Update next, which sets the times again.
func (p *Pace) NoteAck(messages int64) {
	p.progress += messages
	p.quietSince, p.owedSince, p.lastAck = time.Time{}, time.Time{}, time.Time{}
}

// NoteProgress counts a message that a closing consumer has acknowledged in a transaction, whose commit it will not see.
func (p *Pace) NoteProgress() { p.progress++ }

// A Sample is a Pace at one moment.
type Sample struct {
	At      time.Time
	Working bool
	Quiet   time.Duration // how long it has held messages without an ack
	Stalled time.Duration // the part of Quiet in which an ack was owed

	progress       int64
	busy, transfer time.Duration
	sinceAck       time.Duration
}

// Sample takes the total time spent sending large messages to the consumer's connection, which does not count against it.
func (p *Pace) Sample(now time.Time, transfer time.Duration) Sample {
	elapsed := func(since time.Time) time.Duration {
		if since.IsZero() {
			return 0
		}
		return now.Sub(since)
	}
	return Sample{
		At: now, Working: !p.since.IsZero(), Quiet: elapsed(p.quietSince), Stalled: elapsed(p.owedSince),
		progress: p.progress, busy: p.busy + elapsed(p.since), transfer: transfer, sinceAck: elapsed(p.lastAck),
	}
}
