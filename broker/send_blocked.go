package broker

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// maxBlockedBytes is how much of one connection's sending may wait for space
	// before the connection is no longer read, acknowledgements and all.
	maxBlockedBytes = 16 << 20
	// minBlockedBytes replaces it while the sends of all connections fill their part of memory.
	minBlockedBytes = 16 << 10
	// blockedStepBytes is what a blocked commit counts for.
	blockedStepBytes = 1024
	// spaceRetry is how often to look for space that nothing announces, such as free disk space.
	spaceRetry = time.Second
	// Space that any queue frees wakes every blocked send. One that has been woken in
	// vain maxMisses times pauses between tries, so that it does not slow the others.
	maxMisses = 16
	missPause = 50 * time.Millisecond
)

// blockedSends holds a connection's sends that wait for space. Each destination has
// its own sendQueue, so that a full one delays no other. So does each transaction,
// whose commit waits behind its sends. Connection.mu guards it.
type blockedSends struct {
	b       *Broker
	queues  map[sendQueueKey]*sendQueue
	bytes   int
	spilled int           // the bytes of their bodies that are in the spill
	shrunk  chan struct{} // closed when bytes falls; nil if nobody waits for that
}

type sendQueueKey struct {
	tx          *transaction
	destination openwire.Destination
}

type sendQueue struct {
	steps []step
	full  *destination // that had no space for the first step
	cause *limitError  // the latest, for an operator to see
}

// A step is a blocked send, or else a command of a transaction, such as its commit, that waits behind its sends.
type step struct {
	send
	producerID openwire.ProducerID // the message itself is given away before the step ends
	then       func(*Deferred)
	since      time.Time
	bytes      int
	spilled    *store.Ref   // where the send's body is, if not in its message
	full       *destination // counts the send as blocked
}

func (s step) size() int {
	if s.msg == nil {
		return blockedStepBytes
	}
	return int(memorySize(s.msg))
}

func (s send) queueKey() sendQueueKey {
	if s.tx != nil {
		return sendQueueKey{tx: s.tx}
	}
	return sendQueueKey{destination: s.msg.Destination}
}

func (bs *blockedSends) has(key sendQueueKey) bool {
	return len(bs.queues) > 0 && bs.queues[key] != nil
}

func (bs *blockedSends) add(sq *sendQueue, s step) {
	s.bytes = s.size()
	if s.msg != nil {
		s.full = sq.full
		s.full.blockedSends.Add(1)
	}
	sq.steps = append(sq.steps, s)
	bs.bytes += s.bytes
	bs.b.budget.Memory.AddBlocked(int64(s.bytes))
	if s.spilled != nil {
		bs.spilled += int(s.spilled.Size)
	}
}

func (bs *blockedSends) free(s step) {
	if s.full != nil {
		s.full.endBlock(time.Since(s.since))
	}
	bs.bytes -= s.bytes
	bs.b.budget.Memory.AddBlocked(-int64(s.bytes))
	if s.spilled != nil {
		bs.spilled -= int(s.spilled.Size)
		bs.b.removeSpilled(*s.spilled)
	}
	if bs.shrunk != nil {
		close(bs.shrunk)
		bs.shrunk = nil
	}
}

// block adds s to its sendQueue. noSpace is nil if that queue exists already. Otherwise block
// starts the queue, or refuses s if it may not wait. It reports false if s stays in
// memory although the budget for blocked sends has no room for it.
func (c *Connection) block(work *Deferred, s send, noSpace *limitError) (fits bool) {
	key := s.queueKey()
	if noSpace != nil {
		c.reportFull(work, s, noSpace)
		if wait, limited := c.timeout(noSpace); limited && wait == 0 {
			s.refuse(work, noSpace)
			return true
		}
		if c.blocked.queues == nil {
			c.blocked.queues = map[sendQueueKey]*sendQueue{}
		}
		sq := &sendQueue{full: noSpace.dest, cause: noSpace}
		c.blocked.queues[key] = sq
		c.b.spawn(func(work *Deferred) { c.drain(work, key, sq) })
	}
	blocked := step{send: s, producerID: s.msg.ProducerID, since: time.Now()}
	fits = c.b.budget.Memory.BlockedFits(memorySize(s.msg))
	if !fits {
		fits = c.spillBlocked(&blocked)
	}
	c.blocked.add(c.blocked.queues[key], blocked)
	return fits
}

// afterSends runs then once none of a transaction's sends is blocked.
func (c *Connection) afterSends(work *Deferred, tx *transaction, then func(*Deferred)) {
	if key := (sendQueueKey{tx: tx}); c.blocked.has(key) {
		c.blocked.add(c.blocked.queues[key], step{then: then})
	} else {
		then(work)
	}
}

func (c *Connection) reportFull(work *Deferred, s send, noSpace *limitError) {
	c.b.spaceLog.Warn(c.b.log, "a producer has run out of space", logrus.Fields{"client": c.info.ClientID, "error": noSpace})
	if !noSpace.dest.reports(FullEvents) {
		return
	}
	event := FullEvent{
		Destination: noSpace.dest.name,
		Policy:      noSpace.dest.policy(),
		Connection:  c,
		Resource:    resourceNames[noSpace.in],
		UsedBytes:   noSpace.used,
	}
	if p := c.producer(s.msg.ProducerID); p != nil {
		event.Producer = p.info
	}
	work.report(event)
}

// drain retries a sendQueue's steps whenever space is freed, until none is left.
func (c *Connection) drain(work *Deferred, key sendQueueKey, sq *sendQueue) {
	timer := time.NewTimer(spaceRetry)
	defer timer.Stop()
	for misses := 0; ; {
		freed := c.b.budget.Freed()
		lease, err := c.reserveReload(sq)
		if err != nil {
			return
		}
		var wait time.Duration
		more := false
		_ = c.doIn(work, func(work *Deferred) error { // a closed connection has no blocked sends
			wait, more = c.tryFirstStep(work, key, sq)
			return nil
		})
		work.Flush()
		if wait == 0 {
			c.b.waitForDisk(work)
		}
		lease.Release()
		if !more {
			return
		}
		if wait == 0 {
			c.b.waitForUnconfirmed(work)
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
		case <-c.unregistered:
		case <-c.b.done:
			return
		}
	}
}

// tryFirstStep tries the first step of sq. It returns how long to wait before the next try, and whether steps remain.
func (c *Connection) tryFirstStep(work *Deferred, key sendQueueKey, sq *sendQueue) (wait time.Duration, more bool) {
	if len(sq.steps) == 0 {
		return 0, false
	}
	s := sq.steps[0]
	var noSpace *limitError
	if s.then != nil {
		s.then(work)
	} else {
		noSpace = c.retrySend(work, s)
	}
	if noSpace != nil {
		sq.cause = noSpace
		c.b.reclaimSoon()
		timeout, limited := c.timeout(noSpace)
		if !limited {
			return spaceRetry, true
		}
		if left := timeout - time.Since(s.since); left > 0 {
			return min(left, spaceRetry), true
		}
		s.refuse(work, noSpace)
	}
	sq.steps[0] = step{}
	sq.steps = sq.steps[1:]
	c.blocked.free(s)
	c.countBlocked(s)
	if len(sq.steps) == 0 {
		delete(c.blocked.queues, key)
	}
	return 0, len(sq.steps) > 0
}

// waitForBlockedSends waits until at most limit bytes are blocked, or the client has gone.
func (c *Connection) waitForBlockedSends(limit int) {
	for {
		c.mu.Lock()
		if c.blocked.bytes+c.blocked.spilled <= limit {
			c.mu.Unlock()
			return
		}
		shrunk := make(chan struct{})
		c.blocked.shrunk = shrunk
		c.mu.Unlock()
		c.deferred.Flush()
		select {
		case <-shrunk:
		case <-c.outbox.Done():
			return
		}
	}
}

// dropSendQueue forgets the sends of a transaction that is rolled back.
func (c *Connection) dropSendQueue(work *Deferred, tx *transaction) {
	key := sendQueueKey{tx: tx}
	if !c.blocked.has(key) {
		return
	}
	sq := c.blocked.queues[key]
	for _, s := range sq.steps {
		c.blocked.free(s)
		if s.then != nil {
			s.then(work) // finds the transaction over, and says so
		} else {
			s.done(work, nil)
		}
	}
	sq.steps = nil
	delete(c.blocked.queues, key)
}

// dropBlocked gives up on the sends of a client that has gone. None was confirmed.
func (c *Connection) dropBlocked() {
	sends := 0
	for _, sq := range c.blocked.queues {
		sends += len(sq.steps)
		for _, s := range sq.steps {
			c.blocked.free(s)
		}
		sq.steps = nil
	}
	c.blocked.queues = nil
	if sends > 0 {
		c.b.log.WithFields(logrus.Fields{"client": c.info.ClientID, "messages": sends}).
			Warn("a client left while its unconfirmed sends waited for space; they are dropped")
	}
}

// Once blocked sends fill their part of memory, the large ones wait in the spill.
// Otherwise they would keep the reservations of their frames, and one full queue
// would stop every other client's large messages.

// spillBlocked moves the body of a blocked send to the spill, and reports whether it could.
// It ignores the spill's limit, which may be the very one that blocks the send.
func (c *Connection) spillBlocked(s *step) bool {
	b, m := c.b, s.msg
	size := diskSize(m)
	if b.storage.Spill == nil || len(m.Content) < largeBody {
		return false
	}
	if err := b.budget.Spill.Reserve(int64(size)); err != nil {
		return false
	}
	defer b.budget.Spill.Settle(int64(size))
	s.spilled = &store.Ref{Queue: b.spillPins(), Sequence: b.next(), Size: size}
	batch := store.Batch{Lazy: true}
	batch.Add(m, *s.spilled)
	b.spillNew(&batch)
	m.Content, m.MarshalledProperties = nil, bytes.Clone(m.MarshalledProperties) // both are parts of the frame
	return true
}

// reserveReload waits for the memory in which a sendQueue's first send can be tried again.
func (c *Connection) reserveReload(sq *sendQueue) (*budget.Lease, error) {
	var spilled *store.Ref
	c.mu.Lock()
	if len(sq.steps) > 0 {
		spilled = sq.steps[0].spilled
	}
	c.mu.Unlock()
	if spilled == nil {
		return nil, nil
	}
	return c.b.budget.Memory.Reloads.Acquire(c.b.ctx, int64(spilled.Size), nil)
}

// retrySend is trySend for a blocked send. It reads a spilled body only once there seems to be space.
func (c *Connection) retrySend(work *Deferred, s step) *limitError {
	if s.spilled == nil {
		return c.trySend(work, s.send)
	}
	p, err := c.b.plan(work, s.msg, c)
	if err != nil {
		s.refuse(work, err)
		return nil
	}
	if noSpace := c.b.checkLimits(p, s.tx); noSpace != nil {
		return noSpace
	}
	whole := *s.msg
	whole.Content, err = c.b.readSpilledContent(*s.spilled)
	if err != nil {
		s.refuse(work, fmt.Errorf("send to %s: read it from the spill, where it waited for space: %w", whole.Destination, err))
		return nil
	}
	s.msg = &whole
	return c.trySend(work, s.send)
}

func (b *Broker) readSpilledContent(r store.Ref) (content []byte, err error) {
	from, err := b.readable(inSpill)
	if err == nil {
		only := store.Range{Queue: r.Queue, Priorities: 1 << r.Priority, After: r.Sequence - 1, UpTo: r.Sequence}
		err = from.Scan(only, func(it store.Item) bool {
			content = it.Message.Content
			return false
		})
	}
	if content == nil {
		return nil, cmp.Or(err, errGone)
	}
	return content, nil
}

func (b *Broker) removeSpilled(r store.Ref) {
	batch := store.Batch{Lazy: true}
	batch.Remove(r)
	b.spill(&batch, nil)
}
