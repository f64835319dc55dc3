// Package slow decides whether a consumer is slow, by Artemis's rate or by Classic's two strategies.
//
// A consumer is judged only over the time in which it had work. The package holds no lock and
// reads no clock. When to check, and what to do with a slow consumer, is the broker's concern.
package slow

import "time"

// deferredAckLimit is how long after its last ack a client that defers them answers the next
// message at once. It is the Java client's optimizeAcknowledgeTimeOut.
const deferredAckLimit = 300 * time.Millisecond

// A Pace measures how fast one consumer acknowledges.
type Pace struct {
	// The caller sets these before a Sample.
	Transacts      bool          // its connection uses transactions
	TransactingFor time.Duration // how long that has had one open without a break

	state      State
	progress   int64     // messages that have left its prefetch window
	busy       stopwatch // runs while it has work, unless it waits for a commit
	committing stopwatch
	batches    batches
	dupsOK     dupsOK
	// acked says that there was progress since the last Update, and several that one ack made it for several messages.
	acked, several bool
	keptAck        bool // the last ack may have been kept back by DUPS_OK_ACKNOWLEDGE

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
	// DupsOKBatch is how many messages it would acknowledge at once in DUPS_OK_ACKNOWLEDGE mode, or 0 if it is not in that.
	DupsOKBatch int32

	Unseen     int32 // the messages in its prefetch window
	Full       bool  // that window has no room
	Committing bool  // it waits for the broker to store a transaction
}

// A stopwatch adds up stretches of time.
type stopwatch struct {
	total time.Duration // of those that have ended
	since time.Time     // zero while it stands
}

func (w *stopwatch) set(now time.Time, running bool) {
	switch {
	case running && w.since.IsZero():
		w.since = now
	case !running && !w.since.IsZero():
		w.total, w.since = w.read(now), time.Time{}
	}
}

func (w *stopwatch) read(now time.Time) time.Duration { return w.total + elapsed(w.since, now) }

func elapsed(since, now time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return now.Sub(since)
}

// Update records the consumer's state after a dispatch or an ack.
func (p *Pace) Update(now time.Time, s State) {
	p.state = s
	p.busy.set(now, s.Working && !s.Committing)
	p.committing.set(now, s.Committing)
	busy := p.busy.read(now)
	if p.acked {
		p.batches.noteAck(busy, p.progress, p.several, s.Unseen > 0, p.keptAck)
		p.acked, p.several = false, false
	}
	p.batches.noteSent(busy, p.progress+int64(s.Unseen), s.Full)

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
	deferred := s.MayDeferAcks && now.Sub(p.lastAck) <= deferredAckLimit
	if p.owedSince.IsZero() && !deferred && !p.dupsOK.explainsSilence(s) {
		p.owedSince = now
	}
}

// NoteAck records one ack. The caller calls Update next, which sets the times again.
func (p *Pace) NoteAck(messages int64) {
	p.noteAcks(messages, messages)
}

// NoteSingleAcks is NoteAck for messages that had an ack each.
func (p *Pace) NoteSingleAcks(messages int64) { p.noteAcks(messages, min(messages, 1)) }

func (p *Pace) noteAcks(messages, perAck int64) {
	p.NoteDropped(messages)
	p.acked, p.several, p.keptAck = messages > 0, perAck > 1, p.dupsOK.possible(p.state)
	p.dupsOK.noteAck(perAck, p.state)
}

// NoteDropped is NoteAck for expired or rejected messages. A client reports those at once, however it acknowledges the rest.
func (p *Pace) NoteDropped(messages int64) {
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
	committing     time.Duration
	silence        silence
	sinceAck       time.Duration
}

// Sample takes the total time spent sending large messages to the consumer's connection, which does not count against it.
func (p *Pace) Sample(now time.Time, transfer time.Duration) Sample {
	busy := p.busy.read(now)
	mayBeDupsOK := p.dupsOK.possible(p.state)
	silence := p.batches.silence(busy, p.state, p.Transacts, mayBeDupsOK)
	quiet, stalled := elapsed(p.quietSince, now), elapsed(p.owedSince, now)
	if mayBeDupsOK { // a transacted subscriber gives itself away by the transaction that its first message begins
		stalled = max(stalled, min(quiet, p.TransactingFor))
	}
	return Sample{
		At: now, Working: p.state.Working, Quiet: quiet, Stalled: stalled,
		progress: p.progress, busy: busy - p.batches.excused - silence.length, silence: silence,
		transfer: transfer, committing: p.committing.read(now), sinceAck: elapsed(p.lastAck, now),
	}
}
