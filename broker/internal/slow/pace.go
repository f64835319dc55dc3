// Package slow decides whether a consumer is slow, by Artemis's rate or by Classic's two strategies.
//
// A consumer is judged only over the time in which it had work. The package holds no lock and
// reads no clock. When to check, and what to do with a slow consumer, is the broker's concern.
package slow

import "time"

// A Pace measures how fast one consumer acknowledges.
type Pace struct {
	progress int64         // messages that have left its prefetch window
	busy     time.Duration // total time with work, not counting the period that began at since
	since    time.Time     // when it last got work; zero while it has none
	// quietSince is its last ack, or the dispatch that ended its idleness; zero while it holds nothing.
	quietSince time.Time
	lastAck    time.Time // or when it was first watched
}

// Update records whether the consumer has messages to work on, and whether it holds any that are unacknowledged.
func (p *Pace) Update(now time.Time, working, holding bool) {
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

// NoteAck records an ack. The caller calls Update next, which sets the times again.
func (p *Pace) NoteAck(messages int64) {
	p.progress += messages
	p.quietSince, p.lastAck = time.Time{}, time.Time{}
}

// A Sample is a Pace at one moment.
type Sample struct {
	progress    int64
	busy, quiet time.Duration
	transfer    time.Duration
	sinceAck    time.Duration
	working     bool
}

// Sample takes the total time spent sending large messages to the consumer's connection, which does not count against it.
func (p *Pace) Sample(now time.Time, transfer time.Duration) Sample {
	s := Sample{progress: p.progress, busy: p.busy, transfer: transfer, sinceAck: now.Sub(p.lastAck), working: !p.since.IsZero()}
	if s.working {
		s.busy += now.Sub(p.since)
	}
	if !p.quietSince.IsZero() {
		s.quiet = now.Sub(p.quietSince)
	}
	return s
}
