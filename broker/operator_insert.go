package broker

import (
	"fmt"
	"math"
	"strings"

	"github.com/amqd/amqd/broker/internal/schedule"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// ReceiptQueue holds a receipt for each imported batch that its source may offer again.
// As a receipt is a message, it is stored, replicated and backed up with what it covers.
const ReceiptQueue = "amqd.migration"

var receiptQueue = openwire.Queue(ReceiptQueue)

// alwaysPaused reports whether a queue never dispatches. A consumer of a wildcard,
// or a bridge, that took a receipt would let its batch in a second time.
func alwaysPaused(name openwire.Destination) bool { return name == receiptQueue }

// HasStore reports whether persistent messages outlive the broker.
func (o Operator) HasStore() bool { return o.b.storage.Store != nil }

// CreateForInsert is Create, but also allows a queue with a wildcard in its name: a send
// to one, or a virtual topic's subscriber, gives it messages of its own.
func (o Operator) CreateForInsert(name openwire.Destination) error {
	return o.doAndSync(func(work *Deferred) error {
		d, err := o.insertTarget(work, name)
		if err == nil {
			o.b.storeTopic(d)
		}
		return err
	})
}

func (o Operator) insertTarget(work *Deferred, name openwire.Destination) (*destination, error) {
	if name.Kind != openwire.KindQueue || !name.IsWildcard() || name.IsComposite() {
		if err := o.checkName(name); err != nil {
			return nil, err
		}
	}
	return o.b.getOrCreate(work, name, o.connection(work))
}

// Subscribe creates a durable subscription that is offline, unless the same one exists.
// Unlike a client it never replaces another, whose messages would be lost.
func (o Operator) Subscribe(info *openwire.ConsumerInfo) error {
	if info.ClientID == "" || info.SubscriptionName == "" {
		return Refusef(ErrInvalid, "a durable subscription needs a client id and a name")
	}
	sel, err := parseSelector(info.Selector)
	if err != nil {
		return refusal{ErrInvalid, err}
	}
	return o.doAndSync(func(work *Deferred) error {
		if err := o.createTopics(work, info.Destination); err != nil {
			return err
		}
		asked := &durable{
			durableKey: durableKey{info.ClientID, info.SubscriptionName},
			selector:   strings.TrimSpace(info.Selector),
			noLocal:    info.NoLocal,
		}
		o.b.mu.Lock()
		defer o.b.mu.Unlock()
		q := o.b.durables[asked.durableKey]
		if q == nil {
			q = o.b.newSubscription(store.QueueID(o.b.next()), info.Destination, &filter{selector: sel}, asked)
			o.b.addDurableLocked(q)
			q.save()
			o.b.setOfflineSinceLocked(q, work.now())
			o.b.subscriptions.add(q)
		}
		if old := q.sub.durable; !q.subscribesAs(info.Destination, asked) {
			return Refusef(ErrInUse,
				"amqd already has this subscription, to %s with the selector %q and noLocal %t; unsubscribe it there first",
				q.name, old.selector, old.noLocal)
		}
		return nil
	})
}

// createTopics creates the topics that a durable subscription names.
func (o Operator) createTopics(work *Deferred, name openwire.Destination) error {
	for _, member := range name.Members() {
		if member.Kind != openwire.KindTopic || openwire.IsAdvisory(member) {
			return Refusef(ErrInvalid, "%s cannot have a durable subscription", member)
		}
		if member.IsWildcard() {
			continue
		}
		if _, err := o.insertTarget(work, member); err != nil {
			return err
		}
	}
	return nil
}

// An Insertion is a message and the one place that it goes to: a queue, a durable subscription or the scheduler.
type Insertion struct {
	Message *openwire.Message

	Queue                  openwire.Destination
	ClientID, Subscription string
	DueMillis, RepeatsLeft int64 // of a job; -1 repeats are without end
	Redelivery             bool  // the job is the broker's retry of a rejected message
}

// An InsertError says which of a batch's messages was refused.
type InsertError struct {
	error
	Index int
}

func (e *InsertError) Unwrap() error { return e.error }

// A placement is an Insertion whose place has been found.
type placement struct {
	plan
	subscription *queue // if set, the only one of the topic's that gets it
}

// Insert puts messages in their places, and a receipt in ReceiptQueue, in one commit. It returns the
// receipt's id. The messages stay as they are: no routing, scheduling or time stamping applies.
func (o Operator) Insert(batch []Insertion, receipt *openwire.Message) (id openwire.MessageID, err error) {
	err = o.do(func(work *Deferred) error {
		placements, settle, err := o.placeAll(work, batch, o.place)
		if err != nil {
			return err
		}
		defer settle()
		receipts, err := o.receiptPlan(work, receipt)
		if err != nil {
			return err
		}
		id = receipt.MessageID
		ch := &change{b: o.b, atomic: true}
		for _, p := range placements {
			p.addTo(work, ch)
		}
		ch.add(work, receipts)
		defer o.b.waitForDisk(work) // for what has spilled
		return work.wait(func(done Reply) { ch.commit(work, done) })
	})
	return id, err
}

// placeAll finds each message's place, checks the limits there, and reserves their space until settle is called.
func (o Operator) placeAll(
	work *Deferred, batch []Insertion, place func(*Deferred, Insertion) (placement, error),
) (placements []placement, settle func(), err error) {
	var size int64
	for i, each := range batch {
		p, err := place(work, each)
		if err != nil {
			return nil, nil, &InsertError{err, i}
		}
		if err := o.b.checkSize(p.msg, 0); err != nil {
			return nil, nil, &InsertError{fmt.Errorf("message %s: %w", p.msg.MessageID, err), i}
		}
		if limitErr := o.b.checkLimits(p.plan, nil); limitErr != nil {
			return nil, nil, &InsertError{limitErr, i}
		}
		placements = append(placements, p)
		size += int64(diskSize(p.msg))
	}
	if settle, err = o.b.reserveLarge(size); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	return placements, settle, nil
}

// receiptPlan gives a receipt its id.
func (o Operator) receiptPlan(work *Deferred, receipt *openwire.Message) (plan, error) {
	receipts, err := o.b.getOrCreate(work, receiptQueue, nil)
	o.b.stamp(work, receipt)
	return plan{msg: receipt, destinations: []*destination{receipts}}, err
}

func (o Operator) place(work *Deferred, in Insertion) (placement, error) {
	switch {
	case in.Subscription != "":
		return o.placeInSubscription(work, in)
	case in.Queue.IsZero():
		return o.placeJob(in)
	case !in.Queue.IsQueue():
		return placement{}, Refusef(ErrInvalid, "%s is no queue", in.Queue)
	}
	d, err := o.insertTarget(work, in.Queue)
	return placement{plan: plan{msg: readdressed(in.Message, in.Queue), destinations: []*destination{d}}}, err
}

func (o Operator) placeInSubscription(work *Deferred, in Insertion) (placement, error) {
	m := in.Message
	if !m.Destination.IsTopic() {
		return placement{}, Refusef(ErrInvalid, "message %s is for %s, which is no topic", m.MessageID, m.Destination)
	}
	q, err := o.subscription(in.ClientID, in.Subscription)
	if err != nil {
		return placement{}, err
	}
	d, err := o.insertTarget(work, m.Destination)
	return placement{plan{msg: m, destinations: []*destination{d}}, q}, err
}

func (o Operator) placeJob(in Insertion) (placement, error) {
	m := in.Message
	id, _ := m.Lookup(JobIDProperty)
	if err := m.Destination.Validate(); err != nil || m.Destination.IsTemporary() {
		return placement{}, Refusef(ErrInvalid, "job %s is for %q, which cannot exist on this broker", id.Text(), m.Destination)
	}
	if in.Redelivery {
		retry, err := withProperties(m, map[string]any{propertyDirect: true}, propertyHeldDue)
		if err != nil {
			return placement{}, err
		}
		return placement{plan: o.b.jobPlan(retry, in.DueMillis)}, nil
	}
	s, err := schedule.Parse(m, math.MaxInt32)
	if err == nil && in.RepeatsLeft < 0 && s.Repeat >= 0 {
		err = fmt.Errorf("only a %s of -1 repeats without end", schedule.RepeatProperty)
	}
	if err == nil {
		m, err = newJob(m, map[string]any{propertyRepeatsLeft: in.RepeatsLeft})
	}
	if err != nil {
		return placement{}, Refusef(ErrInvalid, "job %s: %w", id.Text(), err)
	}
	return placement{plan: o.b.jobPlan(m, in.DueMillis)}, nil
}

func (p placement) addTo(work *Deferred, ch *change) {
	p.msg.MessageID.BrokerSequenceID = int64(ch.b.next())
	if p.subscription == nil {
		ch.add(work, p.plan)
		return
	}
	entries := []*entry{newEntry(p.subscription, p.destinations[0], p.msg)}
	setTiers(entries, p.msg)
	if refs := ch.enqueue(work, nil, entries, p.msg, p.msg.Destination); len(refs) > 0 {
		ch.batch.Add(p.msg, refs...)
	}
}
