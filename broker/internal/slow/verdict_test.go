package slow

import (
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
)

var start = time.Unix(1_000_000, 0)

func TestRateIsJudgedOnlyOverTimeWithWork(t *testing.T) {
	rule := &policy.SlowRate{Threshold: 10, CheckPeriod: time.Second}
	for name, c := range map[string]struct {
		acks, backlog  int64
		idle, transfer time.Duration // of the four seconds
		want           Verdict
	}{
		"below the threshold":    {acks: 39, backlog: 100, want: Slow},
		"at the threshold":       {acks: 40, backlog: 100, want: NotSlow},
		"idle half of the time":  {acks: 20, backlog: 100, idle: 2 * time.Second, want: NotSlow},
		"sent large messages":    {acks: 20, backlog: 100, transfer: 2 * time.Second, want: NotSlow},
		"busy for too short":     {backlog: 100, idle: 3500 * time.Millisecond, want: Undecided},
		"too little to do there": {backlog: 9, want: Undecided},
	} {
		var pace Pace
		pace.Update(start, State{})
		check := NewRateCheck(pace.Sample(start, 0))
		pace.Update(start.Add(c.idle), State{Working: true, Holding: true})
		end := start.Add(4 * time.Second)
		pace.NoteSingleAcks(c.acks)
		pace.Update(end, State{Working: true, Holding: true})
		got, rate := check.Check(rule, Period{Length: 4 * time.Second, Backlog: c.backlog, Consumers: 1}, pace.Sample(end, c.transfer), false)
		if got != c.want {
			t.Errorf("%s: the verdict is %d at %g a second, want %d", name, got, rate, c.want)
		}
	}
}

func TestProgressPutsOffAnAbort(t *testing.T) {
	for name, rule := range map[string]*policy.AbortSlow{
		"by its window":  {CheckPeriod: time.Second, MaxDuration: 3 * time.Second},
		"by its silence": {CheckPeriod: time.Second, MaxCount: 3, MaxTimeSinceAck: time.Millisecond},
	} {
		var pace Pace
		var check AbortCheck
		pace.Update(start, State{Working: true, Holding: true})
		for second := 1; second <= 6; second++ {
			now := start.Add(time.Duration(second) * time.Second)
			if second == 3 {
				pace.NoteAck(1)
				pace.Update(now, State{Working: true, Holding: true})
			}
			if abort := check.Check(rule, pace.Sample(now, 0), true); abort != (second == 6) {
				t.Errorf("%s: at second %d abort is %t", name, second, abort)
			}
		}
	}
}
