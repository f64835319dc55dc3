package broker

// MaxUnsettled bounds the deliveries that a consumer with link credit may leave unsettled.
const MaxUnsettled = 100_000

// linkCredit is AMQP's flow control. The client names the delivery count up to which it may be sent
// messages, and so need not know how many are on their way. What is left of that is in Consumer.pull.
// Consumer.mu guards it.
type linkCredit struct {
	count uint32 // of its deliveries and its drained credit; it wraps around
	drain bool
	// heldBytes is the memory of the deliveries that its protocol cannot write yet.
	heldBytes int64
}

// GrantUpTo lets a consumer that was opened ByCredit have messages until its delivery count is
// limit. With drain, credit that no waiting message can use is added to that count,
// and a NoMessage says how much it was, even if that is none.
func (c *Consumer) GrantUpTo(limit uint32, drain bool) error {
	return c.conn.do(func(work *Deferred) error {
		number := c.setLinkCredit(work, limit, drain)
		c.resume(work)
		if drain && c.browse == nil {
			c.answerPull(work, number, true)
		}
		return nil
	})
}

func (c *Consumer) setLinkCredit(work *Deferred, limit uint32, drain bool) (number int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pull.close()
	c.pull.number++
	c.pull.credit = max(int32(limit-c.linkCredit.count), 0)
	c.linkCredit.drain = drain
	// The most that it has asked for at once is its prefetch, to the redelivery mark
	// and the slow-consumer rules. One that asks for single messages has none.
	if c.pull.credit > 1 {
		c.prefetch = max(c.prefetch, min(c.pull.credit, MaxUnsettled))
	}
	if drain && !c.pull.isOpen() {
		c.endPullLocked(work)
	}
	c.updateCreditLocked()
	return c.pull.number
}

// usableCreditLocked returns how much of its link credit c may use now.
func (c *Consumer) usableCreditLocked() int32 {
	if c.linkCredit.heldBytes > 0 {
		return 0
	}
	return min(c.pull.credit, MaxUnsettled-c.unseen)
}

// countDeliveryLocked follows each delivery to a consumer with link credit.
func (c *Consumer) countDeliveryLocked(work *Deferred) {
	c.linkCredit.count++
	if c.linkCredit.drain && !c.pull.isOpen() {
		c.endPullLocked(work)
	}
}

// endPullLocked withdraws what is left of a pull or of link credit, and tells the client.
func (c *Consumer) endPullLocked(work *Deferred) {
	left := c.pull.credit
	c.linkCredit.count += uint32(left)
	c.linkCredit.drain = false
	c.pull.close()
	c.updateCreditLocked()
	c.conn.outbox.push(work, Outgoing{Kind: NoMessage, Consumer: c, Amount: left})
}

// Hold is for a writer that keeps a delivery which it may not write yet. The message counts against
// memory, and a consumer with link credit is sent no more, until Release.
func (c *Consumer) Hold(delivery *Outgoing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.halted {
		return
	}
	size := int64(delivery.Message.Size())
	c.conn.b.budget.Memory.Borrow(size)
	c.linkCredit.heldBytes += size
	c.updateCreditLocked()
}

// Release follows once the writer has written all that it held.
func (c *Consumer) Release(work *Deferred) {
	c.mu.Lock()
	c.returnHeldLocked()
	c.updateCreditLocked()
	c.mu.Unlock()
	c.resume(work)
	c.answerDuePull(work)
}

func (c *Consumer) returnHeldLocked() {
	if held := c.linkCredit.heldBytes; held > 0 {
		c.conn.b.budget.Memory.Return(held)
		c.linkCredit.heldBytes = 0
	}
}

// windowSize returns the prefetch by which Classic's rule judges c.
func (c *Consumer) windowSize() int32 {
	if !c.opts.ByCredit {
		return c.info.PrefetchSize
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.prefetch
}

// Halt stops dispatch to c for good. It keeps the messages that it has until it is removed.
func (c *Consumer) Halt() { c.halt() }
