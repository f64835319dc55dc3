package service

import (
	"context"
	"sync"
	"time"
)

const (
	// Rates are measured over at least meterLeast, and for a steady reader over one to two meterPeriods.
	meterLeast  = time.Second
	meterPeriod = 5 * time.Second
	meterMemory = time.Minute
)

// A meter turns counters into rates by remembering what its readers last saw.
// So a broker that nobody watches spends nothing on rates.
type meter[K comparable] struct {
	mu           sync.Mutex
	older, newer *sample[K]
	forget       *time.Timer
}

// A sample is never changed.
type sample[K comparable] struct {
	at     time.Time
	counts map[K]int64
}

// baseline returns what to measure against, or nil if nothing is old enough.
// It calls take if a new sample is due.
func (m *meter[K]) baseline(take func() map[K]int64) *sample[K] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newer == nil || time.Since(m.newer.at) >= meterPeriod {
		m.older, m.newer = m.newer, &sample[K]{time.Now(), take()}
	}
	if m.forget == nil {
		m.forget = time.AfterFunc(meterMemory, m.clear)
	}
	m.forget.Reset(meterMemory)
	if m.older == nil && time.Since(m.newer.at) >= meterLeast {
		return m.newer
	}
	return m.older
}

func (m *meter[K]) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.older, m.newer = nil, nil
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
