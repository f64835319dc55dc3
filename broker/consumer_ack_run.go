package broker

import (
	"errors"

	"github.com/amqd/amqd/openwire"
)

// An AckRun gathers a consumer's successive acknowledgements of single messages, so
// that they share one pass through the locks. The zero value is empty.
type AckRun struct {
	first openwire.MessageAck // from which the others differ only in their message
	ids   []openwire.MessageID
}

// maxAckRun bounds the memory that a connection keeps for its run.
const maxAckRun = 32

// Add reports whether ack has joined the run. It keeps no reference to ack.
func (r *AckRun) Add(ack *openwire.MessageAck) bool {
	switch {
	case !acceptsOne(ack) || len(r.ids) == maxAckRun:
		return false
	case len(r.ids) == 0:
		r.first = *ack
	case ack.ConsumerID != r.first.ConsumerID, ack.AckType != r.first.AckType, ack.Destination != r.first.Destination:
		return false
	case namesRange(ack) != namesRange(&r.first):
		return false
	}
	r.ids = append(r.ids, ack.LastMessageID)
	return true
}

// Empty reports whether the run has no acknowledgement.
func (r *AckRun) Empty() bool { return len(r.ids) == 0 }

func acceptsOne(ack *openwire.MessageAck) bool {
	if ack.MessageCount != 1 || ack.TransactionID != nil || ack.ResponseRequired {
		return false
	}
	if namesRange(ack) && ack.FirstMessageID != ack.LastMessageID {
		return false
	}
	return ack.AckType == openwire.AckStandard || ack.AckType == openwire.AckIndividual
}

// AckAll has the effect of Ack for each of the run's acknowledgements, and empties the run.
func (c *Connection) AckAll(r *AckRun) error {
	rest := r.ids
	r.ids = r.ids[:0]
	err := c.do(func(work *Deferred) error {
		if consumer := c.consumer(r.first.ConsumerID); consumer != nil {
			entries := consumer.releaseOldest(work.acked[:0], rest, r.first.Destination)
			rest = rest[len(entries):]
			c.applyOutcome(work, entries, Accepted, nil)
			consumer.resume(work)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, id := range rest {
		if namesRange(&r.first) {
			r.first.FirstMessageID = id
		}
		r.first.LastMessageID = id
		err = errors.Join(err, c.Ack(&r.first))
	}
	return err
}

// releaseOldest takes c's oldest entries off it for as long as ids names them, and appends them to an empty list.
func (c *Consumer) releaseOldest(list []*entry, ids []openwire.MessageID, from openwire.Destination) []*entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := c.outstanding.head; e != nil && len(list) < len(ids); e = e.next {
		if e.enlisted || !e.is(&ids[len(list)]) || e.msg.Destination != from {
			break
		}
		list = append(list, e)
		c.outstanding.hint = e.next
	}
	if len(list) == 0 {
		return list
	}
	progress := c.removeAllLocked(list)
	if c.pace != nil {
		c.pace.NoteSingleAcks(int64(progress))
	}
	c.updateCreditLocked()
	return list
}
