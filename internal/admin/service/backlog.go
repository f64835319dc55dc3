package service

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

const (
	// oldestTimeout bounds the reads from disk of one call. The next goes on where it stopped.
	oldestTimeout = time.Second
	// A backlog's trend is measured over one to two trendPeriods, or since the last call if that is longer ago.
	trendPeriod = 30 * time.Second
	trendMemory = 10 * time.Minute
)

// A Backlog is what a queue or a subscription holds, and how it develops.
type Backlog struct {
	broker.Backlog
	// DrainSeconds is how long it would take to empty if it went on shrinking as it has lately.
	// It is +Inf if it is not shrinking, and NaN if that is not known. Subscribers that are not durable have none.
	DrainSeconds float64
}

// Backlogs lists the queues and subscriptions, in no order.
func (inst *Instance) Backlogs(ctx context.Context) ([]Backlog, error) {
	ctx, cancel := context.WithTimeout(ctx, oldestTimeout)
	defer cancel()
	backlogs, err := inst.op.Backlogs(ctx)
	if err != nil {
		return nil, err
	}
	return inst.trends.estimate(backlogs), nil
}

// trends remembers the sizes that callers last saw, so a broker that nobody watches spends nothing on them.
type trends struct {
	mu           sync.Mutex
	older, newer *sizes
}

// sizes are never changed. They leave out what is empty.
type sizes struct {
	at time.Time
	of map[backlogKey]int64
}

type backlogKey struct {
	destination            openwire.Destination
	clientID, subscription string
}

func keyOf(b broker.Backlog) backlogKey { return backlogKey{b.Destination, b.ClientID, b.Subscription} }

func (t *trends) estimate(backlogs []broker.Backlog) []Backlog {
	now := time.Now()
	before := t.baseline(now, backlogs)
	all := make([]Backlog, len(backlogs))
	for i, b := range backlogs {
		all[i] = Backlog{b, before.drainSeconds(b, now)}
	}
	return all
}

// baseline returns what to measure against, or nil if nothing is of use.
func (t *trends) baseline(now time.Time, backlogs []broker.Backlog) *sizes {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.newer != nil && now.Sub(t.newer.at) > trendMemory {
		t.older, t.newer = nil, nil
	}
	if t.newer == nil || now.Sub(t.newer.at) >= trendPeriod {
		t.older, t.newer = t.newer, &sizes{now, map[backlogKey]int64{}}
		for _, b := range backlogs {
			if b.Size > 0 {
				t.newer.of[keyOf(b)] = b.Size
			}
		}
	}
	if t.older == nil && now.After(t.newer.at) {
		return t.newer
	}
	return t.older
}

func (s *sizes) drainSeconds(b broker.Backlog, now time.Time) float64 {
	switch {
	case b.Size == 0:
		return 0
	case s == nil || b.Destination.IsTopic() && b.Subscription == "":
		return math.NaN()
	}
	shrunk := s.of[keyOf(b)] - b.Size
	if shrunk <= 0 {
		return math.Inf(1)
	}
	return float64(b.Size) * now.Sub(s.at).Seconds() / float64(shrunk)
}
