package broker

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/schedule"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// SchedulerName names the scheduler's queue in the store, and is where clients send requests about jobs.
const SchedulerName = "ActiveMQ.Scheduler.Management"

// congestionDelay is how long a job that finds no space waits to try again.
const congestionDelay = time.Second

// DelayProperty asks for a message to be delivered after so many milliseconds.
const DelayProperty = schedule.DelayProperty

// JobIDProperty has the id of a job, in the job and in the messages that it sends.
const JobIDProperty = "scheduledJobId"

// A job is its message, still addressed to its destination, with these
// properties of the broker's own. They are stored, and no client sees them.
const (
	propertyRepeatsLeft = "amqd.repeatsLeft"
	propertyDirect      = "amqd.direct" // a retry, for one queue and not its virtual destinations
	// Every job is stored, as in Classic. This marks one whose message is not persistent.
	propertyNonPersistent = "amqd.nonPersistent"
)

// newScheduler returns the queue of jobs. It has no consumers: a job's deadline
// is when it is due, so jobs are stored, indexed and made part of transactions
// just as messages are.
func (b *Broker) newScheduler(id store.QueueID) *queue {
	return b.newInternalQueue(id, openwire.Queue(SchedulerName))
}

func (q *queue) isScheduler() bool { return q == q.b.scheduler }

// schedule returns the plan that makes m a job.
func (b *Broker) schedule(work *Deferred, m *openwire.Message, by *Connection) (plan, error) {
	maxRepeat := b.settings().MaxScheduledRepeat
	if by == nil { // a transaction's send was admitted, perhaps under a higher limit
		maxRepeat = math.MaxInt32
	}
	s, err := schedule.Parse(m, maxRepeat)
	if err != nil {
		return plan{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	// The job will fire with the broker's rights, so the sender's are checked now.
	for _, name := range m.Destination.Members() {
		if _, exists := b.destinations.Load(name); !exists && !name.IsTemporary() {
			if _, err := b.getOrCreate(work, name, by); err != nil {
				return plan{}, err
			}
		}
	}
	job, err := newJob(m, map[string]any{JobIDProperty: jobID(m, m.MessageID.BrokerSequenceID), propertyRepeatsLeft: s.Repeat})
	if err != nil {
		return plan{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	work.nowMilli = 0 // a stale clock would have the job fire early
	return b.jobPlan(job, s.First(work.now())), nil
}

// newJob returns m as a job with the given properties, and with none of the broker's own that m may have brought.
func newJob(m *openwire.Message, properties map[string]any) (*openwire.Message, error) {
	dropped := []string{propertyDirect, propertyHeldDue}
	if m.Persistent {
		dropped = append(dropped, propertyNonPersistent)
	} else {
		properties[propertyNonPersistent] = true
	}
	job, err := withProperties(m, properties, dropped...)
	if err != nil {
		return nil, err
	}
	job.Persistent = true
	return job, nil
}

// jobID ends in the broker sequence id with which the job's message was accepted.
func jobID(m *openwire.Message, accepted int64) string {
	return openwire.MessageID{ProducerID: m.ProducerID, ProducerSequenceID: accepted}.String()
}

// acceptedAt reads that id back, as the job's own changes at a commit and at each repeat. A job
// from Classic has a low number there or none, and so counts as older than any change of routes.
func acceptedAt(job *openwire.Message) int64 {
	value, _ := job.Lookup(JobIDProperty)
	id := value.Text()
	accepted, _ := strconv.ParseInt(id[strings.LastIndex(id, ":")+1:], 10, 64)
	return accepted
}

func (b *Broker) jobPlan(job *openwire.Message, due int64) plan {
	job.MessageID.BrokerSequenceID = int64(b.next())
	return plan{msg: job, destinations: []*destination{b.scheduler.dest}, due: due}
}

// fire sends the message of a job that is in flight, and schedules its repeat.
func (b *Broker) fire(work *Deferred, ch *change, job *entry) {
	ch.remove(job)
	if err := b.fireOne(work, ch, job); err != nil {
		b.log.WithFields(logrus.Fields{"message": job.msg.MessageID, "error": err}).Warn("a scheduled message has nowhere to go")
		ch.ended(job, history.Step{Kind: history.Discarded, Detail: err.Error()})
	}
}

func (b *Broker) mayFire(work *Deferred, job *entry) bool {
	if !job.msg.Persistent || b.storage.Store == nil || !b.storage.Store.TooFullToMove() {
		return true
	}
	if s, err := schedule.Parse(job.msg, math.MaxInt32); err == nil && !s.IsSeries() && firesNonPersistent(job.msg) {
		return true // it only frees space
	}
	p, _ := b.routeAccepted(work, job.msg, acceptedAt(job.msg)) // fire reports what is wrong
	return b.hasDiskForPlan(p)
}

func (b *Broker) fireOne(work *Deferred, ch *change, job *entry) error {
	if _, direct := job.msg.Lookup(propertyDirect); direct {
		return b.fireRetry(work, ch, job)
	}
	s, err := schedule.Parse(job.msg, math.MaxInt32)
	if err != nil {
		return err
	}
	m, err := b.firedMessage(work, job, s.IsSeries())
	if err != nil {
		return err
	}
	p, err := b.routeAccepted(work, m, acceptedAt(job.msg))
	if err != nil {
		return err
	}
	left, _ := job.msg.Lookup(propertyRepeatsLeft)
	due, repeats, again := s.Following(job.deadline, work.now(), left.Int())
	if b.congested(p, again) {
		due = work.now() + congestionDelay.Milliseconds()
		repeats = left.Int()
		again = true
	} else {
		ch.add(work, b.arriving(work, p.movedFrom(job), history.Step{Kind: history.Due}))
	}
	if !again {
		return nil
	}
	next, err := withProperties(job.msg, map[string]any{propertyRepeatsLeft: repeats})
	if err == nil {
		ch.add(work, b.jobPlan(next, due).movedFrom(job))
	}
	return err
}

// fireRetry puts a message back in its queue, once. Nobody has checked what its
// own properties say of a schedule, so they count for nothing.
func (b *Broker) fireRetry(work *Deferred, ch *change, job *entry) error {
	m, err := b.firedMessage(work, job, false)
	if err != nil {
		return err
	}
	d, ok := b.destinations.Load(m.Destination)
	if !ok {
		if m.Destination.IsTemporary() {
			return &MissingTemporaryError{m.Destination}
		}
		if d, err = b.getOrCreate(work, m.Destination, nil); err != nil {
			return err
		}
	}
	ch.add(work, b.arriving(work, plan{msg: m, destinations: []*destination{d}, from: job}, history.Step{Kind: history.Due}))
	return nil
}

func firesNonPersistent(job *openwire.Message) bool {
	_, isRetry := job.Lookup(propertyDirect) // whose other properties are a client's
	_, marked := job.Lookup(propertyNonPersistent)
	return marked && !isRetry
}

// firedMessage returns what a job sends. Each of a series has an id of its own.
func (b *Broker) firedMessage(work *Deferred, job *entry, series bool) (*openwire.Message, error) {
	m, err := withProperties(job.msg, nil,
		schedule.DelayProperty, schedule.PeriodProperty, schedule.RepeatProperty, schedule.CronProperty, propertyRepeatsLeft, propertyDirect, propertyNonPersistent)
	if err != nil {
		return nil, err
	}
	if firesNonPersistent(job.msg) {
		m.Persistent = false
	}
	if series {
		m.MessageID = b.newMessageID()
	}
	now := work.now()
	m.MessageID.BrokerSequenceID = int64(b.next())
	m.BrokerInTime = now
	m.TransactionID = nil
	if m.Timestamp > 0 && m.Expiration > 0 && m.Timestamp < now { // the time to live starts now
		m.Timestamp, m.Expiration = now, now+m.Expiration-m.Timestamp
	}
	return m, nil
}

// congested reports whether a job must wait, as a producer would. One that does
// not repeat takes no more of the store, and so waits only for memory. None waits
// for destinations that are empty: jobs alone may have filled the broker, and
// only by firing do they end.
func (b *Broker) congested(p plan, repeats bool) bool {
	limitErr := b.checkMemoryLimit(p)
	if repeats {
		limitErr = b.checkLimits(p, nil)
	}
	return limitErr != nil && slices.ContainsFunc(p.destinations, func(d *destination) bool {
		return slices.ContainsFunc([]tier{inMemory, inSpill, inStore}, func(in tier) bool {
			_, holdsAny := b.reachesLimit(d, p.msg, in, 1)
			return holdsAny
		})
	})
}

func asksForSchedule(m *openwire.Message) bool {
	if !bytes.Contains(m.MarshalledProperties, []byte("AMQ_SCHEDULED_")) {
		return false
	}
	// An answer to BROWSE shows a job's schedule, and must not become a job on the next broker.
	if _, isJob := m.Lookup(JobIDProperty); isJob && len(m.BrokerPath) > 0 {
		return false
	}
	for _, name := range []string{schedule.DelayProperty, schedule.PeriodProperty, schedule.CronProperty} {
		if v, ok := m.Property(name); ok && v != nil {
			return true
		}
	}
	return false
}

// isStored reports whether a send goes to the store, as every job does.
func isStored(m *openwire.Message) bool { return m.Persistent || asksForSchedule(m) }
