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
	tx     *Tx // in Consumer.unacked, the open transaction that has acknowledged it
}

// Ack consumes the message. It does not wait for the broker, as a later [Conn.Flush]
// does, and it does nothing for a message that is already acknowledged.
func (d Delivery) Ack() error {
	if d.consumer.mode == AutoAck {
		return nil
	}
	return d.consumer.acknowledge(d.number, nil, nil)
}

// Poison gives up on this one message, which the broker then dead-letters with the reason.
func (d Delivery) Poison(reason string) error {
	return d.consumer.acknowledge(d.number, nil, &openwire.Throwable{Class: "java.lang.Throwable", Message: reason})
}

func (c *Consumer) handOverLocked(dispatch *openwire.MessageDispatch) Delivery {
	m := dispatch.Message
	m.RedeliveryCounter = dispatch.RedeliveryCounter
	c.handedOver++
	c.lastDelivered = m.MessageID.BrokerSequenceID
	r := receipt{number: c.handedOver, id: m.MessageID, from: dispatch.Destination}
	if c.mode != AutoAck {
		c.unacked = append(c.unacked, r)
	}
	return Delivery{m, c, r}
}

// findLocked returns where the receipt with that number is, or would be, in c.unacked.
func (c *Consumer) findLocked(number uint64) (int, bool) {
	return slices.BinarySearchFunc(c.unacked, number, func(r receipt, n uint64) int { return cmp.Compare(r.number, n) })
}

func (c *Consumer) acknowledge(number uint64, tx *Tx, poison *openwire.Throwable) error {
	if c.mode == AutoAck {
		return errAutoAck
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last, found := c.findLocked(number)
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
	c.unacked[last].tx = tx
	if err := c.sendAckLocked(kind, c.unacked[last], c.unacked[first].id, last-first+1); err != nil {
		c.unacked[last].tx = nil
		return err
	}
	switch {
	case tx != nil:
		for i := first; i < last; i++ {
			c.unacked[i].tx = tx
		}
	case first == 0 && last < len(c.unacked)-1: // acks in order must not each move the rest
		c.unacked = c.unacked[last+1:]
	default:
		c.unacked = slices.Delete(c.unacked, first, last+1)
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
	first, _ := c.findLocked(c.reported + 1)
	held := c.unacked[first:]
	if len(held) == 0 || 2*len(held) < c.prefetch {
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
	ack.AckType, ack.ConsumerID, ack.Destination = kind, c.id, last.from
	ack.FirstMessageID, ack.LastMessageID, ack.MessageCount = first, last.id, int32(count)
	if last.tx != nil {
		ack.TransactionID = last.tx.id
	}
	err := c.conn.post(ack)
	ack.TransactionID, ack.PoisonCause = nil, nil
	return err
}
