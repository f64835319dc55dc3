package loadtest

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const longestLatency = time.Hour

// A meter counts operations and their latencies.
type meter struct {
	mu         sync.Mutex
	operations int64
	latencies  *hdrhistogram.Histogram
}

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(int64(100*time.Nanosecond), int64(longestLatency), 3)
}

// completed counts one operation.
func (m *meter) completed(latency time.Duration) {
	m.mu.Lock()
	m.operations++
	m.recordLocked(latency, 1)
	m.mu.Unlock()
}

// recordWait adds the latency of operations that never began.
func (m *meter) recordWait(latency time.Duration, count int64) {
	m.mu.Lock()
	m.recordLocked(latency, count)
	m.mu.Unlock()
}

func (m *meter) recordLocked(latency time.Duration, count int64) {
	_ = m.latencies.RecordValues(int64(min(max(latency, 0), longestLatency)), count) // fails only out of range
}

// meters are shared out among a run's goroutines: few enough to keep thousands of connections
// small, and enough that they seldom wait for each other.
type meters struct {
	all  [16]meter
	next int
}

func newMeters() *meters {
	ms := new(meters)
	for i := range ms.all {
		ms.all[i].latencies = newHistogram()
	}
	return ms
}

func (ms *meters) take() *meter {
	ms.next++
	return &ms.all[ms.next%len(ms.all)]
}

func (ms *meters) each(visit func(*meter)) {
	for i := range ms.all {
		m := &ms.all[i]
		m.mu.Lock()
		visit(m)
		m.mu.Unlock()
	}
}

func (ms *meters) operations() (total int64) {
	ms.each(func(m *meter) { total += m.operations })
	return total
}

func (ms *meters) forgetLatencies() {
	ms.each(func(m *meter) { m.latencies.Reset() })
}

func (ms *meters) latency() Latency {
	sum := newHistogram()
	ms.each(func(m *meter) { sum.Merge(m.latencies) })
	at := func(percentile float64) time.Duration { return time.Duration(sum.ValueAtPercentile(percentile)) }
	return Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}
