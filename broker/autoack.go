package broker

import "github.com/amqd/amqd/openwire"

// AckOldest acknowledges the consumer's n oldest messages, which end with last,
// for a client that never does so itself. Any goroutine may call it with its
// own turn, so that a writer can go on while the reader waits for space.
func (c *Consumer) AckOldest(work *Deferred, n int, last openwire.MessageID) {
	ack := openwire.MessageAck{AckType: openwire.AckStandard, LastMessageID: last, MessageCount: int32(n)}
	_ = c.conn.doIn(work, func(work *Deferred) error { // a closed connection has returned them
		if c.browse != nil {
			c.browse.ack(&ack)
		} else {
			entries, _ := c.release(work.acked[:0], &ack) // it names no first, and so is exact
			c.conn.outbox.keepCounting(entries)
			c.conn.settle(work, &ack, entries)
		}
		c.resume(work)
		return nil
	})
}
