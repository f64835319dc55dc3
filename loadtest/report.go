package loadtest

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Phase is one stretch of a run.
type Phase string

// The phases, in their order.
const (
	Preparing Phase = "preparing"
	WarmingUp Phase = "warming up"
	Measuring Phase = "measuring"
	Draining  Phase = "draining"
)

// Progress tells how far the current phase has come. Elapsed is zero as the phase begins.
type Progress struct {
	Phase   Phase
	Elapsed time.Duration
	// Operations counts deliveries or browses; while preparing, connections, consumers and stored messages.
	Operations int64
}

// A Report is the outcome of a run. An operation is one delivery or one browse.
type Report struct {
	Options    Options       `json:"options"`
	Elapsed    time.Duration `json:"elapsed_ns"` // the measured time
	Operations int64         `json:"operations"`
	Rate       float64       `json:"rate"` // operations a second
	Latency    Latency       `json:"latency"`
	// Overdue counts the sends or browses that a fixed rate called for and that had not begun by
	// the end. Latency includes them, with the time that they had waited so far.
	Overdue int64  `json:"overdue"`
	Faults  Faults `json:"faults"`
}

// Latency is the time from a send to its delivery, or from opening a browser to closing it.
type Latency struct {
	P50  time.Duration `json:"p50_ns"`
	P90  time.Duration `json:"p90_ns"`
	P99  time.Duration `json:"p99_ns"`
	P999 time.Duration `json:"p999_ns"`
	Max  time.Duration `json:"max_ns"`
}

// Faults count what the broker got wrong over the whole run, warm-up included.
type Faults struct {
	Lost       int64 `json:"lost"`
	Duplicated int64 `json:"duplicated"`
	Reordered  int64 `json:"reordered"` // arrived behind a later message of the same producer
	Foreign    int64 `json:"foreign"`   // not what this run sent or asked for: damaged, or left by another
	Missed     int64 `json:"missed"`    // lookups that did not find a stored message
}

// String lists the faults, or says "none".
func (f Faults) String() string {
	var found []string
	add := func(count int64, kind string) {
		if count != 0 {
			found = append(found, humanize.Comma(count)+" "+kind)
		}
	}
	add(f.Lost, "lost")
	add(f.Duplicated, "duplicated")
	add(f.Reordered, "reordered")
	add(f.Foreign, "foreign")
	add(f.Missed, "missed")
	if found == nil {
		return "none"
	}
	return strings.Join(found, ", ")
}

// String lays the report out for a terminal.
func (r Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "workload  %s\n", r.Options.Workload)
	fmt.Fprintf(&b, "rate      %s/s (%s in %v)\n",
		humanize.CommafWithDigits(r.Rate, 1), humanize.Comma(r.Operations), r.Elapsed.Round(time.Millisecond))
	l := r.Latency
	fmt.Fprintf(&b, "latency   p50 %v, p90 %v, p99 %v, p99.9 %v, max %v\n",
		roundLatency(l.P50), roundLatency(l.P90), roundLatency(l.P99), roundLatency(l.P999), roundLatency(l.Max))
	if r.Overdue > 0 {
		fmt.Fprintf(&b, "overdue   %s had not begun by the end\n", humanize.Comma(r.Overdue))
	}
	fmt.Fprintf(&b, "faults    %v\n", r.Faults)
	return b.String()
}

// roundLatency rounds d to three significant digits.
func roundLatency(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
