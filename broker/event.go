package broker

import (
	"fmt"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// A Listener is told what happens in a broker, before the command that caused it
// is answered and with no destination locked. It may call Publish, Watched and the
// counting methods, and must not block.
type Listener interface {
	// Interest says which of the frequent events of a destination it wants. The broker
	// builds none that nobody wants. The answer must depend on the arguments alone.
	Interest(openwire.Destination, *policy.Policy) EventMask
	Observe(*Deferred, Event)
}

// An EventMask is a set of the frequent events: the kinds of MessageEvent, and FullEvent.
// Listeners get all other events unasked.
type EventMask uint16

// FullEvents stands for FullEvent in an EventMask.
const FullEvents EventMask = 1 << 15

// Mask returns the EventMask of this kind alone.
func (k MessageEventKind) Mask() EventMask { return 1 << k }

// An Event is one of this package's types whose name ends in Event. Later
// releases may add more.
type Event interface{ event() }

// ConnectionEvent reports that a connection opened or closed.
type ConnectionEvent struct {
	Connection *Connection
	Removed    bool
}

// DestinationEvent reports that a destination was created or deleted.
type DestinationEvent struct {
	Info       *openwire.DestinationInfo
	Connection *Connection // nil if the broker did it
}

// ProducerEvent reports that a producer opened or closed.
type ProducerEvent struct {
	Info       *openwire.ProducerInfo
	Connection *Connection
	Removed    bool
}

// ConsumerEvent reports that a consumer or browser opened or closed.
type ConsumerEvent struct {
	Consumer *Consumer
	Removed  bool
}

// SubscribingEvent comes before a consumer of topics starts to receive from them. A
// listener that must replay state without a gap or an overlap calls Begin under
// its own lock, and then Consumer.Replay. Otherwise the broker calls Begin.
type SubscribingEvent struct {
	Consumer *Consumer
	Begin    func()
}

// UnsubscribedEvent reports that a durable subscription was deleted.
type UnsubscribedEvent struct {
	Info        *openwire.RemoveSubscriptionInfo
	Destination openwire.Destination
}

// MessageEventKind is something that happens to a message.
type MessageEventKind uint8

// The kinds.
const (
	Enqueued MessageEventKind = iota
	Dispatched
	Consumed
	Expired
	Discarded
	DeadLettered
	NoConsumer // no consumer was there
)

// MessageEvent reports what happened to a message.
type MessageEvent struct {
	Kind        MessageEventKind
	Message     *openwire.Message
	Destination openwire.Destination
	Policy      *policy.Policy      // of the destination that held the message
	ConsumerID  openwire.ConsumerID // if Dispatched or Discarded
	Discards    int                 // the subscriber's running total, if Discarded

	// These say whose message it was, if it is Expired, Discarded or DeadLettered.
	Connection *Connection // of the consumer that had it, or of a subscriber that is not durable; else nil
	Subscriber string      // the client id of a durable subscription
	Cause      string      // if DeadLettered: "rejected", "expired" or "discarded"

	heldBy openwire.Destination
}

// FullEvent reports a send that found no space.
type FullEvent struct {
	Destination openwire.Destination
	Policy      *policy.Policy
	Producer    *openwire.ProducerInfo // nil if the client never announced it
	Connection  *Connection
	Resource    string // "memory", "store" or "temp"
	UsedBytes   int64
}

// SlowConsumerEvent reports that a consumer has become slow, or is no longer slow. The
// events of one episode come in order, but a broker that stops may not report its end.
type SlowConsumerEvent struct {
	SlowEpisode
	Consumer  *Consumer      // the latest, which may have closed
	Policy    *policy.Policy // of its queue or subscription
	Consumers int            // on that queue or subscription

	Repeated bool // the episode has been reported before
	Killed   bool
	Ended    bool
	Outcome  SlowOutcome // if Ended
}

func (ConnectionEvent) event()   {}
func (DestinationEvent) event()  {}
func (ProducerEvent) event()     {}
func (ConsumerEvent) event()     {}
func (SubscribingEvent) event()  {}
func (UnsubscribedEvent) event() {}
func (MessageEvent) event()      {}
func (FullEvent) event()         {}
func (SlowConsumerEvent) event() {}

func (b *Broker) emit(work *Deferred, e Event) {
	for _, l := range b.listeners {
		if isOfInterest(e, l) {
			l.Observe(work, e)
		}
	}
}

func isOfInterest(e Event, l Listener) bool {
	switch e := e.(type) {
	case MessageEvent:
		return l.Interest(e.heldBy, e.Policy)&e.Kind.Mask() != 0
	case FullEvent:
		return l.Interest(e.Destination, e.Policy)&FullEvents != 0
	}
	return true
}

// setPolicy puts p in force for d, and asks the listeners what they want to hear under it.
func (b *Broker) setPolicy(d *destination, p *policy.Policy) {
	d.currentPolicy.Store(p)
	d.interest.Store(uint32(b.interestIn(d.name, p)))
}

func (b *Broker) interestIn(name openwire.Destination, p *policy.Policy) (interest EventMask) {
	for _, l := range b.listeners {
		interest |= l.Interest(name, p)
	}
	return interest
}

// reports says whether any listener wants one of these events of d.
func (d *destination) reports(events EventMask) bool { return EventMask(d.interest.Load())&events != 0 }

// report emits e once the caller has released its locks.
func (work *Deferred) report(e Event) { work.later(func(work *Deferred) { work.b.emit(work, e) }) }

func (d *destination) event(kind MessageEventKind, m *openwire.Message) MessageEvent {
	return MessageEvent{Kind: kind, Message: m, Destination: m.Destination, Policy: d.policy(), heldBy: d.name}
}

// An AuditRecord tells of a lasting change, or of something that a client tried
// without the right. It leaves out what an operator does through the HTTP port.
type AuditRecord struct {
	// These are empty if the broker acted by itself.
	User, Address, Protocol string

	Action   string // such as "send" or "delete"
	Object   string // such as "queue://orders"
	Messages int64  // how many the change has destroyed
	Denied   error  // why it was refused, if it was
}

// audit reports r in the name of a connection, which is nil for the broker itself.
func (b *Broker) audit(by *Connection, r AuditRecord) {
	if b.onAudit == nil || by != nil && by.isOperator() {
		return
	}
	if by != nil {
		r.User, r.Address, r.Protocol = by.info.UserName, by.opts.RemoteAddress, by.opts.Protocol
	}
	b.onAudit(r)
}

func (c *Connection) isOperator() bool { return c.outbox == nil }

// deny reports that the client is refused an action, and returns cause.
func (c *Connection) deny(action string, object any, cause error) error {
	c.b.audit(c, AuditRecord{Action: action, Object: fmt.Sprint(object), Denied: cause})
	return cause
}

// auditDeletion comes before the deletion, while the messages can be counted.
// Temporary destinations are left out, as each request may have its own.
func (b *Broker) auditDeletion(by *Connection, d *destination) {
	if d.name.IsTemporary() {
		return
	}
	r := AuditRecord{Action: "delete", Object: d.name.String()}
	if d.queue != nil {
		r.Messages = d.queue.size()
	}
	b.audit(by, r)
}

// auditUnsubscribe is auditDeletion for a durable subscription.
func (b *Broker) auditUnsubscribe(by *Connection, q *queue) {
	b.audit(by, AuditRecord{Action: "unsubscribe", Object: q.sub.durable.auditName(), Messages: q.size()})
}

func (k durableKey) auditName() string { return "subscription://" + k.clientID + ":" + k.name }
