package broker

import (
	"fmt"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// A SystemMessage is a message of the broker's own, such as an advisory. It skips
// flow control and creates no destination.
type SystemMessage struct {
	// Message gets its ids and arrival time from the broker, unless it has an id.
	Message *openwire.Message
	// NoEvict keeps the message from being evicted: a subscriber too far behind is disconnected.
	NoEvict bool
	// View, if set, decides what each subscriber gets.
	View View
}

// A View narrows a SystemMessage to what a subscriber may see.
type View interface {
	// Show returns m, a changed copy, or nil for nothing. to is nil for a durable
	// subscription, whose backlog may come to another user. It runs under the broker's locks.
	Show(to *Connection, m *openwire.Message) *openwire.Message
}

// Watched reports whether anybody subscribes to topic, and so whether a SystemMessage is worth building.
func (b *Broker) Watched(topic openwire.Destination) bool {
	return b.subscriptions.count(topic) > 0
}

// Publish delivers a SystemMessage to the subscribers of its topic.
func (b *Broker) Publish(work *Deferred, n SystemMessage) {
	b.stamp(work, n.Message)
	for _, q := range b.subscriptions.candidates(n.Message) {
		// An absent subscriber would collect them without bound.
		if q.sub.durable == nil || q.consumerCount.Load() > 0 {
			q.notify(work, n)
		}
	}
}

// Replay delivers a SystemMessage to this consumer alone. The caller checks that it SubscribesTo the topic.
func (c *Consumer) Replay(work *Deferred, n SystemMessage) {
	q := c.subscriptionQueue
	q.b.stamp(work, n.Message)
	q.mu.Lock()
	q.sub.replayed++
	q.mu.Unlock()
	q.notify(work, n)
}

func (q *queue) notify(work *Deferred, n SystemMessage) {
	if n.View != nil {
		if q.sub.shared != nil {
			return // its consumers may have different rights
		}
		n.Message = n.View.Show(q.sub.conn, n.Message)
	}
	if n.Message != nil && q.sub.filter.Load().wants(q.b, n.Message) {
		e := newEntry(q, q.b.noDestination, n.Message)
		e.noEvict = n.NoEvict
		e.charge()
		q.enqueueTransient(work, e)
	}
}

// stamp gives m the broker's ids and an arrival time, unless it has an id.
func (b *Broker) stamp(work *Deferred, m *openwire.Message) {
	if m.MessageID == (openwire.MessageID{}) {
		m.ProducerID, m.MessageID = b.producer, b.newMessageID()
		m.BrokerInTime = work.now()
	}
}

func (b *Broker) newMessageID() openwire.MessageID {
	return openwire.MessageID{ProducerID: b.producer, ProducerSequenceID: b.published.Add(1), BrokerSequenceID: int64(b.next())}
}

// A Request is a message that a client has sent to one of the broker's own names.
// It is valid until the function that serves it returns.
type Request struct {
	From    *Connection
	Message *openwire.Message
	work    *Deferred
}

// A service answers the requests to the names that begin with its prefix.
type service struct {
	prefix string
	serve  func(Request) error
}

// Serve gives serve the messages that are sent to names that begin with prefix, in upper or lower
// case. Its error is the sender's. It runs as part of the send, so of From's methods it may call only
// those that describe the user. Serve must be called before Start.
func (b *Broker) Serve(prefix string, serve func(Request) error) {
	b.services = append(b.services, service{prefix, serve})
}

// service returns what answers requests to name, or nil if that is an ordinary destination.
func (b *Broker) service(name openwire.Destination) func(Request) error {
	for _, s := range b.services {
		if len(name.Name) >= len(s.prefix) && strings.EqualFold(name.Name[:len(s.prefix)], s.prefix) {
			return s.serve
		}
	}
	return nil
}

func (c *Connection) request(work *Deferred, serve func(Request) error, m *openwire.Message) error {
	if m.Destination.IsComposite() {
		return fmt.Errorf("%w: a request to the broker cannot be part of a composite name", ErrInvalidDestination)
	}
	if !m.ReplyTo.IsZero() {
		if _, err := c.writable(m.ReplyTo); err != nil {
			return err
		}
	}
	return serve(Request{From: c, Message: m, work: work})
}

// Reply sends m to the request's JMSReplyTo, with the rights of the one who asked. It fails where a send would be blocked.
func (r Request) Reply(m *openwire.Message) error {
	b, work := r.From.b, r.work
	m.Destination = r.Message.ReplyTo
	m.Persistent = false
	m.MessageID = openwire.MessageID{}
	m.Type = openwire.NewString("Advisory")
	b.stamp(work, m)
	p, err := b.route(work, m, r.From)
	if err != nil {
		return err
	}
	if limitErr := b.checkLimits(p, nil); limitErr != nil {
		return limitErr
	}
	ch := change{b: b}
	ch.add(work, p)
	ch.commit(work, nil)
	work.Flush() // so that the replies to one request do not pile up
	b.waitForDisk(work)
	return nil
}

// Sync waits until all that was sent before the request is on disk.
func (r Request) Sync() error {
	return r.work.wait(func(done Reply) { r.From.b.sync(r.work, done) })
}

// Audit reports a change or a refusal in the name of the one who asked.
func (r Request) Audit(record AuditRecord) { r.From.b.audit(r.From, record) }
