package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

// ackSeparator comes between the delivery's tag and the message id in 1.2's ack header.
const ackSeparator = "/"

var nackCause = &openwire.Throwable{Class: "java.lang.Throwable", Message: "a STOMP client sent NACK"}

func (c *conn) ack(f *frame.Frame) error {
	tx, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	if tx != nil {
		err = c.settle(f, broker.Settlement{Outcome: broker.Accepted, Transaction: tx.id})
		tx.hasAcks = tx.hasAcks || err == nil
		return err
	}
	err = c.settle(f, broker.Settlement{Outcome: broker.Accepted})
	if err == nil && c.replies.asked {
		c.client.SyncAcks(c.replies.later())
	}
	return err
}

// nack gives up on one message, whatever the ack mode, as in Classic.
func (c *conn) nack(f *frame.Frame) error {
	if _, transacted := f.Lookup(headerTransaction); transacted {
		return errors.New("NACK cannot be part of a transaction")
	}
	err := c.settle(f, broker.Settlement{Outcome: broker.Rejected, Cause: nackCause})
	if err == nil && c.replies.asked {
		c.client.Sync(c.replies.later())
	}
	return err
}

// settle settles the oldest delivery that an ACK or NACK can mean.
func (c *conn) settle(f *frame.Frame, how broker.Settlement) error {
	name, byID := f.Lookup("id")
	if !byID || c.reader.Version < frame.V12 {
		name = cmp.Or(f.Get("message-id"), name)
	}
	if name == "" {
		return fmt.Errorf("%s needs an id header, or before STOMP 1.2 a message-id", f.Command)
	}
	messageID, deliveries := c.deliveriesNamed(name, f.Get("subscription"))
	repeated := false
	for _, d := range deliveries {
		s := c.subscriptions.of(d.Consumer)
		if s == nil {
			continue
		}
		how.Tag = d.Tag
		how.Cumulative = s.mode == ackCumulative && how.Outcome == broker.Accepted
		switch err := d.Consumer.Settle(c.work, how); {
		case errors.Is(err, broker.ErrAlreadyAccepted):
			repeated = true
		case !errors.Is(err, broker.ErrNotOutstanding):
			return err
		}
	}
	if repeated {
		return nil // a transaction may acknowledge out of order
	}
	return fmt.Errorf("unexpected %s: no message %.200q waits to be acknowledged", f.Command, messageID)
}

// deliveriesNamed reads 1.2's ack header, or else a message id and an optional subscription.
func (c *conn) deliveriesNamed(name, subscriptionID string) (messageID string, _ []broker.Written) {
	digits, messageID, hasTag := strings.Cut(name, ackSeparator)
	if hasTag && !strings.HasPrefix(name, "ID:") {
		tag, _ := strconv.ParseUint(digits, 10, 64) // no delivery has the tag 0
		return messageID, slices.DeleteFunc(c.client.FindWritten(messageID), func(d broker.Written) bool { return d.Tag != tag })
	}
	return name, slices.DeleteFunc(c.client.FindWritten(name), func(d broker.Written) bool {
		s := c.subscriptions.of(d.Consumer)
		return s == nil || subscriptionID != "" && subscriptionID != s.id
	})
}
