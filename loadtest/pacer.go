package loadtest

import "time"

// A pacer keeps one worker to its share of a fixed rate. Times count from epoch.
//
// The schedule never slips: after a stall the worker catches up, and each late operation is timed
// from when it was due. Timing it from when it began would hide the stall from all operations but
// one, which is known as coordinated omission.
type pacer struct {
	epoch    time.Time
	first    time.Duration // when the first operation is due
	interval float64       // nanoseconds between operations
	begun    int64
	woke     time.Duration // the end of the last sleep
}

// newPacer paces one of several workers that take turns to make up rate, from now on.
func newPacer(epoch time.Time, rate float64, worker, workers int) *pacer {
	gap := float64(time.Second) / rate
	return &pacer{epoch: epoch, first: later(time.Since(epoch), gap*float64(worker)), interval: gap * float64(workers)}
}

// later adds without overflow, however low the rate.
func later(t time.Duration, nanos float64) time.Duration {
	return t + time.Duration(min(nanos, 1<<62))
}

func (p *pacer) due(operation int64) time.Duration {
	return later(p.first, p.interval*float64(operation))
}

// wait returns once the next operation is due, with the time from which its latency counts.
func (p *pacer) wait(stop <-chan struct{}) (from time.Duration, ok bool) {
	due := p.due(p.begun)
	if early := due - time.Since(p.epoch); early > 0 {
		if !sleep(early, stop) {
			return 0, false
		}
		p.woke = time.Since(p.epoch)
	}
	// A timer fires up to a millisecond late, and that is no fault of the broker's.
	return max(due, p.woke), true
}

// recordOverdue charges m with the wait of each operation that is due and has not begun, and counts them.
func (p *pacer) recordOverdue(m *meter) int64 {
	now := time.Since(p.epoch)
	behind := now - p.due(p.begun)
	if behind < 0 {
		return 0
	}
	overdue := int64(float64(behind)/p.interval) + 1
	step := max(1, overdue/1000) // a hopeless rate leaves too many to record singly
	for i := int64(0); i < overdue; i += step {
		m.recordWait(now-p.due(p.begun+i), min(step, overdue-i))
	}
	return overdue
}

// sleep reports whether d passed before stop was closed.
func sleep(d time.Duration, stop <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-stop:
		return false
	}
}
