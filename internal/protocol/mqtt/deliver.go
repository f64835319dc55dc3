package mqtt

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

// largePayload is the size from which a payload is not copied without asking the memory budget.
const largePayload = frontend.FlushSize

// deliveryLists are held only by writers that have deliveries.
var deliveryLists = sync.Pool{New: func() any { return new([]delivery) }}

// A fate is what the writer does with a delivery.
type fate uint8

const (
	send    fate = iota
	skip         // its consumer has closed, and the message has returned
	discard      // the subscriber is not to have it
	expire       // it has expired while it was held, and returns for the broker to deal with
)

// A delivery is a message on its way to the client. outbound.admit sets all but the Outgoing.
type delivery struct {
	broker.Outgoing
	subscription *subscription
	fate         fate
	qos          uint8
	dup          bool
	id           uint16
}

func (d *delivery) key() deliveryKey {
	return deliveryKey{d.subscription.number, d.Message.MessageID.BrokerSequenceID}
}

// A run is deliveries at QoS 0 to one consumer that have been appended, and are consumed together before they are written.
type run struct {
	consumer   *broker.Consumer
	settlement broker.Settlement
	start      int // in what has been appended
}

// appendHeld appends the deliveries that the window allows. While any are left, the broker dispatches no more.
func (w *writer) appendHeld(dst []byte) ([]byte, error) {
	now := time.Now().UnixMilli()
	n, stored := w.c.outbound.admit(w.out.Work(), w.held, now)
	if stored != nil {
		err := w.out.Flush(dst)
		dst = dst[:0]
		if err == nil {
			err = w.await(stored)
		}
		if err != nil {
			return dst, err
		}
	}
	for i := range w.held[:n] {
		var err error
		if dst, err = w.appendDelivery(dst, &w.held[i], now); err != nil {
			return dst, err
		}
	}
	dst = w.endRun(dst)
	w.dropHeld(n)
	return dst, nil
}

func (w *writer) await(stored <-chan error) error {
	select {
	case err := <-stored:
		return err
	case <-w.c.front.Outbox().Done():
		return w.c.front.Err()
	}
}

func (w *writer) hold(item *broker.Outgoing) {
	if w.lent == nil {
		w.lent = deliveryLists.Get().(*[]delivery)
		w.held = *w.lent
	}
	w.held = append(w.held, delivery{Outgoing: *item})
}

func (w *writer) dropHeld(n int) {
	clear(w.held[:n])
	if n < len(w.held) {
		w.held = w.held[n:]
	} else if w.lent != nil {
		*w.lent = w.held[:0]
		deliveryLists.Put(w.lent)
		w.held, w.lent = nil, nil
	}
	if mustPause := len(w.held) > 0; mustPause != w.paused {
		w.paused = mustPause
		w.c.front.Outbox().SetPaused(mustPause)
	}
}

func (w *writer) appendDelivery(dst []byte, d *delivery, now int64) (_ []byte, err error) {
	isAtMostOnce := d.fate == send && d.qos == 0
	if !isAtMostOnce || d.Consumer != w.run.consumer || !w.run.settlement.Cumulative || len(dst) >= frontend.FlushSize {
		dst = w.endRun(dst)
	}
	if len(dst) >= frontend.FlushSize {
		err = w.out.Flush(dst)
		dst = dst[:0]
	}
	switch {
	case err != nil || d.fate == skip:
	case d.fate == discard:
		w.settle(d, broker.Accepted, nil)
	case d.fate == expire:
		w.settle(d, broker.Released, nil)
	default:
		return w.appendPublish(dst, d, now)
	}
	return dst, err
}

// settle ignores a failure, which means that the consumer has closed and the message has returned.
func (w *writer) settle(d *delivery, outcome broker.Outcome, cause *openwire.Throwable) {
	_ = d.Consumer.Settle(w.out.Work(), broker.Settlement{Tag: d.Tag, Outcome: outcome, Cause: cause})
}

// extendRun adds a delivery whose packet begins at start.
func (w *writer) extendRun(d *delivery, start int) {
	if w.run.consumer == nil {
		w.run = run{consumer: d.Consumer, start: start}
		w.run.settlement.Cumulative = d.subscription.unsettled.Load() == 0
	}
	w.run.settlement.Tag = d.Tag
}

// endRun consumes the run's messages, or takes their packets back if the broker has taken back the messages.
func (w *writer) endRun(dst []byte) []byte {
	r := w.run
	w.run = run{}
	if r.consumer != nil && r.consumer.Settle(w.out.Work(), r.settlement) != nil {
		return dst[:r.start]
	}
	return dst
}

func (w *writer) appendPublish(dst []byte, d *delivery, now int64) (_ []byte, err error) {
	m := d.Message
	payload, isStored := storedPayload(m)
	if size := convertedSize(m); !isStored && size > largePayload {
		release, err := d.Consumer.Connection().ReserveCopy(size)
		if err != nil {
			return dst, err
		}
		defer release()
	}
	if !isStored {
		payload, err = convertedPayload(m)
	}
	p := packet.Packet{Type: packet.Publish, QoS: d.qos, ID: d.id, Dup: d.dup, Payload: payload}
	if err == nil {
		err = w.describe(&p, d, now)
	}
	isLarge := len(payload) > largePayload
	if isLarge {
		dst = w.endRun(dst)
	}
	start := len(dst)
	dst = p.AppendHead(dst, w.c.peer.version)
	if size, limit := len(dst)-start+len(payload), w.c.peer.maxPacketSize; err == nil && size > limit {
		err = fmt.Errorf("its packet would have %d bytes, and the client takes %d", size, limit)
	}
	if err != nil {
		w.reject(d, err)
		return dst[:start], nil
	}
	if d.qos == 0 {
		w.extendRun(d, start)
	}
	if !isLarge {
		return append(dst, payload...), nil
	}
	dst = w.endRun(dst)
	if len(dst) == start {
		return dst, nil
	}
	_ = w.out.WriteParts(dst, payload) // Flush returns its error
	return dst[:0], w.out.Flush(nil)
}

// convertedSize estimates the memory that convertedPayload takes.
func convertedSize(m *openwire.Message) int {
	const inflation = 16 // more than is usual for text
	if m.Compressed {
		return inflation * len(m.Content)
	}
	return 2 * len(m.Content)
}

// describe gives p its topic, its retain flag and its properties.
func (w *writer) describe(p *packet.Packet, d *delivery, now int64) error {
	s, m := d.subscription, d.Message
	to := s.publishedTo(&d.Outgoing)
	to.Name = strings.TrimPrefix(to.Name, s.prefix)
	if to != w.named.destination {
		topic := topicOf(to)
		if topic == "" || !packet.IsString(topic) {
			return errNoTopicName
		}
		w.named = namedTopic{topic, to}
	}
	p.Topic = w.named.topic
	if p.QoS == 1 && m.RedeliveryCounter > 0 && !s.Kind.redelivers() {
		p.Dup = true // another consumer may have had it
	}
	options, id := s.get()
	if !isPlain(m) {
		p.Retain = isTrue(m, broker.RetainedProperty) || options.Has(packet.RetainAsPublished) && isTrue(m, retainFlagProperty)
	}
	if w.c.peer.version == packet.V5 {
		p.Properties.SubscriptionID = id
		describe(&p.Properties, m, now)
		p.Properties.ResponseTopic = strings.TrimPrefix(p.Properties.ResponseTopic, topicName(s.prefix))
	}
	return nil
}

// reject leaves a message that cannot be written to its dead-letter policy.
func (w *writer) reject(d *delivery, cause error) {
	w.c.undeliverableLog.Warn(w.c.front.Logger(), "a message cannot be sent to an MQTT client", logrus.Fields{
		"client": w.c.session.clientID, "destination": d.Message.Destination.String(), "message": d.Message.MessageID.String(), "error": cause,
	})
	w.settle(d, broker.Rejected, causeOf(cause))
	if d.qos > 0 {
		w.c.outbound.abandon(w.out.Work(), d)
	}
}
