package service

import (
	"context"
	"hash/maphash"
	"math"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// The charts are drawn from samples of counters that the broker keeps anyway, so a message costs nothing more.
// They take at most 20 MiB: 1.5 KiB for each series, and about 35 bytes for each destination's counters.
const (
	samplePeriod = 30 * time.Second
	sampleSpan   = time.Hour
	ringLength   = 128 // sampleSpan, and a few more
	maxSeries    = 10_000
	maxCounters  = 100_000
)

// Samples is the last hour of the broker or of one destination.
type Samples struct {
	Now           time.Time `json:"now"`
	PeriodSeconds int       `json:"period_seconds"`
	Items         []Sample  `json:"items"`   // the oldest first; a time that was not recorded has none
	Partial       bool      `json:"partial"` // some are missing because too many destinations were in use
}

// A Sample is a depth, and the rates since the sample before. The first of a broker's run has no rates.
type Sample struct {
	Time        time.Time `json:"time"`
	Size        int64     `json:"size"`
	EnqueueRate *float64  `json:"enqueue_rate"`
	DequeueRate *float64  `json:"dequeue_rate"`
}

// A sampler outlives the node's instances, so the time between two shows as a gap.
//
// A destination has a series only while something in it is not zero. One without a
// series was empty and idle in every round that had room for all.
type sampler struct {
	mu     sync.Mutex
	taken  int // rounds so far; round n is at n % ringLength
	rounds [ringLength]round
	totals [ringLength]point
	series map[seriesKey]series
}

type round struct {
	at         time.Time
	span       time.Duration // since the round before; zero for an instance's first
	overflowed bool          // some destination found no room
}

// A point has the messages that came and went during its round's span.
type point struct{ size, enqueued, dequeued uint32 }

type series struct {
	points    *[ringLength]point
	first     int // the round in which it was made
	lastUsed  int // the last round whose point is not zero
	temporary bool
}

// A seriesKey is a hash, so that long names cost no more than short ones.
type seriesKey uint64

var seriesSeed = maphash.MakeSeed()

func seriesKeyOf(d openwire.Destination) seriesKey {
	return seriesKey(maphash.Comparable(seriesSeed, d))
}

type counters struct{ enqueued, dequeued int64 }

// A reading is the counters of one instance at one time. It leaves out those that are zero.
type reading struct {
	at        time.Time
	total     counters
	of        map[seriesKey]counters
	truncated bool // it had no room for some
}

// RecordSamples samples the active broker until ctx ends.
func (n *Node) RecordSamples(ctx context.Context) {
	const look = time.Second // for a new instance
	for ticks := time.Tick(look); ; {
		if inst := n.instance.Load(); inst != nil && time.Since(inst.sampled.at) > samplePeriod-look/2 {
			inst.sample()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (inst *Instance) sample() {
	inst.sampled = inst.node.sampler.add(inst.sampled, inst.Broker.Totals(), inst.Stats())
}

// add records a round, and returns what the instance's next one is measured against.
func (s *sampler) add(before reading, totals broker.DestinationStats, stats []broker.DestinationStats) reading {
	now := reading{at: time.Now(), total: counters{totals.Enqueued, totals.Dequeued}, of: make(map[seriesKey]counters, len(before.of))}
	this := round{at: now.at}
	if !before.at.IsZero() {
		this.span = now.at.Sub(before.at)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pruneLocked(stats)
	var queued int64
	for i := range stats {
		d := &stats[i]
		if d.Destination.IsQueue() {
			queued += d.Size
		}
		key, count := seriesKeyOf(d.Destination), counters{d.Enqueued, d.Dequeued}
		was, known := before.of[key]
		if this.span == 0 {
			was = count
		}
		forgotten := before.truncated && !known && count != (counters{}) && s.series[key].points == nil
		recorded := false
		if !forgotten {
			recorded = s.setLocked(key, d.Destination.IsTemporary(), newPoint(d.Size, was, count))
		}
		this.overflowed = this.overflowed || !recorded
		now.keep(key, count, s.series[key].points != nil)
	}
	s.rounds[s.taken%ringLength] = this
	s.totals[s.taken%ringLength] = newPoint(queued, before.total, now.total)
	s.taken++
	return now
}

// keep always has room for a destination with a series, whose missing point would pass for zero.
func (r *reading) keep(key seriesKey, count counters, hasSeries bool) {
	switch {
	case count == counters{}:
	case hasSeries || len(r.of) < maxCounters:
		r.of[key] = count
	default:
		r.truncated = true
	}
}

func newPoint(size int64, was, is counters) point {
	narrow := func(n int64) uint32 { return uint32(min(max(n, 0), math.MaxUint32)) }
	if is.enqueued < was.enqueued || is.dequeued < was.dequeued { // they were reset
		was = counters{}
	}
	return point{narrow(size), narrow(is.enqueued - was.enqueued), narrow(is.dequeued - was.dequeued)}
}

// pruneLocked clears the new round's points, and drops the series that are all zero or whose temporary destination is gone.
func (s *sampler) pruneLocked(stats []broker.DestinationStats) {
	temporary := map[seriesKey]bool{}
	for i := range stats {
		if d := stats[i].Destination; d.IsTemporary() {
			temporary[seriesKeyOf(d)] = true
		}
	}
	for key, each := range s.series {
		each.points[s.taken%ringLength] = point{}
		if s.taken-each.lastUsed >= ringLength || each.temporary && !temporary[key] {
			delete(s.series, key)
		}
	}
}

// setLocked reports whether there was room.
func (s *sampler) setLocked(key seriesKey, temporary bool, p point) bool {
	if p == (point{}) {
		return true
	}
	each, found := s.series[key]
	if !found {
		if len(s.series) >= maxSeries {
			return false
		}
		each = series{points: new([ringLength]point), first: s.taken, temporary: temporary}
	}
	each.points[s.taken%ringLength], each.lastUsed = p, s.taken
	if s.series == nil {
		s.series = map[seriesKey]series{}
	}
	s.series[key] = each
	return true
}

// BrokerSamples returns the messages in all queues, and the rates of Totals.
func (inst *Instance) BrokerSamples() Samples { return inst.node.sampler.ofBroker() }

// DestinationSamples returns those of a queue or a topic that exists.
func (inst *Instance) DestinationSamples(name openwire.Destination) (Samples, error) {
	if _, err := inst.Stat(name); err != nil {
		return Samples{}, err
	}
	return inst.node.sampler.ofDestination(name), nil
}

func (s *sampler) ofBroker() Samples {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listLocked(series{points: &s.totals})
}

func (s *sampler) ofDestination(name openwire.Destination) Samples {
	s.mu.Lock()
	defer s.mu.Unlock()
	each, found := s.series[seriesKeyOf(name)]
	if !found {
		each = series{points: new([ringLength]point), first: s.taken}
	}
	return s.listLocked(each)
}

func (s *sampler) listLocked(each series) Samples {
	all := Samples{Now: time.Now(), PeriodSeconds: int(samplePeriod.Seconds()), Items: []Sample{}}
	for n := max(s.taken-ringLength, 0); n < s.taken; n++ {
		r, p := s.rounds[n%ringLength], each.points[n%ringLength]
		switch {
		case all.Now.Sub(r.at) > sampleSpan:
		case n < each.first && r.overflowed:
			all.Partial = true
		case r.span == 0:
			all.Items = append(all.Items, Sample{Time: r.at, Size: int64(p.size)})
		default:
			seconds := r.span.Seconds()
			all.Items = append(all.Items, Sample{r.at, int64(p.size), new(float64(p.enqueued) / seconds), new(float64(p.dequeued) / seconds)})
		}
	}
	return all
}
