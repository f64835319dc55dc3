package broker

import (
	"math"
	"time"

	"github.com/amqd/amqd/openwire"
)

// pullRetry is how often a pull that wants its answer now looks whether the disk has given one.
const pullRetry = time.Millisecond

// A pull is the one message that a consumer without prefetch has asked for.
type pull struct {
	open   bool
	due    bool // its time is up, but a full outbox keeps it from its queues
	number int  // tells a pull's timer that a later pull has replaced it
	timer  *time.Timer
}

func (p *pull) close() {
	if p.open {
		stopTimer(p.timer)
		p.open, p.due, p.timer = false, false, nil
	}
}

// Pull allows a consumer without prefetch one message. If none comes in time,
// an empty delivery tells the client so.
func (c *Connection) Pull(request *openwire.MessagePull) error {
	return c.do(func(work *Deferred) error {
		consumer := c.consumer(request.ConsumerID)
		if consumer == nil {
			return nil
		}
		number, ok := consumer.openPull(request.Timeout)
		if !ok {
			return nil
		}
		consumer.resume(work)
		if request.Timeout < 0 && consumer.browse == nil {
			consumer.answerPull(work, number, true)
		}
		return nil
	})
}

func (c *Consumer) openPull(timeoutMillis int64) (number int, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.prefetch != 0 {
		return 0, false
	}
	c.pull.close()
	c.pull.open = true
	c.pull.number++
	number = c.pull.number
	if timeoutMillis > 0 && timeoutMillis < math.MaxInt64/int64(time.Millisecond) && c.browse == nil {
		c.pull.timer = c.conn.b.after(time.Duration(timeoutMillis)*time.Millisecond, func(work *Deferred) { c.answerPull(work, number, false) })
	}
	c.updateCreditLocked()
	return number, true
}

// answerPull says that there is no message, but only once that is known: one
// may wait for room in the outbox, or be on its way from the disk or, if sync is set, to it.
func (c *Consumer) answerPull(work *Deferred, number int, sync bool) {
	var crowded, blocked, arriving bool
	for _, qc := range c.attached() {
		qc.q.mu.Lock()
		if qc.q.waiting > 0 && !qc.q.suspendedLocked() && !qc.q.exclusive.excludes(qc) {
			crowded = crowded || qc.prev == nil || c.conn.outbox.full.Load() // it has yet to be served
			blocked = blocked || qc.blocked && !qc.q.pager.failing
		}
		arriving = arriving || len(qc.q.arriving) > 0
		qc.q.mu.Unlock()
	}
	again := func(work *Deferred) { c.answerPull(work, number, false) }
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.pull.open || c.pull.number != number:
	case arriving && sync && c.conn.b.storage.Store != nil:
		c.conn.b.sync(work, func(work *Deferred, _ error) { again(work) })
	case crowded && c.conn.outbox.stall(c):
		c.pull.due = true
	case crowded, blocked:
		c.pull.timer = c.conn.b.after(pullRetry, again)
	default:
		c.pull.close()
		c.updateCreditLocked()
		c.conn.outbox.push(work, Outgoing{Consumer: c})
	}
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
