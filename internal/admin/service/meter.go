package service

import (
	"context"
	"sync"
	"time"
)

const (
	// Rates are measured over at least meterLeast, and at most the last two meterPeriods.
	meterLeast  = time.Second
	meterPeriod = 5 * time.Second
	meterMemory = time.Minute
)

// A meter turns counters into rates. It samples them from a first reading until nobody has
// read it for meterMemory, so a broker that nobody watches spends nothing on rates.
type meter[K comparable] struct {
	mu           sync.Mutex
	older, newer *sample[K]
	readAt       time.Time
}

// A sample is never changed.
type sample[K comparable] struct {
	at     time.Time
	counts map[K]int64
}

// baseline returns what to measure against, or nil if nothing is old enough.
// take reads the counters, and may be called again on another goroutine.
func (m *meter[K]) baseline(take func() map[K]int64) *sample[K] {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readAt = time.Now()
	if m.newer == nil {
		m.sampleLocked(take)
	}
	if m.older == nil && time.Since(m.newer.at) >= meterLeast {
		return m.newer
	}
	return m.older
}

// sampleLocked goes on between readings, or the next would be an average since the last.
func (m *meter[K]) sampleLocked(take func() map[K]int64) {
	m.older, m.newer = m.newer, &sample[K]{time.Now(), take()}
	time.AfterFunc(meterPeriod, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if time.Since(m.readAt) < meterMemory {
			m.sampleLocked(take)
		} else {
			m.older, m.newer = nil, nil
		}
	})
}

// rate returns how fast a counter has grown, a second. A nil sample gives nil.
func (s *sample[K]) rate(key K, count int64) *float64 {
	if s == nil {
		return nil
	}
	if before := s.counts[key]; before <= count { // or it was reset
		count -= before
	}
	return new(float64(count) / time.Since(s.at).Seconds())
}

// measured calls read, and if that had no baseline and wait is set, again once it has.
func measured[T any](ctx context.Context, wait bool, read func() ([]T, bool)) []T {
	items, ok := read()
	if ok || !wait || len(items) == 0 {
		return items
	}
	select {
	case <-time.After(meterLeast):
		items, _ = read()
	case <-ctx.Done():
	}
	return items
}
