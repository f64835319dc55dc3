package broker

import (
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/openwire"
)

// A client may have agreed on smaller frames than the broker takes on another listener. Sending it a
// larger message would end its connection, and the next one's too, so the message waits for another consumer.

// hasSmallFrames reports whether the broker may hold a message that is too large for c's client.
func (c *Connection) hasSmallFrames() bool {
	own, brokers := c.opts.Format.MaxFrameSize, c.b.settings().Limits.FrameSize
	return own > 0 && (brokers == 0 || own < max(brokers, c.b.largestFrame.Load()))
}

// fits reports whether the delivery of m fits in a frame of c's client, and warns if not.
func (c *Consumer) fits(m *openwire.Message) bool {
	const lateBytes = 64 // the writer adds a time, and the marshal cache its keys
	format, b := c.conn.opts.Format, c.conn.b
	limit := format.MaxFrameSize
	if m.DataStructure == nil && dispatchSize(m) <= limit {
		return true
	}
	// The estimate is too high by hundreds of bytes, and knows nothing of what an advisory carries.
	format.Cache, format.MaxFrameSize = false, max(limit-lateBytes, 1)
	dispatch := openwire.MessageDispatch{ConsumerID: c.info.ConsumerID, Destination: m.Destination, Message: b.routes().consumerView(m)}
	_, err := openwire.NewEncoder(format).Stream(nil, &dispatch, func([]byte) error { return nil })
	if err != nil {
		b.frameLog.Warn(b.log, "a message is too large for a consumer's connection, and is not sent to it; "+
			"raise max_frame_size on its listener, or wireFormat.maxFrameSize in its URL, and reconnect it", logrus.Fields{
			"destination": m.Destination.String(), "message": m.MessageID.String(), "bytes": m.Size(),
			"client_id": c.info.ClientID, "limit": limit,
		})
	}
	return err == nil
}

// limitFrames keeps from c what its client could not read. A browser is not spared,
// or a part of the queue would pass for the whole.
func (c *Consumer) limitFrames() {
	if c.info.Browser || !c.conn.hasSmallFrames() {
		return
	}
	c.smallFrames = true
	if c.info.Destination.IsTopic() && c.info.SubscriptionName == "" { // no other consumer will come to its subscription
		accept := c.filter.accept
		c.filter.accept = func(m *openwire.Message) bool { return (accept == nil || accept(m)) && c.fits(m) }
	}
}

// passOverIfTooLargeLocked reports whether qc must leave e to another consumer. In a message group or for an
// exclusive consumer nothing may overtake e. It is dispatched then, which closes qc's connection, and the next owner goes on in order.
func (qc *queueConsumer) passOverIfTooLargeLocked(e *entry) bool {
	q := qc.q
	keepsOrder := q.sub == nil && (e.msg.GroupID.Valid || q.exclusive.owner == qc)
	if keepsOrder || qc.c.fits(e.msg) {
		return false
	}
	if !qc.filter.passesOver {
		qc.filter = new(*qc.filter) // which other queues share
		qc.filter.passesOver = true
	}
	return true
}
