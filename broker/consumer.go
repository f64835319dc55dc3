package broker

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker/internal/slow"
	"github.com/amqd/amqd/openwire"
)

// A Consumer is a client's consumer or browser. It may draw on many queues,
// which share its prefetch window.
type Consumer struct {
	// These are fixed before it is first dispatched to.
	conn              *Connection
	info              *openwire.ConsumerInfo
	opts              ConsumerOptions
	filter            filter
	subscriptionQueue *queue  // its subscription, if it consumes from topics
	browse            *browse // set if it is a browser
	// bypassesFullOutbox lets the client's own temporary-destination advisories pass a
	// full outbox, to stay ahead of the messages that name those destinations.
	bypassesFullOutbox bool
	// fixedPrefetch counts every outstanding message against the prefetch, seen or not.
	fixedPrefetch bool
	smallFrames   bool // see Connection.hasSmallFrames

	credit atomic.Int32 // how many more it may be sent; changed under mu

	mu               sync.Mutex
	halted           bool
	closed           bool
	prefetch         int32
	askedPrefetch    int32 // before the policy changed it
	unseen           int32 // outstanding messages that count against the prefetch
	queues           map[*queue]*queueConsumer
	waitingForRoom   []*queueConsumer // the queues that found it without room, oldest first
	waitingForMemory *queueConsumer   // the last queue that found its share of memory used up
	wantedMore       bool             // it has used up or exceeded its share since the last Broker.reclaim
	outstanding      outstanding
	countedFrom      int64     // outstanding.removed at the last reset of its counters
	browsed          []browsed // a browser has these in place of outstanding
	writtenThrough   uint64    // the last tag given to MarkWritten
	flags            flagAllowance
	pull             pull
	linkCredit       linkCredit
	delivered        trailCache
	pace             *slow.Pace // nil unless a slow-consumer rule watches it
	commits          int32      // that it waits for; counted only while it has a pace
	followsEarlyAcks bool       // see durable.acksEarly
}

// Info returns the consumer's ConsumerInfo. Do not change it.
func (c *Consumer) Info() *openwire.ConsumerInfo { return c.info }

// Connection returns the connection that the consumer belongs to.
func (c *Consumer) Connection() *Connection { return c.conn }

func (c *Consumer) hasRoom() bool {
	return c.credit.Load() > 0 && (c.bypassesFullOutbox || !c.conn.outbox.full.Load())
}

// updateCreditLocked must follow any change to the prefetch window.
func (c *Consumer) updateCreditLocked() {
	credit := c.prefetch - c.unseen
	switch {
	case c.halted:
		credit = 0
	case c.opts.ByCredit:
		credit = c.usableCreditLocked()
	case c.prefetch == 0 && c.pull.isOpen():
		credit = c.pull.credit
	case c.fixedPrefetch:
		credit = c.prefetch - int32(c.outstanding.added-c.outstanding.removed)
	}
	c.credit.Store(credit)
	if c.pace != nil {
		c.pace.Update(time.Now(), c.paceStateLocked())
	}
}

// watchForRoomLocked reports whether c is full, and if so makes sure that
// resume is called when there may be room again.
func (c *Consumer) watchForRoomLocked() (full bool) {
	if c.credit.Load() <= 0 {
		return true // the next ack or pull calls resume
	}
	if c.hasRoom() {
		return false
	}
	return c.conn.outbox.stall(c)
}

// serveWhenRoom has qc served again when c has room. It reports false if c has room now.
func (c *Consumer) serveWhenRoom(qc *queueConsumer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if full := c.watchForRoomLocked(); !full {
		return false
	}
	if !qc.waitsForRoom {
		qc.waitsForRoom = true
		c.waitingForRoom = append(c.waitingForRoom, qc)
	}
	return true
}

// resume goes back to the queues that c had no room for.
func (c *Consumer) resume(work *Deferred) {
	if c.browse != nil {
		c.browse.advance(work)
		return
	}
	for qc := c.takeNextToServe(); qc != nil; qc = c.takeNextToServe() {
		qc.q.serve(work, qc)
	}
}

// serveAfterAck has qc served as soon as c's acks free memory, without waiting for the queue's next retry.
func (c *Consumer) serveAfterAck(qc *queueConsumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waitingForMemory = qc
	c.wantedMore = true
}

// takeNextToServe removes and returns a queue that waits for c and can now be served, or nil.
func (c *Consumer) takeNextToServe() *queueConsumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if qc := c.waitingForMemory; qc != nil && c.outstanding.bytes < c.conn.b.budget.Memory.Share() {
		c.waitingForMemory = nil
		return qc
	}
	if len(c.waitingForRoom) == 0 {
		return nil
	}
	if full := c.watchForRoomLocked(); full {
		return nil
	}
	qc := c.waitingForRoom[0]
	c.waitingForRoom[0] = nil
	qc.waitsForRoom = false
	if len(c.waitingForRoom) == 1 {
		c.waitingForRoom = c.waitingForRoom[:0]
	} else {
		c.waitingForRoom = c.waitingForRoom[1:]
	}
	return qc
}

// deliver marks e as in flight and sends it to the client, if there is still room. The caller has e's queue locked.
func (c *Consumer) deliver(work *Deferred, e *entry, firstInGroup bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.credit.Load() <= 0 {
		return false
	}
	m := e.msg
	if id := c.brokerSequenceOf(e); id != m.MessageID.BrokerSequenceID {
		m = new(*m)
		m.MessageID.BrokerSequenceID = id
	}
	c.noteDeliveryLocked(work, e)
	lent := e.q.markDispatchedLocked(e) // before an ack can find it
	c.outstanding.add(e)
	c.wantedMore = c.wantedMore || c.conn.b.favoured.Load() == c
	e.tag = c.sendLocked(work, m, firstInGroup, lent)
	return true
}

// brokerSequenceOf returns the number by which c's client knows e. A closing client names its last
// message by that alone, so the copies that one consumer may get from several queues must not share it.
func (c *Consumer) brokerSequenceOf(e *entry) int64 {
	if e.q.sub == nil && !e.msg.OriginalDestination.IsZero() && c.info.Destination != e.q.name {
		return int64(e.seq)
	}
	return e.msg.MessageID.BrokerSequenceID
}

// hasUsedMemoryShare reports whether c must free memory before it gets more from the disk.
func (c *Consumer) hasUsedMemoryShare() bool {
	memory := &c.conn.b.budget.Memory
	if !memory.Exhausted() || c.conn.b.favoured.Load() == c && !memory.Overdrawn() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outstanding.bytes >= memory.Share()
}

func (c *Consumer) sendBrowsedLocked(work *Deferred, m *openwire.Message) {
	tag := c.sendLocked(work, m, false, c.conn.b.borrow(m))
	c.browsed = append(c.browsed, browsed{m.MessageID, tag})
}

func (c *Consumer) sendLocked(work *Deferred, m *openwire.Message, firstInGroup bool, lent loan) (tag uint64) {
	tag = c.conn.lastTag.Add(1)
	delivery := Outgoing{Kind: Delivery, Consumer: c, Message: m, Tag: tag, FirstInGroup: firstInGroup}
	if !c.conn.IsBroker() {
		delivery.Message = c.conn.b.routes().consumerView(m)
	}
	if delivery.Message != m {
		delivery.from = new(m.Destination)
	}
	c.unseen++
	c.pull.spend()
	c.updateCreditLocked()
	c.conn.outbox.pushWithLoan(work, delivery, lent)
	if c.opts.ByCredit {
		c.countDeliveryLocked(work)
	}
	return tag
}

// link records qc. It reports false if c is closing or is at that queue already.
func (c *Consumer) link(qc *queueConsumer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.halted || c.queues[qc.q] != nil {
		return false
	}
	if c.queues == nil {
		c.queues = map[*queue]*queueConsumer{}
	}
	c.queues[qc.q] = qc
	return true
}

func (c *Consumer) unlink(qc *queueConsumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.queues, qc.q)
}

func (c *Consumer) queueConsumers() []*queueConsumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make([]*queueConsumer, 0, len(c.queues))
	for _, qc := range c.queues {
		all = append(all, qc)
	}
	return all
}

// halt stops dispatch to c for good.
func (c *Consumer) halt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halted = true
	c.returnHeldLocked()
	c.pull.close()
	c.updateCreditLocked()
}

// SetPrefetch changes a consumer's prefetch, as a failover client does once it has caught up.
func (c *Connection) SetPrefetch(id openwire.ConsumerID, prefetch int32) error {
	return c.do(func(work *Deferred) error {
		if consumer := c.consumer(id); consumer != nil {
			consumer.mu.Lock()
			consumer.prefetch, consumer.askedPrefetch = c.b.prefetchFor(consumer.info, prefetch), prefetch
			consumer.updateCreditLocked()
			consumer.mu.Unlock()
			consumer.resume(work)
		}
		return nil
	})
}

func (c *Consumer) isHalted() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.halted
}

// pullRetry is how often a pull whose time is up checks whether the disk read that it waits for has ended.
const pullRetry = time.Millisecond

// A pull is the messages that a consumer without prefetch has asked for.
type pull struct {
	credit int32
	due    bool // its time is up, but a full outbox keeps it from its queues
	number int  // tells a pull's timer that a later pull has replaced it
	timer  *time.Timer
}

func (p *pull) isOpen() bool { return p.credit > 0 }

func (p *pull) spend() {
	if p.credit > 1 {
		p.credit--
	} else {
		p.close()
	}
}

func (p *pull) close() {
	if p.isOpen() {
		stopTimer(p.timer)
		*p = pull{number: p.number}
	}
}

// Pull grants a consumer one message. It drains after the request's time-out, unless that is zero.
func (c *Connection) Pull(request *openwire.MessagePull) error {
	var timeout time.Duration
	if request.Timeout > 0 && request.Timeout < math.MaxInt64/int64(time.Millisecond) {
		timeout = time.Duration(request.Timeout) * time.Millisecond
	}
	return c.do(func(work *Deferred) error {
		if consumer := c.consumer(request.ConsumerID); consumer != nil {
			consumer.grantOne(work, request.Timeout < 0, timeout)
		}
		return nil
	})
}

// grantOne leaves it to a browser's own end to withdraw its credit.
func (c *Consumer) grantOne(work *Deferred, drain bool, drainAfter time.Duration) {
	number, ok := c.openPull(drainAfter)
	if !ok {
		return
	}
	c.resume(work)
	if drain && c.browse == nil {
		c.answerPull(work, number, true)
	}
}

func (c *Consumer) openPull(drainAfter time.Duration) (number int, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.prefetch != 0 {
		return 0, false
	}
	c.pull.close()
	c.pull.credit = 1
	c.pull.number++
	number = c.pull.number
	if drainAfter > 0 && c.browse == nil {
		c.pull.timer = c.conn.b.after(drainAfter, func(work *Deferred) { c.answerPull(work, number, false) })
	}
	c.updateCreditLocked()
	return number, true
}

// answerPull tells the client that there is no message, but only once that is certain. A message
// may be waiting for room in the outbox, being read from disk or, if sync is set, being written to it.
func (c *Consumer) answerPull(work *Deferred, number int, sync bool) {
	var unserved, blocked, arriving bool
	for _, qc := range c.queueConsumers() {
		qc.q.mu.Lock()
		mayWantOne := qc.q.waiting > 0 && !qc.idle
		if mayWantOne && !qc.q.suspendedLocked() && !qc.q.exclusive.excludes(qc) {
			unserved = unserved || !qc.q.readyConsumers.has(qc) || c.conn.outbox.full.Load() // it has yet to be served
			blocked = blocked || qc.blocked && !qc.q.pager.failing
		}
		arriving = arriving || len(qc.q.arriving) > 0
		qc.q.mu.Unlock()
	}
	again := func(work *Deferred) { c.answerPull(work, number, false) }
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.pull.isOpen() || c.pull.number != number {
		return
	}
	if arriving && sync && c.conn.b.storage.Store != nil {
		c.conn.b.sync(work, func(work *Deferred, _ error) { again(work) })
		return
	}
	if c.linkCredit.heldBytes > 0 {
		c.pull.due = true // until Release
		return
	}
	if c.unseen >= MaxUnsettled && c.opts.ByCredit {
		unserved, blocked = false, false // it can take no more
	}
	if unserved {
		if full := c.conn.outbox.stall(c); full {
			c.pull.due = true
			return
		}
	}
	if unserved || blocked {
		c.pull.timer = c.conn.b.after(pullRetry, again)
		return
	}
	c.endPullLocked(work)
}

// answerDuePull follows resume, once the outbox has room again.
func (c *Consumer) answerDuePull(work *Deferred) {
	c.mu.Lock()
	due, number := c.pull.due, c.pull.number
	c.mu.Unlock()
	if due {
		c.answerPull(work, number, true)
	}
}
