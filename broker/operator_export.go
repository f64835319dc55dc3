package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/amqd/amqd/broker/internal/schedule"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// propertyHeldDue marks a job that is held, and says when it is really due. A selector can name it.
const propertyHeldDue = "amqdHeldDue"

// Exported is a message with all that an Insertion needs to put it back.
type Exported struct {
	Insertion
	Position browser.Position
}

// Export is Browse for any backlog. A job's message has none of the broker's own properties.
func (o Operator) Export(ctx context.Context, from BacklogName, s browser.Search, visit func(Exported) bool) error {
	q, err := o.backlog(from)
	if err != nil {
		return err
	}
	var failure error
	err = enumerate(ctx, o, q, s, exported, func(each Exported) bool {
		if q.isScheduler() {
			failure = each.unpackJob()
		}
		return failure == nil && visit(each)
	})
	return cmp.Or(failure, err)
}

func exported(e *entry) Exported {
	out := Exported{Insertion{Message: e.msg}, e.position()}
	if e.q.isScheduler() {
		out.DueMillis = e.deadline
	}
	return out
}

// unpackJob moves the broker's own properties from the message to their fields.
func (x *Exported) unpackJob() (err error) {
	stored := x.Message
	if due, held := stored.Lookup(propertyHeldDue); held {
		x.DueMillis = due.Int()
	}
	left, _ := stored.Lookup(propertyRepeatsLeft)
	x.RepeatsLeft = left.Int()
	_, x.Redelivery = stored.Lookup(propertyDirect)
	if x.Message, err = (Job{stored: stored}).Message(); err == nil && firesNonPersistent(stored) {
		x.Message.Persistent = false
	}
	return err
}

// SetJobsHeld keeps the jobs in those places from firing while another broker takes them over, or
// lets them fire again. It returns those that were still there, in their new places.
func (o Operator) SetJobsHeld(ctx context.Context, places Places, held bool) (jobs []Exported, err error) {
	b, q := o.b, o.b.scheduler
	err = o.do(func(work *Deferred) error {
		b.schedulerLock <- struct{}{}
		defer func() { <-b.schedulerLock }()
		var taken []returned
		err := o.visitPlaces(ctx, q, places, func(e *entry) {
			if _, isHeld := e.msg.Lookup(propertyHeldDue); isHeld == held {
				jobs = append(jobs, exported(e))
			} else if e.state != inFlight {
				q.markInFlightLocked(e)
				taken = append(taken, returned{entry: e})
			}
		})
		plans := make([]plan, len(taken))
		for i := 0; i < len(taken) && err == nil; i++ {
			plans[i], err = b.planHold(taken[i].entry, held)
		}
		if err != nil {
			requeue(work, taken)
			return err
		}
		ch := &change{b: b, atomic: true, source: q}
		for i, p := range plans {
			ch.remove(taken[i].entry)
			ch.add(work, p)
		}
		q.mu.Lock()
		for _, e := range ch.arrivals {
			jobs = append(jobs, exported(e))
		}
		q.mu.Unlock()
		return work.wait(func(done Reply) { ch.commit(work, done) })
	})
	for i := 0; i < len(jobs) && err == nil; i++ {
		err = jobs[i].unpackJob()
	}
	return jobs, err
}

// planHold holds a job by putting it off, which needs no record that an older node could not read.
func (b *Broker) planHold(job *entry, held bool) (plan, error) {
	due, set := time.Now().Add(schedule.MaxDelay).UnixMilli(), map[string]any{propertyHeldDue: job.deadline}
	if !held {
		really, _ := job.msg.Lookup(propertyHeldDue)
		due, set = max(really.Int(), 1), nil
	}
	m, err := withProperties(job.msg, set, propertyHeldDue)
	if err != nil {
		return plan{}, err
	}
	return b.jobPlan(m, due).movedFrom(job), nil
}

// ReserveCopy waits until the memory budget lets an answer take that many bytes. It calls
// tooSlow if the holder keeps others waiting for longer than a slow network would need.
func (o Operator) ReserveCopy(ctx context.Context, bytes int64, tooSlow func()) (release func(), err error) {
	lease, err := o.b.budget.Memory.Outgoing.Acquire(ctx, bytes, tooSlow)
	return lease.Release, err
}

// MaxFrameBytes returns the largest frame in which a message may be delivered, or zero if there is no limit.
func (o Operator) MaxFrameBytes() int64 { return o.b.settings().Limits.FrameSize }

// DescribeSubscription returns what it takes to create a durable subscription again.
func (o Operator) DescribeSubscription(clientID, name string) (*openwire.ConsumerInfo, error) {
	q, err := o.subscription(clientID, name)
	if err != nil {
		return nil, err
	}
	d := q.sub.durable
	return &openwire.ConsumerInfo{ClientID: clientID, SubscriptionName: name, Destination: q.name, Selector: d.selector, NoLocal: d.noLocal}, nil
}
