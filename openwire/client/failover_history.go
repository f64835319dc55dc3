package client

import (
	"errors"
	"slices"
	"sync"

	"github.com/amqd/amqd/internal/recent"
	"github.com/amqd/amqd/openwire"
)

// ErrAcksInDoubt is returned by a Flush if a failover may have lost an Ack or a Poison since the last.
// All sends are safe. Those messages may be delivered again, to another connection if they were acknowledged.
var ErrAcksInDoubt = errors.New("openwire client: a failover may have lost acknowledgements")

var errStaleDelivery = errors.New("it acknowledges a message that came before a failover")

// historyLength is how many deliveries a connection remembers at least.
const historyLength = 1 << 14

// A history remembers the latest deliveries of a connection that reconnects. A broker sends again
// whatever it has no acknowledgement of, and in a crash it loses the last that it got.
type history struct {
	mu         sync.Mutex // taken after a Consumer's
	deliveries recent.Map[deliveryKey, pastDelivery]
	oldestAck  *link // of the explicit acknowledgements since the last Flush
}

type deliveryKey struct {
	from     openwire.Destination
	id       openwire.MessageID // without its BrokerSequenceID
	consumer int64              // 0 for a queue, whose message may come back to any consumer
}

type pastDelivery struct {
	link           int
	brokerSequence int64 // which differs if the message was sent a second time
	consumed       bool
}

func (c *Consumer) keyOf(r receipt) deliveryKey {
	key := deliveryKey{from: r.from, id: r.id}
	key.id.BrokerSequenceID = 0
	if !r.from.IsQueue() {
		key.consumer = c.ID().Value
	}
	return key
}

// history returns nil for a consumer that needs none.
func (c *Consumer) history() *history {
	if c.conn.failover == nil || c.info.Browser {
		return nil
	}
	return &c.conn.failover.history
}

func (h *history) putLocked(key deliveryKey, r receipt, consumed bool) {
	if h.deliveries.CurrentLen() >= historyLength {
		h.deliveries.Rotate()
	}
	h.deliveries.Put(key, pastDelivery{r.link.number, r.id.BrokerSequenceID, consumed})
}

// noteHandedOver reports whether the caller has had the message before.
func (c *Consumer) noteHandedOver(r receipt) (again bool) {
	h := c.history()
	if h == nil {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	key := c.keyOf(r)
	_, again = h.deliveries.Get(key)
	h.putLocked(key, r, false)
	return again
}

func (c *Consumer) noteConsumed(receipts ...receipt) {
	h := c.history()
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range receipts {
		h.putLocked(c.keyOf(r), r, true)
	}
}

// ackIfConsumedLocked acknowledges a message again that was consumed over an earlier link, and reports whether it was.
func (c *Consumer) ackIfConsumedLocked(dispatch *openwire.MessageDispatch) bool {
	h := c.history()
	if h == nil || c.link.number == 0 {
		return false
	}
	r := receipt{id: dispatch.Message.MessageID, from: dispatch.Destination, link: c.link}
	h.mu.Lock()
	past, _ := h.deliveries.Get(c.keyOf(r))
	h.mu.Unlock()
	if !past.consumed || past.link == c.link.number || past.brokerSequence != r.id.BrokerSequenceID {
		return false
	}
	c.noteConsumed(r)
	_ = c.sendAckLocked(openwire.AckIndividual, r, r.id, 1) // fails only once the connection has
	return true
}

// acknowledgeStaleLocked deals with the part of an acknowledgement that is for earlier links.
// The broker has taken those messages back, and may have given them to another consumer.
func (c *Consumer) acknowledgeStaleLocked(r receipt, tx *Tx, poison bool) {
	var stale []receipt
	switch {
	case poison:
		c.dropStaleLocked(r.number)
	case c.mode == ClientAck:
		n, _ := findReceipt(c.stale, r.number+1)
		stale, c.stale = c.stale[:n], c.stale[n:]
	case r.link != c.link:
		stale = []receipt{r}
	}
	if tx != nil {
		if len(stale) > 0 || r.link != tx.link {
			tx.lost = errStaleDelivery
		}
		return
	}
	oldest := r.link
	if len(stale) > 0 {
		oldest = stale[0].link
	}
	// The program may have dropped what it held when an earlier link ended, as that is to come again.
	c.noteConsumed(slices.DeleteFunc(stale, func(s receipt) bool { return s.link != r.link })...)
	h := c.history()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.oldestAck == nil || oldest.number < h.oldestAck.number {
		h.oldestAck = oldest
	}
}

func (c *Consumer) dropStaleLocked(number uint64) {
	if i, found := findReceipt(c.stale, number); found {
		c.stale = slices.Delete(c.stale, i, i+1)
	}
}

// checkAcks follows a Flush that the broker has answered over l. f may be nil.
func (f *failover) checkAcks(l *link) error {
	if f == nil {
		return nil
	}
	h := &f.history
	h.mu.Lock()
	defer h.mu.Unlock()
	oldest := h.oldestAck
	h.oldestAck = nil
	if oldest != nil && oldest.number < l.number {
		return ErrAcksInDoubt
	}
	return nil
}
