package broker

import (
	"context"
	"errors"
	"time"

	"github.com/amqd/amqd/openwire"
)

// A Position is a lane's index above a sequence.
const sequenceBits = 60

func (e *entry) position() Position {
	return Position(uint64(e.q.listIndexOf(e.priority))<<sequenceBits | e.seq)
}

func splitPosition(p Position) (listIndex int, seq uint64) {
	return int(p >> sequenceBits), uint64(p) & (1<<sequenceBits - 1)
}

// errEnough ends a survey early, and successfully.
var errEnough = errors.New("enough")

// A survey is a walk that an operator can narrow, resume and interrupt.
type survey struct {
	Selection
	after Position
	// visit runs under the queue's lock, and pause after each batch without it.
	visit func(*entry)
	pause func() error
}

func (o Operator) survey(ctx context.Context, q *queue, s survey) error {
	missing := make(map[string]bool, len(s.IDs))
	for _, id := range s.IDs {
		missing[id] = true
	}
	visit := s.visit
	if len(s.IDs) > 0 {
		s.visit = func(e *entry) {
			if id := e.msg.MessageID.String(); missing[id] {
				delete(missing, id)
				visit(e)
			}
		}
	}
	pause := s.pause
	s.pause = func() error {
		if err := pause(); err != nil {
			return err
		}
		if len(s.IDs) > 0 && len(missing) == 0 {
			return errEnough
		}
		return o.interrupted(ctx)
	}

	q.mu.Lock()
	upTo := q.tail // or a busy producer, or a consumer that rejects retries, could outrun it
	q.mu.Unlock()
	from, lists := s.after, len(q.lists)
	if s.At != 0 {
		listIndex, seq := splitPosition(s.At)
		from, lists, upTo = max(from, s.At-1), min(lists, listIndex+1), min(upTo, seq)
	}
	for i, after := splitPosition(from); i < lists; i, after = i+1, 0 {
		if err := q.walkList(&q.lists[i], s.Selector, after, upTo, s.visit, s.pause); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// enumerate is a survey whose caller hears of each entry, as describe puts it, with no lock held.
func enumerate[T any](ctx context.Context, o Operator, q *queue, s survey, describe func(*entry) T, visit func(T) bool) error {
	return o.do(func(work *Deferred) error {
		var batch []T
		s.visit = func(e *entry) {
			if q.isScheduler() || !work.expired(e.msg) {
				batch = append(batch, describe(e))
			}
		}
		s.pause = func() error {
			for _, each := range batch {
				if !visit(each) {
					return errEnough
				}
			}
			batch = batch[:0]
			return nil
		}
		return o.survey(ctx, q, s)
	})
}

// Browse shows visit the messages beyond a position, in delivery order, until it returns false.
func (o Operator) Browse(ctx context.Context, name openwire.Destination, which Selection, after Position, visit func(Found) bool) error {
	q, err := o.queue(name)
	if err != nil {
		return err
	}
	return enumerate(ctx, o, q, survey{Selection: which, after: after}, func(e *entry) Found {
		return Found{Message: e.msg, Position: e.position(), InFlight: e.state == inFlight}
	}, visit)
}

// Jobs is Browse for the scheduler.
func (o Operator) Jobs(ctx context.Context, after Position, visit func(JobView) bool) error {
	return enumerate(ctx, o, o.b.scheduler, survey{after: after}, describeJob, visit)
}

func describeJob(e *entry) JobView {
	id, _ := e.msg.Lookup(propertyJobID)
	left, _ := e.msg.Lookup(propertyRepeatsLeft)
	_, direct := e.msg.Lookup(propertyDirect)
	cron, _ := e.msg.Property(propertyCron)
	job := JobView{
		ID: id.Text(), Destination: e.msg.Destination.String(), Due: time.UnixMilli(e.deadline),
		RepeatsLeft: left.Int(), Redelivery: direct, Position: e.position(),
	}
	job.Cron, _ = cron.(string)
	job.PeriodMs, _ = integerProperty(e.msg, propertyPeriod, 0, maxScheduledDelay.Milliseconds()) // checked when it was sent
	return job
}

// JobCount returns how many messages are scheduled.
func (o Operator) JobCount() int64 { return o.b.scheduler.size() }

func (q *queue) size() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting + q.inFlight + q.damaged.count()
}
