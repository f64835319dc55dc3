package broker

import (
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// maxParkedBytes is how much of one connection's sending may wait for space
	// before the connection is no longer read, acknowledgements and all.
	maxParkedBytes = 16 << 20
	// minParkedBytes replaces it while the sends of all connections fill their part of memory.
	minParkedBytes = 16 << 10
	// parkedStepBytes is what a held-back commit counts for.
	parkedStepBytes = 1024
	// spaceRetry notices space that nothing announces, such as a disk's.
	spaceRetry = time.Second
	// Space that any queue frees wakes every held send. One that has been woken in
	// vain maxMisses times pauses between tries, so that it does not slow the others.
	maxMisses = 16
	missPause = 50 * time.Millisecond
)

// parking holds a connection's sends that wait for space. Each destination has
// a line of its own, so that a full one holds up no other; so has each
// transaction, whose commit waits behind its sends. Connection.mu guards it.
type parking struct {
	b       *Broker
	lines   map[lineKey]*line
	bytes   int
	spilled int           // the bytes of their bodies that are in the spill
	shrunk  chan struct{} // closed when bytes falls; nil if nobody waits for that
}

type lineKey struct {
	tx          *transaction
	destination openwire.Destination
}

type line struct {
	steps []step
}

// A step is a send, or else what a transaction does after its sends.
type step struct {
	send
	then    func(*Turn)
	since   time.Time
	bytes   int
	spilled *store.Ref // where the send's body is, if not in its message
}

func (s step) size() int {
	if s.msg == nil {
		return parkedStepBytes
	}
	return int(memorySize(s.msg))
}

func (s send) line() lineKey {
	if s.tx != nil {
		return lineKey{tx: s.tx}
	}
	return lineKey{destination: s.msg.Destination}
}

func (p *parking) holds(key lineKey) bool { return len(p.lines) > 0 && p.lines[key] != nil }

func (p *parking) add(l *line, s step) {
	s.bytes = s.size()
	l.steps = append(l.steps, s)
	p.bytes += s.bytes
	p.b.budget.Memory.AddBlocked(int64(s.bytes))
	if s.spilled != nil {
		p.spilled += int(s.spilled.Size)
	}
}

func (p *parking) free(s step) {
	p.bytes -= s.bytes
	p.b.budget.Memory.AddBlocked(-int64(s.bytes))
	if s.spilled != nil {
		p.spilled -= int(s.spilled.Size)
		p.b.removeSpilled(*s.spilled)
	}
	if p.shrunk != nil {
		close(p.shrunk)
		p.shrunk = nil
	}
}

// park puts s in its line. An obstacle starts the line, unless it is to be refused at once.
// It reports false if s waits in memory that held sends have no room for.
func (c *Connection) park(t *Turn, s send, o *obstacle) (fits bool) {
	key := s.line()
	if o != nil {
		c.reportFull(t, s, o)
		if wait, limited := c.patience(o); limited && wait == 0 {
			s.refuse(t, o)
			return true
		}
		if c.parking.lines == nil {
			c.parking.lines = map[lineKey]*line{}
		}
		l := new(line)
		c.parking.lines[key] = l
		c.b.spawn(func(t *Turn) { c.drain(t, key, l) })
	}
	held := step{send: s, since: time.Now()}
	fits = c.b.budget.Memory.BlockedFits(memorySize(s.msg))
	if !fits {
		fits = c.spillHeld(&held)
	}
	c.parking.add(c.parking.lines[key], held)
	return fits
}

// afterSends runs then once none of a transaction's sends is held back.
func (c *Connection) afterSends(t *Turn, tx *transaction, then func(*Turn)) {
	if key := (lineKey{tx: tx}); c.parking.holds(key) {
		c.parking.add(c.parking.lines[key], step{then: then})
	} else {
		then(t)
	}
}

func (c *Connection) reportFull(t *Turn, s send, o *obstacle) {
	c.b.spaceLog.Warn(c.b.log, "a producer has run out of space", logrus.Fields{"client": c.info.ClientID, "error": o})
	wanted := o.dest.policy.Advisories
	if !wanted.Full && !wanted.FastProducer {
		return
	}
	event := FullEvent{Destination: o.dest.name, Advisories: wanted, Connection: c, Resource: resourceNames[o.in], UsedBytes: o.used}
	if p := c.producer(s.msg.ProducerID); p != nil {
		event.Producer = p.info
	}
	t.report(event)
}

// drain retries a line's steps whenever space is freed, until none is left.
func (c *Connection) drain(t *Turn, key lineKey, l *line) {
	timer := time.NewTimer(spaceRetry)
	defer timer.Stop()
	for misses := 0; ; {
		freed := c.b.budget.Freed()
		lease, err := c.reserveReload(l)
		if err != nil {
			return
		}
		var wait time.Duration
		more := false
		_ = c.doIn(t, func(t *Turn) error { // a closed connection has nothing parked
			wait, more = c.step(t, key, l)
			return nil
		})
		t.Flush()
		if wait == 0 {
			c.b.waitForDisk(t)
		}
		lease.Release()
		if !more {
			return
		}
		if wait == 0 {
			c.b.waitForPlaces(t)
			misses = 0
			continue
		}
		if misses > maxMisses {
			pause := min(wait, missPause)
			c.b.pause(pause)
			wait -= pause
		}
		timer.Reset(wait)
		select {
		case <-freed:
			misses++
		case <-timer.C:
			misses = 0
		case <-c.gone:
		case <-c.b.done:
			return
		}
	}
}

// step tries the first of a line, and returns how long to wait before the next try.
func (c *Connection) step(t *Turn, key lineKey, l *line) (wait time.Duration, more bool) {
	if len(l.steps) == 0 {
		return 0, false
	}
	s := l.steps[0]
	if s.then != nil {
		s.then(t)
	} else if o := c.retry(t, s); o != nil {
		c.b.reclaimSoon()
		patience, limited := c.patience(o)
		if !limited {
			return spaceRetry, true
		}
		if left := patience - time.Since(s.since); left > 0 {
			return min(left, spaceRetry), true
		}
		s.refuse(t, o)
	}
	l.steps[0], l.steps = step{}, l.steps[1:]
	c.parking.free(s)
	if len(l.steps) == 0 {
		delete(c.parking.lines, key)
	}
	return 0, len(l.steps) > 0
}

// waitForParking blocks until at most limit bytes are held back, or the client has gone.
func (c *Connection) waitForParking(limit int) {
	for {
		c.mu.Lock()
		if c.parking.bytes+c.parking.spilled <= limit {
			c.mu.Unlock()
			return
		}
		shrunk := make(chan struct{})
		c.parking.shrunk = shrunk
		c.mu.Unlock()
		c.turn.Flush()
		select {
		case <-shrunk:
		case <-c.outbox.Done():
			return
		}
	}
}

// dropLine forgets the sends of a transaction that is rolled back.
func (c *Connection) dropLine(t *Turn, tx *transaction) {
	key := lineKey{tx: tx}
	if !c.parking.holds(key) {
		return
	}
	l := c.parking.lines[key]
	for _, s := range l.steps {
		c.parking.free(s)
		if s.then != nil {
			s.then(t) // finds the transaction over, and says so
		} else {
			s.done(t, nil)
		}
	}
	l.steps = nil
	delete(c.parking.lines, key)
}

// dropParked gives up on the sends of a client that has gone. None was confirmed.
func (c *Connection) dropParked() {
	sends := 0
	for _, l := range c.parking.lines {
		sends += len(l.steps)
		for _, s := range l.steps {
			c.parking.free(s)
		}
		l.steps = nil
	}
	c.parking.lines = nil
	if sends > 0 {
		c.b.log.WithFields(logrus.Fields{"client": c.info.ClientID, "messages": sends}).
			Warn("a client left while its unconfirmed sends waited for space; they are dropped")
	}
}
