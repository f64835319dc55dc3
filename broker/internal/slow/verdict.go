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
	needed := threshold * float64(p.Consumers)
	return float64(p.Arrivals)/p.Length.Seconds() >= needed || float64(p.Backlog) >= needed
}

// A RateCheck applies a policy.SlowRate to one consumer.
type RateCheck struct {
	baseline Sample        // where the measurement began
	unpulled time.Duration // time since then in which messages waited and it did not pull
	lagging  bool          // that was so at the last check
}

// NewRateCheck measures from a first sample.
func NewRateCheck(first Sample) RateCheck { return RateCheck{baseline: first} }

// Check compares the consumer's rate, in messages a second, with the threshold. lagging
// says that the consumer has no prefetch, and that a message waits which it has not pulled.
func (c *RateCheck) Check(rule *policy.SlowRate, period Period, now Sample, lagging bool) (_ Verdict, rate float64) {
	if lagging && c.lagging {
		c.unpulled += period.Length
	}
	c.lagging = lagging

	busy := max(now.busy-c.baseline.busy, c.unpulled) - (now.transfer - c.baseline.transfer)
	rate = float64(now.progress-c.baseline.progress) / busy.Seconds()
	enoughWork := period.hasEnoughWork(rule.Threshold)
	// Two messages' time, so that one ack falling either side of a check decides nothing.
	judged := enoughWork && busy >= rule.CheckPeriod && busy.Seconds() >= 2/rule.Threshold
	if judged || !enoughWork {
		c.baseline = now
		c.unpulled = 0
	}
	switch {
	case judged && rate < rule.Threshold:
		return Slow, rate
	case judged, !now.working && !lagging:
		return NotSlow, rate
	}
	return Undecided, rate
}

// Silence judges a consumer by the rule's MaxTimeSinceAck, if it has one.
func Silence(rule *policy.AbortSlow, now Sample) Verdict {
	switch limit := rule.MaxTimeSinceAck; {
	case limit == 0:
		return Undecided
	case now.quiet > limit, rule.IncludeIdle && now.sinceAck > limit:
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
