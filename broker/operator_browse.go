package broker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/amqd/amqd/broker/internal/schedule"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// Found is a message in a queue.
type Found struct {
	Message  *openwire.Message // shared: do not change it
	Position browser.Position
	InFlight bool // a consumer or a transaction holds it
}

func (e *entry) position() browser.Position {
	return browser.PositionOf(e.q.listIndexOf(e.priority), e.seq)
}

// search is queue.walk for an operator. It ends with ctx, and with the broker.
func (o Operator) search(ctx context.Context, q *queue, s browser.Search, visit func(*entry), pause func() error) error {
	return s.Walk(q, withEntry(visit), func() error {
		if err := pause(); err != nil {
			return err
		}
		return o.interrupted(ctx)
	})
}

// enumerate is a search that calls describe on each entry under the queue's lock, and visit on the result without it.
func enumerate[T any](
	ctx context.Context, o Operator, q *queue, s browser.Search, describe func(*entry) T, visit func(T) bool,
) error {
	return o.do(func(work *Deferred) error {
		var batch []T
		collect := func(e *entry) {
			if q.isScheduler() || !work.expired(e.msg) {
				batch = append(batch, describe(e))
			}
		}
		return o.search(ctx, q, s, collect, func() error {
			for _, each := range batch {
				if more := visit(each); !more {
					return browser.ErrStop
				}
			}
			batch = batch[:0]
			return nil
		})
	})
}

// Browse shows visit the messages beyond a position, in delivery order, until it returns false.
func (o Operator) Browse(
	ctx context.Context, name openwire.Destination, which browser.Selection, after browser.Position, visit func(Found) bool,
) error {
	q, err := o.queue(name)
	if err != nil {
		return err
	}
	return enumerate(ctx, o, q, browser.Search{Selection: which, After: after}, func(e *entry) Found {
		return Found{Message: e.msg, Position: e.position(), InFlight: e.state == inFlight}
	}, visit)
}

// Jobs is Browse for the scheduler.
func (o Operator) Jobs(ctx context.Context, after browser.Position, visit func(JobView) bool) error {
	return enumerate(ctx, o, o.b.scheduler, browser.Search{After: after}, describeJob, visit)
}

func describeJob(e *entry) JobView {
	id, _ := e.msg.Lookup(JobIDProperty)
	left, _ := e.msg.Lookup(propertyRepeatsLeft)
	_, direct := e.msg.Lookup(propertyDirect)
	cron, _ := e.msg.Property(schedule.CronProperty)
	job := JobView{
		ID: id.Text(), Destination: e.msg.Destination.String(), Due: time.UnixMilli(e.deadline),
		RepeatsLeft: left.Int(), Redelivery: direct, Position: e.position(),
	}
	job.Cron, _ = cron.(string)
	job.PeriodMs, _ = schedule.Period(e.msg) // checked when it was sent
	return job
}

// JobCount returns how many messages are scheduled.
func (o Operator) JobCount() int64 { return o.b.scheduler.size() }

func (q *queue) size() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting + q.inFlight + q.damaged.count()
}

// A Job is a scheduled message.
type Job struct {
	Destination openwire.Destination
	DueMillis   int64 // since the epoch
	stored      *openwire.Message
}

func jobOf(e *entry) Job { return Job{e.msg.Destination, e.deadline, e.msg} }

// Message returns a copy of the job's message, without the broker's own properties.
func (j Job) Message() (*openwire.Message, error) {
	return withProperties(j.stored, nil, propertyRepeatsLeft, propertyDirect)
}

// EachJob shows visit the jobs, until it returns an error.
func (o Operator) EachJob(visit func(Job) error) error {
	var failure error
	err := enumerate(context.Background(), o, o.b.scheduler, browser.Search{}, jobOf, func(job Job) bool {
		failure = visit(job)
		return failure == nil
	})
	return cmp.Or(failure, err)
}

// SelectJob returns a selector for the job that has an id.
func SelectJob(id string) (*selector.Selector, error) {
	return parseSelector(fmt.Sprintf("%s = '%s'", JobIDProperty, strings.ReplaceAll(id, "'", "''")))
}

// DeleteJob removes a scheduled message.
func (o Operator) DeleteJob(id string) error {
	sel, err := SelectJob(id)
	if err != nil {
		return err
	}
	found := false
	err = o.DeleteJobs(sel, func(Job) bool {
		found = true
		return true
	})
	if err == nil && !found {
		return Refusef(ErrNotFound, "no job has the id %q", id)
	}
	return err
}

// DeleteJobs removes the jobs that sel matches and choose accepts. choose runs under the scheduler's lock.
func (o Operator) DeleteJobs(sel *selector.Selector, choose func(Job) bool) error {
	b, q := o.b, o.b.scheduler
	ch := &change{b: b}
	collect := func(e *entry) {
		if e.state == inFlight {
			return
		}
		if chosen := choose(jobOf(e)); chosen {
			q.markInFlightLocked(e)
			ch.remove(e)
		}
	}
	return o.do(func(work *Deferred) error {
		// A job that is firing would come back as its own repeat, behind the walk.
		b.schedulerLock <- struct{}{}
		defer func() { <-b.schedulerLock }()
		return q.walk(sel, collect, func() error {
			batch := ch
			ch = &change{b: b}
			return work.wait(func(done Reply) { batch.commit(work, done) })
		})
	})
}
