package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

// ackSeparator comes between the delivery's number and the message id in 1.2's ack header.
const ackSeparator = "/"

var nackCause = &openwire.Throwable{Class: "java.lang.Throwable", Message: "a STOMP client sent NACK"}

func (c *conn) ack(f *frame.Frame) error {
	tx, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	ack, err := c.takeAcked(f, tx)
	if err != nil {
		return err
	}
	if ack.MessageCount == 0 {
		return nil
	}
	if tx != nil && ack.AckType == openwire.AckStandard {
		// Or the prefetch window would stay shut until the commit.
		seen := ack
		seen.AckType = openwire.AckDelivered
		err = c.client.Ack(&seen)
	}
	if err == nil {
		err = c.client.Ack(&ack)
	}
	if err == nil && tx == nil && c.replies.asked {
		c.client.SyncAcks(c.replies.later())
	}
	return err
}

// takeAcked settles the deliveries that an ACK covers, or enlists them in tx,
// and returns what the broker is to be told. That counts no message if tx has them all already.
func (c *conn) takeAcked(f *frame.Frame, tx *transaction) (openwire.MessageAck, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, err := c.namedDelivery(f, tx)
	if err != nil || last.ackedIn != nil {
		return openwire.MessageAck{}, err
	}
	s := last.to
	ack := openwire.MessageAck{
		ConsumerID: s.info.ConsumerID, Destination: last.from, AckType: openwire.AckIndividual, LastMessageID: last.id,
	}
	first := last
	if s.mode == ackCumulative {
		for first.prev != nil && first.prev.ackedIn == nil {
			first = first.prev
		}
		ack.AckType = openwire.AckStandard
		ack.FirstMessageID = first.id
	}
	end := last.next
	for d := first; d != end; {
		ack.MessageCount++
		next := d.next
		if tx == nil {
			c.subscriptions.settle(d)
		} else {
			d.ackedIn = tx
			tx.acked = append(tx.acked, d)
		}
		d = next
	}
	if tx != nil {
		ack.TransactionID = tx.id
	}
	return ack, nil
}

// nack gives up on one message, whatever the ack mode, as in Classic.
func (c *conn) nack(f *frame.Frame) error {
	if _, transacted := f.Lookup("transaction"); transacted {
		return errors.New("NACK cannot be part of a transaction")
	}
	d, err := c.takeNacked(f)
	if err != nil {
		return err
	}
	err = c.client.Ack(&openwire.MessageAck{
		ConsumerID: d.to.info.ConsumerID, Destination: d.from, AckType: openwire.AckPoison, PoisonCause: nackCause,
		FirstMessageID: d.id, LastMessageID: d.id, MessageCount: 1,
	})
	if err == nil && c.replies.asked {
		c.client.Sync(c.replies.later())
	}
	return err
}

func (c *conn) takeNacked(f *frame.Frame) (*delivery, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, err := c.namedDelivery(f, nil)
	if err != nil {
		return nil, err
	}
	if d.to.info.Browser {
		return nil, errors.New("a browser cannot NACK, as it consumes nothing")
	}
	c.subscriptions.settle(d)
	return d, nil
}

// namedDelivery finds what an ACK or NACK means, by any version's headers.
// Failing any other, it may be a delivery that tx has acknowledged.
func (c *conn) namedDelivery(f *frame.Frame, tx *transaction) (*delivery, error) {
	name, byID := f.Lookup("id")
	if !byID || c.reader.Version < frame.V12 {
		name = cmp.Or(f.Get("message-id"), name)
	}
	if name == "" {
		return nil, fmt.Errorf("%s needs an id header, or before STOMP 1.2 a message-id", f.Command)
	}
	subscription := f.Get("subscription")
	fits := func(d *delivery) bool { return subscription == "" || d.to.id == subscription }
	if digits, rest, ok := strings.Cut(name, ackSeparator); ok && !strings.HasPrefix(name, "ID:") {
		number, _ := strconv.ParseInt(digits, 10, 64) // no delivery has the number 0
		name = rest
		fits = func(d *delivery) bool { return d.number == number }
	}
	for _, ackedIn := range []*transaction{nil, tx} {
		for _, d := range c.subscriptions.deliveries[name] {
			if d.ackedIn == ackedIn && fits(d) {
				return d, nil
			}
		}
	}
	return nil, fmt.Errorf("unexpected %s: no message %.200q waits to be acknowledged", f.Command, name)
}
