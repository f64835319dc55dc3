package broker

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/manage"
	"github.com/amqd/amqd/openwire"
)

// maxCauseLength keeps a client's exception text from swelling a dead letter.
const maxCauseLength = 8192

// expire ends held entries whose time to live has run out.
func (b *Broker) expire(t *Turn, entries []*entry, done Reply) {
	ch := &change{b: b, atomic: true}
	for _, e := range entries {
		ch.remove(e)
		e.dest.counters.expired.Add(1)
		if e.dest.policy.DeadLetter.Expired {
			b.deadLetter(t, ch, e, fmt.Sprint("java.lang.Throwable: Message Expired. Expiration:", e.msg.Expiration), false)
		}
		if e.dest != b.nowhere {
			ch.events = append(ch.events, e.dest.event(Expired, e.msg))
		}
		ch.noteConsumed(e)
	}
	ch.commit(t, done)
}

// poison ends held entries that their consumer has given up on. As in Classic,
// those of a non-durable subscriber leave no dead letter.
func (b *Broker) poison(t *Turn, entries []*entry, cause *openwire.Throwable) {
	text := "java.lang.Throwable: the consumer rejected the message"
	if cause != nil {
		text = cause.Class + ": " + cause.Message
	}
	ch := &change{b: b, atomic: true}
	for _, e := range entries {
		ch.remove(e)
		e.dest.counters.dequeue(t.now() - e.msg.BrokerInTime)
		if !e.q.endsWithConsumer() && !b.redeliver(t, ch, e) {
			b.deadLetter(t, ch, e, text, true)
		}
		ch.noteConsumed(e)
	}
	ch.commit(t, nil)
}

func (q *queue) endsWithConsumer() bool { return q.sub != nil && q.sub.durable == nil }

// discard ends a held entry that was evicted from a subscriber's backlog.
func (b *Broker) discard(t *Turn, e *entry, event MessageEvent) {
	ch := &change{b: b, atomic: true}
	ch.remove(e)
	if e.dest.policy.Advisories.Discarded {
		ch.events = append(ch.events, event)
	}
	b.deadLetter(t, ch, e, fmt.Sprint("java.lang.Throwable: TopicSubDiscard. ID:", event.ConsumerID), false)
	ch.commit(t, nil)
}

func (ch *change) noteConsumed(e *entry) {
	if e.reportsConsumed() {
		ch.events = append(ch.events, e.dest.event(Consumed, e.msg))
	}
}

// deadLetter adds to ch the dead letter for e, if its policy wants one. A
// message that fails in its own dead-letter queue goes to the back of it if
// keep is set, and otherwise nowhere.
func (b *Broker) deadLetter(t *Turn, ch *change, e *entry, cause string, keep bool) {
	policy, m := &e.dest.policy.DeadLetter, e.msg
	if policy.Strategy == DeadLetterDiscard || !m.Persistent && !policy.NonPersistent || e.dest == b.nowhere {
		return
	}
	to := policy.target(e)
	// A dead letter that would get a new time to live would wander for ever,
	// unless it has been sent back to where it failed.
	wanders := policy.Expiration > 0 && manage.IsDeadLetter(m) && m.OriginalDestination != m.Destination
	if !keep && (to == m.Destination || wanders) {
		return
	}
	// Each subscriber of a topic may fail on the same message, but one dead letter is enough.
	if e.q.sub != nil && !b.duplicates.admit(fingerprint(m, to), false, t.now()) {
		return
	}
	letter, err := policy.letter(m, to, cause, t.now())
	var p plan
	if err == nil {
		letter.MessageID.BrokerSequenceID = int64(b.next())
		p, err = b.route(t, letter, nil)
	}
	if err != nil {
		b.log.WithFields(logrus.Fields{"message": m.MessageID, "destination": to, "error": err}).Error("cannot dead-letter a message")
		return
	}
	ch.add(t, p)
	ch.events = append(ch.events, e.dest.event(DeadLettered, m))
}

var defaultDeadLetterQueue = openwire.Queue("ActiveMQ.DLQ")

// nameSyntax keeps a client's text from making a name composite or a pattern,
// which would send dead letters where the client itself may not.
var nameSyntax = strings.NewReplacer(",", "_", "*", "_", ">", "_", "?", "_")

func (p *DeadLetter) target(e *entry) openwire.Destination {
	if p.Strategy == DeadLetterShared {
		return cmp.Or(p.Destination, defaultDeadLetterQueue)
	}
	source, prefix := e.msg.Destination, p.Prefix
	if prefix == "" && p.Suffix == "" {
		if prefix = "ActiveMQ.DLQ.Queue."; source.IsTopic() {
			prefix = "ActiveMQ.DLQ.Topic."
		}
	}
	name := prefix + source.Name + p.Suffix
	if sub := e.q.sub; p.PerSubscriber && sub != nil && sub.durable != nil {
		name += "." + nameSyntax.Replace(sub.durable.clientID+":"+sub.durable.name)
	}
	if openwire.Queue(name).Validate() != nil { // it has grown too long, say
		return defaultDeadLetterQueue
	}
	if p.UseTopic {
		return openwire.Topic(name)
	}
	return openwire.Queue(name)
}

func (p *DeadLetter) letter(m *openwire.Message, to openwire.Destination, cause string, now int64) (*openwire.Message, error) {
	if runes := []rune(cause); len(runes) > maxCauseLength {
		cause = string(runes[:maxCauseLength])
	}
	added := map[string]any{manage.CauseProperty: cause}
	if _, ok := m.Lookup("originalExpiration"); !ok {
		added["originalExpiration"] = m.Expiration
	}
	if !m.Persistent {
		added["originalDeliveryMode"] = "NON_PERSISTENT"
	}
	letter, err := withProperties(readdressed(m, to), added)
	if err != nil {
		return nil, err
	}
	letter.OriginalTransactionID, letter.TransactionID = m.TransactionID, nil
	letter.Persistent, letter.RedeliveryCounter, letter.Expiration = true, 0, 0
	if p.Expiration > 0 {
		letter.Expiration = now + p.Expiration.Milliseconds()
	}
	return letter, nil
}

// withProperties returns a copy of m with properties set and removed.
func withProperties(m *openwire.Message, set map[string]any, remove ...string) (*openwire.Message, error) {
	old, err := m.Properties()
	if err != nil {
		return nil, err
	}
	properties := make(map[string]any, len(old)+len(set))
	maps.Copy(properties, old)
	for _, name := range remove {
		delete(properties, name)
	}
	maps.Copy(properties, set)
	c := *m
	return &c, c.SetProperties(properties)
}
