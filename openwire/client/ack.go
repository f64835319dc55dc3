package client

import (
	"cmp"
	"errors"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// AckMode says when a consumer's messages count as consumed.
type AckMode uint8

// The ack modes. Transactions need one of the last two.
const (
	AutoAck       AckMode = iota // as Receive returns each, or after the Handler has
	ClientAck                    // on Ack, which covers all the consumer's earlier ones too
	IndividualAck                // on Ack, which covers that message alone
)

var errAutoAck = errors.New("the message is acknowledged automatically; consume with ClientAck or IndividualAck")

// A Delivery is a message that a consumer has received. The message is the
// caller's to keep, change or send on.
type Delivery struct {
	*openwire.Message
	consumer *Consumer
	receipt
}

// A receipt is what it takes to acknowledge a message.
type receipt struct {
	number uint64 // in the order handed over, from 1
	id     openwire.MessageID
	from   openwire.Destination
	link   *link // that it came over
	tx     *Tx   // in Consumer.unacked, the open transaction that has acknowledged it
	// unchanged is a copy for Release, if the broker cannot take a message back.
	unchanged    *openwire.MessageDispatch
	redeliveries int32
}

// Ack consumes the message. It does not wait for the broker, as a later [Conn.Flush]
// does, and it does nothing for a message that is already acknowledged. After a
// failover it keeps the message from coming to this connection again, but not to another.
// With ClientAck it covers no message from before a failover that preceded this one's delivery.
func (d Delivery) Ack() error {
	if d.consumer.mode == AutoAck {
		return nil
	}
	return d.consumer.acknowledge(d.receipt, nil, nil)
}

// Poison gives up on this one message, which the broker then dead-letters with the reason.
func (d Delivery) Poison(reason string) error {
	return d.consumer.acknowledge(d.receipt, nil, &openwire.Throwable{Class: "java.lang.Throwable", Message: reason})
}

func (c *Consumer) handOverLocked(dispatch *openwire.MessageDispatch) Delivery {
	m := dispatch.Message
	c.handedOver++
	c.lastDelivered = m.MessageID.BrokerSequenceID
	r := receipt{number: c.handedOver, id: m.MessageID, from: dispatch.Destination, link: c.link, redeliveries: dispatch.RedeliveryCounter}
	if again := c.noteHandedOver(r); again { // Classic forgets that in a crash
		r.redeliveries = max(r.redeliveries, 1)
	}
	m.RedeliveryCounter = r.redeliveries
	if c.mode == AutoAck {
		return Delivery{m, c, r}
	}
	if !c.link.releases {
		r.unchanged = dispatch
		m = new(*m)
	}
	c.unacked = append(c.unacked, r)
	return Delivery{m, c, r}
}

func (c *Consumer) autoAckLocked(r receipt) error {
	c.noteConsumed(r)
	if r.link != c.link {
		return nil
	}
	return c.sendAckLocked(openwire.AckStandard, r, r.id, 1)
}

// findReceipt returns where the receipt with that number is, or would be.
func findReceipt(all []receipt, number uint64) (int, bool) {
	return slices.BinarySearchFunc(all, number, func(r receipt, n uint64) int { return cmp.Compare(r.number, n) })
}

func (c *Consumer) acknowledge(r receipt, tx *Tx, poison *openwire.Throwable) error {
	if c.mode == AutoAck {
		return errAutoAck
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil && c.conn.failover != nil {
		c.acknowledgeStaleLocked(r, tx, poison != nil)
	}
	last, found := findReceipt(c.unacked, r.number)
	if !found || c.unacked[last].tx != nil {
		return c.err
	}
	first, kind := last, openwire.AckIndividual
	if poison != nil {
		kind, c.ack.PoisonCause = openwire.AckPoison, poison
	} else if c.mode == ClientAck {
		kind = openwire.AckStandard
		for first > 0 && c.unacked[first-1].tx == nil {
			first--
		}
	}
	covered := c.unacked[first : last+1]
	if tx == nil || tx.lost == nil { // or else the broker does not know the transaction
		if err := c.sendAcksLocked(kind, covered, tx); err != nil {
			return err
		}
	}
	if tx == nil && poison == nil {
		c.noteConsumed(covered...)
	}
	switch {
	case tx != nil:
		for i := range covered {
			covered[i].tx = tx
		}
	case first == 0 && last < len(c.unacked)-1: // acks in order must not each move the rest
		clear(covered)
		c.unacked = c.unacked[last+1:]
	default:
		c.unacked = slices.Delete(c.unacked, first, last+1)
	}
	return nil
}

func (c *Consumer) sendAcksLocked(kind openwire.AckType, covered []receipt, tx *Tx) error {
	if kind != openwire.AckStandard || !c.reordered {
		last := covered[len(covered)-1]
		last.tx = tx
		return c.sendAckLocked(kind, last, covered[0].id, len(covered))
	}
	for _, r := range covered {
		r.tx = tx
		if err := c.sendAckLocked(openwire.AckIndividual, r, r.id, 1); err != nil {
			return err
		}
	}
	return nil
}

// settle forgets the messages that tx consumed, or makes them unacknowledged again.
func (c *Consumer) settle(tx *Tx, committed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if committed {
		c.unacked = slices.DeleteFunc(c.unacked, func(r receipt) bool { return r.tx == tx })
		return
	}
	for i := range c.unacked {
		if c.unacked[i].tx == tx {
			c.unacked[i].tx = nil
		}
	}
}

// reportLocked tells the broker once the caller holds half a prefetch of messages, so
// that it sends more. Otherwise a batch or transaction could not outgrow the prefetch.
func (c *Consumer) reportLocked() error {
	first, _ := findReceipt(c.unacked, c.reported+1)
	held := c.unacked[first:]
	if len(held) == 0 || 2*len(held) < int(c.info.PrefetchSize) {
		return nil
	}
	last := held[len(held)-1]
	c.reported, last.tx = last.number, nil
	return c.sendAckLocked(openwire.AckDelivered, last, held[0].id, len(held))
}

func (c *Consumer) sendAckLocked(kind openwire.AckType, last receipt, first openwire.MessageID, count int) error {
	if c.err != nil {
		return c.err
	}
	ack := &c.ack
	ack.AckType, ack.ConsumerID, ack.Destination = kind, c.ID(), last.from
	ack.FirstMessageID, ack.LastMessageID, ack.MessageCount = first, last.id, int32(count)
	if last.tx != nil {
		ack.TransactionID = last.tx.id
	}
	err := c.link.post(ack)
	ack.TransactionID, ack.PoisonCause = nil, nil
	if errors.Is(err, ErrInterrupted) { // it is like one that the socket lost
		return c.conn.Err()
	}
	return err
}
