package slow

import (
	"time"

	"github.com/amqd/amqd/broker/policy"
)

// A Verdict is the result of one check.
type Verdict uint8

// The verdicts.
const (
	Undecided Verdict = iota // the last one stands
	NotSlow
	Slow
)

// A Period is what a queue has had to do since its last check of rates.
type Period struct {
	Length    time.Duration
	Arrivals  int64 // messages
	Backlog   int64 // messages that wait or are in flight at its end
	Consumers int
}

// hasEnoughWork reports whether good consumers could reach the threshold.
func (p Period) hasEnoughWork(threshold float64) bool {
	needed := threshold * float64(max(p.Consumers, 1))
	return float64(p.Arrivals)/p.Length.Seconds() >= needed || float64(p.Backlog) >= needed
}

// A RateCheck applies a policy.SlowRate to one worker: a consumer, and those that follow it one after another.
type RateCheck struct {
	last       Sample // of the latest consumer
	lagging    bool   // at that sample, a message waited that it had not pulled
	successive bool   // it has had more than one consumer
	leftWork   bool   // the last that closed had more to do
	noBatches  bool   // the last that took any message acknowledged no batch

	progress int64         // since the last verdict
	busy     time.Duration // likewise
	hadWork  bool          // at some time since the last check

	taken  int64    // messages since the last check
	recent *float64 // messages a second between the last two checks
}

// NewRateCheck measures from a first sample.
func NewRateCheck(first Sample) RateCheck { return RateCheck{last: first} }

// Successive reports whether the worker has had more than one consumer.
func (c *RateCheck) Successive() bool { return c.successive }

// Recent returns the messages a second in the last period, idle time included, or nil before the first check.
func (c *RateCheck) Recent() *float64 { return c.recent }

// Leave takes the last sample of a consumer that closes. leftWork says that there was more for it to do.
func (c *RateCheck) Leave(last Sample, leftWork bool) {
	if last.progress > 0 {
		c.noBatches = !last.silence.batched
	}
	if !last.silence.batched {
		last = last.withSilence()
	}
	c.add(last, false)
	c.leftWork = leftWork
}

// Follow goes on with the worker's next consumer. pause is the time before it in which work waited.
func (c *RateCheck) Follow(first Sample, pause time.Duration) {
	c.last, c.successive = first, true
	c.busy += pause
}

func (c *RateCheck) add(now Sample, lagging bool) {
	busy := max(now.busy-c.last.busy, 0) // an ack may excuse a silence that has been counted
	if lagging && c.lagging {
		busy = now.At.Sub(c.last.At) - (now.committing - c.last.committing)
	}
	c.hadWork = c.hadWork || busy > 0
	c.busy += busy - (now.transfer - c.last.transfer)
	c.progress += now.progress - c.last.progress
	c.taken += now.progress - c.last.progress
	c.last, c.lagging = now, lagging
}

// Check compares the worker's rate, in messages a second, with the threshold. lagging says
// that its consumer has no prefetch, and that a message waits which it has not pulled.
func (c *RateCheck) Check(rule *policy.SlowRate, period Period, now Sample, lagging bool) (_ Verdict, rate float64) {
	if now.silenceIsOverdue(rule) || c.noBatches && !now.silence.batched {
		now = now.withSilence()
	}
	c.add(now, lagging)
	return c.judge(rule, period, now.Working || lagging)
}

// CheckAbsent is Check for a worker that has left. One that has never come back may be gone for good, and is not judged.
func (c *RateCheck) CheckAbsent(rule *policy.SlowRate, period Period) (_ Verdict, rate float64) {
	if !c.successive {
		return Undecided, 0
	}
	return c.judge(rule, period, c.leftWork)
}

func (c *RateCheck) judge(rule *policy.SlowRate, period Period, hasWork bool) (_ Verdict, rate float64) {
	enoughWork := period.hasEnoughWork(rule.Threshold)
	// Two messages' time, so that one ack falling either side of a check decides nothing.
	judged := enoughWork && c.busy >= rule.CheckPeriod && c.busy.Seconds() >= 2/rule.Threshold
	if judged {
		rate = float64(c.progress) / c.busy.Seconds()
	}
	if judged || !enoughWork {
		c.progress, c.busy = 0, 0
	}
	// A new consumer has nothing for a moment, or until a neighbour returns what it has prefetched.
	betweenMessages := c.successive && c.hadWork && period.Backlog > 0
	c.recent = new(float64(c.taken) / period.Length.Seconds())
	c.hadWork, c.taken = false, 0
	switch {
	case judged && rate < rule.Threshold:
		return Slow, rate
	case judged, !hasWork && !betweenMessages:
		return NotSlow, rate
	}
	return Undecided, rate
}

// Silence judges a consumer by the rule's MaxTimeSinceAck, if it has one.
func Silence(rule *policy.AbortSlow, now Sample) Verdict {
	switch limit := rule.MaxTimeSinceAck; {
	case limit == 0:
		return Undecided
	case now.Quiet > limit, rule.IncludeIdle && now.sinceAck > limit:
		return Slow
	}
	return NotSlow
}

// An AbortCheck applies a policy.AbortSlow to one consumer. The zero value is ready for use.
type AbortCheck struct {
	progress int64 // at the last check
	checks   int   // in a row that found it stalled
	episodes int
}

// NoteEpisode counts a time that the consumer has become slow.
func (c *AbortCheck) NoteEpisode() { c.episodes++ }

// Check reports whether the consumer has been stalled for too long, or slow too often. Without
// a MaxTimeSinceAck it is stalled if windowFull is set and it has made no progress since the last check.
func (c *AbortCheck) Check(rule *policy.AbortSlow, now Sample, windowFull bool) (abort bool) {
	stalled := windowFull && now.progress == c.progress
	if rule.MaxTimeSinceAck > 0 {
		stalled = Silence(rule, now) == Slow
	}
	c.progress = now.progress
	if !stalled {
		c.checks = 0
		return false
	}
	c.checks++
	count := c.episodes
	if rule.MaxTimeSinceAck > 0 {
		count = c.checks
	}
	tooLong := rule.MaxDuration > 0 && time.Duration(c.checks)*rule.CheckPeriod >= rule.MaxDuration
	tooOften := rule.MaxCount > 0 && count >= rule.MaxCount
	return tooLong || tooOften
}
