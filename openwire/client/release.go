package client

import (
	"fmt"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// Release gives this one message back, to be delivered again with a higher RedeliveryCounter.
// amqd returns it to its queue, for any consumer. Other brokers cannot take one message back,
// so there it comes to the same consumer again, after those that are prefetched.
//
// If the URL has jms.redeliveryPolicy.maximumRedeliveries, a message that has been
// redelivered so often is poisoned instead.
func (d Delivery) Release() error {
	c := d.consumer
	if limit := c.conn.settings.maxRedeliveries; limit >= 0 && int(d.redeliveries) >= limit {
		return d.Poison(fmt.Sprintf("it was released after %d redeliveries, which is the limit of the client's redelivery policy", d.redeliveries))
	}
	if c.mode == AutoAck {
		return errAutoAck
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropStaleLocked(d.number) // the failover has released it
	i, found := findReceipt(c.unacked, d.number)
	if !found || c.unacked[i].tx != nil {
		return c.err
	}
	err := c.releaseLocked(c.unacked[i])
	c.unacked = slices.Delete(c.unacked, i, i+1)
	return err
}

// releaseLocked leaves r in c.unacked.
func (c *Consumer) releaseLocked(r receipt) error {
	if r.link.releases {
		return c.sendAckLocked(openwire.AckReleased, receipt{id: r.id, from: r.from}, r.id, 1)
	}
	r.unchanged.RedeliveryCounter = r.redeliveries + 1
	c.reordered = true
	c.addLocked(r.unchanged)
	return c.conn.Err()
}

// releaseAcknowledged releases the messages of a transaction that has been rolled back.
func (c *Consumer) releaseAcknowledged(tx *Tx) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.unacked {
		if r.tx == tx {
			_ = c.releaseLocked(r) // fails only if the connection has ended, which releases all
		}
	}
	c.unacked = slices.DeleteFunc(c.unacked, func(r receipt) bool { return r.tx == tx })
}

// latestSeenLocked returns the highest BrokerSequenceID among the unacknowledged
// messages that the caller may have seen, which includes those that it has released.
func (c *Consumer) latestSeenLocked() int64 {
	latest := c.lastDelivered
	for _, r := range c.unacked {
		latest = max(latest, r.id.BrokerSequenceID)
	}
	for _, dispatch := range c.waiting {
		if dispatch.RedeliveryCounter > 0 {
			latest = max(latest, dispatch.Message.MessageID.BrokerSequenceID)
		}
	}
	return latest
}
