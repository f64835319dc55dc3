package broker

import "time"

// pace measures how one consumer gets on. Its Consumer's mu guards it.
type pace struct {
	progress int64         // messages that have left its window
	busy     time.Duration // in total, until since
	since    time.Time     // when it last got work; zero while it has none
	// quietSince is its last ack, or the dispatch that ended its idleness; zero while it holds nothing.
	quietSince time.Time
	lastAck    time.Time // or when it was first watched
}

func (p *pace) update(now time.Time, working, holding bool) {
	switch {
	case working && p.since.IsZero():
		p.since = now
	case !working && !p.since.IsZero():
		p.busy += now.Sub(p.since)
		p.since = time.Time{}
	}
	if p.lastAck.IsZero() {
		p.lastAck = now
	}
	if !holding {
		p.quietSince = time.Time{}
	} else if p.quietSince.IsZero() {
		p.quietSince = now
	}
}

// heard notes an ack; update follows it.
func (p *pace) heard(messages int64) {
	p.progress += messages
	p.quietSince, p.lastAck = time.Time{}, time.Time{}
}

// A reading is a consumer's pace at one moment.
type reading struct {
	progress    int64
	busy, quiet time.Duration
	transfer    time.Duration // spent sending large messages to its connection
	sinceAck    time.Duration
	working     bool
	prefetch    int32
}

func (c *Consumer) read(now time.Time) reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pace == nil {
		c.pace = new(pace)
		c.updateCreditLocked()
	}
	p := c.pace
	r := reading{progress: p.progress, busy: p.busy, working: !p.since.IsZero(), prefetch: c.prefetch}
	r.sinceAck = now.Sub(p.lastAck)
	r.transfer = time.Duration(c.conn.outbox.transferNanos.Load())
	if r.working {
		r.busy += now.Sub(p.since)
	}
	if !p.quietSince.IsZero() {
		r.quiet = now.Sub(p.quietSince)
	}
	return r
}
