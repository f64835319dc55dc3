package loadtest

import (
	"testing"
	"testing/synctest"
	"time"
)

// playStalling runs ten seconds of an operation that takes 1 ms, but once, at stallAt, two seconds.
func playStalling(t *testing.T, rate float64, stallAt time.Duration) (report Report) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r, err := newRun(t.Context(), Options{Workload: "churn", Brokers: []string{"unused"}, Rate: rate, Duration: 10 * time.Second})
		if err != nil {
			t.Fatal(err)
		}
		defer r.close()
		meter, stalled := r.meters.take(), false
		r.workers = []worker{{meter: meter, operate: func(from time.Duration) error {
			if time.Sleep(time.Millisecond); !stalled && r.now() >= stallAt {
				stalled = true
				time.Sleep(2 * time.Second)
			}
			meter.completed(r.now() - from)
			return nil
		}}}
		if report, err = r.measureAndDrain(); err != nil {
			t.Fatal(err)
		}
	})
	return report
}

func wantNear(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > want/10 {
		t.Errorf("%s is %v, want about %v", what, got, want)
	}
}

func TestFixedRateChargesAStallToAllThatItDelayed(t *testing.T) {
	report := playStalling(t, 100, 3*time.Second)
	if report.Rate < 99.8 || report.Rate > 100.2 {
		t.Errorf("rate is %v, want 100", report.Rate)
	}
	// A fifth of the operations fell due in the stall, and waited evenly from two seconds to none.
	wantNear(t, "p50", report.Latency.P50, time.Millisecond)
	wantNear(t, "p90", report.Latency.P90, 1100*time.Millisecond)
	wantNear(t, "p99", report.Latency.P99, 1900*time.Millisecond)
}

func TestStallAtTheEndIsNotOmitted(t *testing.T) {
	report := playStalling(t, 100, 9*time.Second)
	if report.Overdue != 200 {
		t.Errorf("%d operations are overdue, want 200", report.Overdue)
	}
	wantNear(t, "p99", report.Latency.P99, 1900*time.Millisecond)
}

func TestWithoutARateOnlyTheStalledOperationIsSlow(t *testing.T) {
	report := playStalling(t, 0, 3*time.Second)
	wantNear(t, "p99.9", report.Latency.P999, time.Millisecond)
	wantNear(t, "max", report.Latency.Max, 2*time.Second)
}
