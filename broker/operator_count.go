package broker

import (
	"context"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// These counts let an operator see what a change would touch before making it.

// MessageCount is how many of a queue's messages a selection chooses.
type MessageCount struct {
	Waiting  int64 `json:"waiting"`
	InFlight int64 `json:"in_flight"` // a consumer or a transaction holds them
	Damaged  int64 `json:"damaged"`   // they cannot be read, so only the selection of all has them
}

// Count counts the chosen messages of a queue. It reads none if all are chosen.
func (o Operator) Count(ctx context.Context, name openwire.Destination, which browser.Selection) (n MessageCount, err error) {
	q, err := o.queue(name)
	if err != nil {
		return n, err
	}
	if which.Selector == nil && len(which.IDs) == 0 && which.At == 0 {
		q.mu.Lock()
		defer q.mu.Unlock()
		return MessageCount{Waiting: q.waiting, InFlight: q.inFlight, Damaged: q.damaged.count()}, nil
	}
	err = o.browse(ctx, q, which, 0, func(found Found) bool {
		if found.InFlight {
			n.InFlight++
		} else {
			n.Waiting++
		}
		return true
	})
	return n, err
}

// ConnectionCount is the messages that depend on a connection, by what its end does to them.
type ConnectionCount struct {
	Unacknowledged int64 `json:"unacknowledged"` // they return to their queues and durable subscriptions
	NonDurable     int64 `json:"non_durable"`    // they are dropped with its plain topic subscribers
	Temporary      int64 `json:"temporary"`      // they are dropped with its temporary queues
	Uncommitted    int64 `json:"uncommitted"`    // its open transactions have sent them, and are rolled back
	Blocked        int64 `json:"blocked"`        // it has sent them, they wait for space, and never arrive
}

// CountConnection counts the messages that depend on a connection.
func (o Operator) CountConnection(id openwire.ConnectionID) (n ConnectionCount, err error) {
	conn, err := o.client(id)
	if err != nil {
		return n, err
	}
	for _, c := range conn.Consumers() {
		switch q, name := c.subscriptionQueue, c.info.Destination; {
		case c.info.Browser, openwire.IsAdvisory(name):
		case q != nil && q.sub.durable == nil:
			n.NonDurable += q.size()
		case !name.IsTemporary():
			n.Unacknowledged += c.Stats().InFlight
		}
	}
	for _, d := range o.b.destinations.Range {
		if d.name.Kind == openwire.KindTempQueue && d.owner == conn {
			n.Temporary += d.queue.size()
		}
	}
	o.eachTransaction(func(tx *transaction, owner *Connection) {
		if owner == conn && tx.state != txPrepared {
			n.Uncommitted += int64(tx.sendCountLocked())
		}
	})
	conn.mu.Lock()
	defer conn.mu.Unlock()
	for range conn.blocked.sends {
		n.Blocked++
	}
	return n, nil
}
