package slow

import (
	"slices"
	"time"

	"github.com/amqd/amqd/broker/policy"
)

// A habit is how a consumer has been seen to acknowledge.
type habit uint8

const (
	unknown habit = iota
	singly        // it has acknowledged one message while it held more
	batched       // it has acknowledged several at once, at any time
)

// markSpacing is how close dispatches must be to share a mark.
const markSpacing = 100 * time.Millisecond

// batches keeps a consumer that acknowledges in batches from being blamed for its silence.
//
// Such a client says nothing until its batch ends, although it may long have handled all that it holds.
// So the silence is judged by the ack that ends it. If that ack leaves a message in hand, the consumer has had
// work ever since it was sent that message, and that time counts. The rest is excused.
//
// Its times are readings of the Pace's stopwatch of work.
type batches struct {
	habit   habit
	lastAck time.Duration
	marks   []mark // since lastAck; each but the first took a dispatch, so the prefetch bounds them
	excused time.Duration
}

// A mark is how many messages a consumer had been sent by some time.
type mark struct {
	at   time.Duration
	sent int64
	full bool // they filled its prefetch window, so more may have waited
}

// noteSent follows every change. sent counts all the messages that the consumer has had.
func (b *batches) noteSent(at time.Duration, sent int64, full bool) {
	if b.habit == singly {
		return
	}
	last := len(b.marks) - 1
	switch {
	case last >= 0 && sent <= b.marks[last].sent:
	case last >= 0 && at-b.marks[last].at < markSpacing:
		b.marks[last].sent, b.marks[last].full = sent, full
	default:
		b.marks = append(b.marks, mark{at, sent, full})
	}
}

// noteAck ends a silence. done counts all the messages that have been acknowledged.
// kept says that the ack may end a batch even if it is for one message.
func (b *batches) noteAck(at time.Duration, done int64, several, holdsMore, kept bool) {
	switch {
	case several:
		b.habit = batched
	case holdsMore && b.habit == unknown:
		b.habit = singly
	}
	if b.habit == batched || kept {
		hadWorkFrom := at
		if i := slices.IndexFunc(b.marks, func(m mark) bool { return m.sent > done || m.full }); i >= 0 {
			hadWorkFrom = b.marks[i].at
		}
		b.excused += hadWorkFrom - b.lastAck
	}
	b.lastAck, b.marks = at, b.marks[:0]
}

// A silence is the time with work since the last ack of a consumer that may be in a batch. It does not count yet.
type silence struct {
	length  time.Duration
	batched bool          // the consumer is taken to batch, whatever its worker did before
	fullFor time.Duration // the part in which its window has been full
	unseen  int32
}

// silence gives a consumer that has not yet shown its habit the benefit of the doubt if it uses transactions,
// or may be in DUPS_OK_ACKNOWLEDGE mode.
func (b *batches) silence(at time.Duration, s State, transacts, mayBeDupsOK bool) silence {
	if b.habit == singly || b.habit == unknown && !transacts && !mayBeDupsOK {
		return silence{}
	}
	found := silence{length: at - b.lastAck, batched: b.habit == batched || mayBeDupsOK && !transacts, unseen: s.Unseen}
	if last := len(b.marks) - 1; last >= 0 && s.Full {
		found.fullFor = at - b.marks[last].at
	}
	return found
}

// silenceIsOverdue reports whether no batch can explain the silence any more: the
// consumer has stalled, or at the threshold it would have worked off its full window.
func (s Sample) silenceIsOverdue(rule *policy.SlowRate) bool {
	stalled := rule.StalledAfter > 0 && s.Stalled >= rule.StalledAfter
	return stalled || s.silence.fullFor.Seconds()*rule.Threshold > float64(s.silence.unseen)
}

// withSilence returns the sample with its silence counted as work.
func (s Sample) withSilence() Sample {
	s.busy += s.silence.length
	return s
}
