package broker

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/schedule"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
)

// maxCauseLength keeps a client's exception text from swelling a dead letter.
const maxCauseLength = 8192

// expire adds to ch the removal of an in-flight entry whose time to live has run out.
func (b *Broker) expire(work *Deferred, ch *change, e *entry) { b.expireAt(nil, work, ch, e) }

// expireAt is expire for an entry that a client may have had.
func (b *Broker) expireAt(client *Connection, work *Deferred, ch *change, e *entry) {
	ch.remove(e)
	ch.ended(e, history.Step{Kind: history.Expired})
	e.dest.counters.expired.Add(1)
	if e.dest.policy().DeadLetter.Expired {
		b.deadLetter(work, ch, e, failure{failedExpired, client, fmt.Sprint("java.lang.Throwable: Message Expired. Expiration:", e.msg.Expiration)})
	}
	if e.dest != b.noDestination {
		ch.events = append(ch.events, e.lossEvent(Expired, client))
	}
	ch.noteConsumed(e)
}

func (b *Broker) mayExpire(work *Deferred, e *entry) bool {
	return !e.dest.policy().DeadLetter.Expired || b.mayDeadLetter(work, e)
}

func (b *Broker) mayDeadLetter(_ *Deferred, e *entry) bool {
	rule := &e.dest.policy().DeadLetter
	return !e.leavesDeadLetter(rule) || b.hasDiskFor(deadLetterTarget(rule, e))
}

// leavesDeadLetter reports whether rule keeps such a message when it fails.
func (e *entry) leavesDeadLetter(rule *policy.DeadLetter) bool {
	bodyLost := e.bodyless && e.tier == inMemory // a client has reported as expired a message with no time to live
	discarded := rule.Strategy == policy.DeadLetterDiscard ||
		rule.DiscardNames != nil && rule.DiscardNames.MatchString(e.msg.Destination.Name)
	return !discarded && (e.msg.Persistent || rule.NonPersistent) && e.dest != e.q.b.noDestination && !bodyLost
}

// poison returns the move of an in-flight entry that its consumer has given up on. As
// in Classic, one of a non-durable subscriber leaves no dead letter.
func (b *Broker) poison(client *Connection, e *entry, cause *openwire.Throwable) move {
	text := "java.lang.Throwable: the consumer rejected the message"
	if cause != nil {
		text = cause.Class + ": " + cause.Message
	}
	if runes := []rune(text); len(runes) > maxCauseLength {
		text = string(runes[:maxCauseLength])
	}
	return move{e, b.mayDeadLetter, func(work *Deferred, ch *change, e *entry) {
		ch.remove(e)
		ch.ended(e, history.Step{Kind: history.Discarded, Detail: "it was rejected: " + text})
		e.dest.counters.dequeue(work.now() - e.msg.BrokerInTime)
		if !e.q.endsWithConsumer() {
			if retried := b.redeliver(work, ch, e); !retried {
				b.deadLetter(work, ch, e, failure{failedRejected, client, text})
			}
		}
		ch.noteConsumed(e)
	}}
}

// endsWithConsumer reports whether q is a non-durable subscription.
func (q *queue) endsWithConsumer() bool { return q.sub != nil && q.sub.durable == nil }

// discard removes an in-flight entry that was evicted from a subscriber's backlog.
func (b *Broker) discard(work *Deferred, e *entry, event MessageEvent) {
	ch := &change{b: b, atomic: true, source: e.q}
	ch.remove(e)
	ch.ended(e, history.Step{Kind: history.Discarded, Detail: tooFarBehind})
	if e.dest.reports(Discarded.Mask()) {
		event.Connection, event.Subscriber = e.q.subscriber()
		ch.events = append(ch.events, event)
	}
	b.deadLetter(work, ch, e, failure{failedDiscarded, nil, fmt.Sprint("java.lang.Throwable: TopicSubDiscard. ID:", event.ConsumerID)})
	ch.commit(work, nil)
}

func (ch *change) noteConsumed(e *entry) {
	if e.reportsConsumed() {
		ch.events = append(ch.events, e.dest.event(Consumed, e.msg))
	}
}

// A failure is why a message becomes a dead letter.
type failure struct {
	cause  string      // a MessageEvent's Cause
	client *Connection // nil unless a consumer had the message
	text   string      // for the dead letter's CauseProperty
}

const (
	failedRejected  = "rejected"
	failedExpired   = "expired"
	failedDiscarded = "discarded"
)

const tooFarBehind = "its subscriber was too far behind"

// end is what history says of a message that has become a dead letter in a destination.
func (f failure) end(to openwire.Destination) history.Step {
	switch f.cause {
	case failedExpired:
		return history.Step{Kind: history.Expired, Other: to.String()}
	case failedDiscarded:
		return history.Step{Kind: history.DeadLettered, Other: to.String(), Detail: tooFarBehind}
	}
	return history.Step{Kind: history.DeadLettered, Other: to.String(), Detail: f.text}
}

// lossEvent reports that e will not be consumed. client is nil unless a consumer had it.
func (e *entry) lossEvent(kind MessageEventKind, client *Connection) MessageEvent {
	event := e.dest.event(kind, e.msg)
	event.Connection, event.Subscriber = e.q.subscriber()
	event.Connection = cmp.Or(client, event.Connection)
	return event
}

// subscriber returns whose subscription q is: a connection's or, if it is durable, a client id's.
func (q *queue) subscriber() (_ *Connection, clientID string) {
	switch {
	case q.sub == nil:
		return nil, ""
	case q.sub.durable == nil:
		return q.sub.conn, ""
	}
	return nil, q.sub.durable.clientID
}

// deadLetter adds to ch the dead letter for e, if its policy wants one. A
// message that fails in its own dead-letter queue goes to the back of it if
// it was rejected, and otherwise nowhere.
func (b *Broker) deadLetter(work *Deferred, ch *change, e *entry, f failure) {
	rule, m := &e.dest.policy().DeadLetter, e.msg
	if !e.leavesDeadLetter(rule) {
		return
	}
	to := deadLetterTarget(rule, e)
	// A dead letter that would get a new time to live would expire and move again for ever,
	// unless it has been sent back to where it failed.
	wouldLoop := rule.Expiration > 0 && IsDeadLetter(m) && m.OriginalDestination != m.Destination
	if f.cause != failedRejected && (to == m.Destination || wouldLoop) {
		return
	}
	// Each subscriber of a topic may fail on the same message, but one dead letter is enough.
	if e.q.sub != nil {
		if first := b.duplicates.admit(fingerprint(m, to), false, work.now()); !first {
			ch.ended(e, f.end(to))
			return
		}
	}
	letter, err := newDeadLetter(rule, m, to, b.fitCause(m, f.text), work.now())
	var p plan
	if err == nil {
		if forced := b.settings().ForcePersistent; forced != nil && !m.Persistent {
			letter.Persistent = *forced
		}
		letter.MessageID.BrokerSequenceID = int64(b.next())
		p, err = b.route(work, letter, nil)
	}
	if err != nil {
		b.log.WithFields(logrus.Fields{"message": m.MessageID, "destination": to, "error": err}).
			Error("cannot dead-letter a message")
		return
	}
	arrival := history.Step{Kind: history.Arrived, Other: m.Destination.String(), Detail: history.AsDeadLetter}
	ch.add(work, b.arriving(work, p.movedFrom(e), arrival))
	ch.ended(e, f.end(to))
	event := e.lossEvent(DeadLettered, f.client)
	event.Cause = f.cause
	ch.events = append(ch.events, event)
}

var defaultDeadLetterQueue = openwire.Queue("ActiveMQ.DLQ")

// nameSyntax keeps a client's text from making a name composite or a pattern,
// which would send dead letters where the client itself may not.
var nameSyntax = strings.NewReplacer(",", "_", "*", "_", ">", "_", "?", "_")

func deadLetterTarget(p *policy.DeadLetter, e *entry) openwire.Destination {
	if p.Strategy == policy.DeadLetterShared {
		return cmp.Or(p.Destination, defaultDeadLetterQueue)
	}
	source, prefix := e.msg.Destination, p.Prefix
	if prefix == "" && p.Suffix == "" {
		prefix = "ActiveMQ.DLQ.Queue."
		if source.IsTopic() {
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

func newDeadLetter(p *policy.DeadLetter, m *openwire.Message, to openwire.Destination, cause string, now int64) (*openwire.Message, error) {
	added := map[string]any{CauseProperty: cause}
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
	letter.Persistent = true
	letter.RedeliveryCounter = 0
	letter.Expiration = 0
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

// redeliver adds to ch a later retry of e, if one is due. It reports whether the message is taken care of.
func (b *Broker) redeliver(work *Deferred, ch *change, e *entry) bool {
	rule, count := e.dest.policy().Redelivery, int(e.msg.RedeliveryCounter)
	if rule == nil {
		return false
	}
	if e.q.sub != nil { // a retry would reach every subscriber
		return rule.Discard && rule.MaxRedeliveries == 0
	}
	if rule.MaxRedeliveries >= 0 && count >= rule.MaxRedeliveries {
		return rule.Discard
	}
	delay := redeliveryDelay(rule, count).Milliseconds()
	job, err := withProperties(e.msg, map[string]any{
		"redeliveryDelay": delay, JobIDProperty: jobID(e.msg, int64(b.next())), propertyDirect: true,
	})
	if err != nil {
		return false
	}
	job.RedeliveryCounter++
	ch.add(work, b.jobPlan(job, work.now()+delay).movedFrom(e))
	ch.ended(e, history.Step{Kind: history.Rescheduled, Detail: (time.Duration(delay) * time.Millisecond).String()})
	return true
}

// redeliveryDelay returns the wait before the retry that follows count others.
func redeliveryDelay(r *policy.Redelivery, count int) time.Duration {
	d := float64(r.InitialDelay)
	switch {
	case count == 0:
	case r.Multiplier <= 1:
		d = float64(r.Delay)
	case d > 0:
		d *= math.Pow(r.Multiplier, float64(count))
	default:
		d = float64(r.Delay) * math.Pow(r.Multiplier, float64(count-1))
	}
	d = min(d, float64(cmp.Or(r.MaxDelay, schedule.MaxDelay)))
	return time.Duration(d * (1 + r.Jitter*(2*rand.Float64()-1)))
}
