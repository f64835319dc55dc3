package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker/internal/schedule"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/history"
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
	return o.browse(ctx, q, which, after, visit)
}

func (o Operator) browse(ctx context.Context, q *queue, which browser.Selection, after browser.Position, visit func(Found) bool) error {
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
	job.DelayMs, _ = schedule.Delay(e.msg) // checked when it was sent
	job.PeriodMs, _ = schedule.Period(e.msg)
	if e.msg.BrokerInTime > 0 {
		job.Created = time.UnixMilli(e.msg.BrokerInTime)
	}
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
	return withProperties(j.stored, nil, propertyRepeatsLeft, propertyDirect, propertyNonPersistent, propertyHeldDue)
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

// FindJob returns the job that has an id, and its message.
func (o Operator) FindJob(ctx context.Context, id string) (JobView, *openwire.Message, error) {
	sel, err := SelectJob(id)
	if err != nil {
		return JobView{}, nil, err
	}
	type described struct {
		Job
		view JobView
	}
	var found described
	describe := func(e *entry) described { return described{jobOf(e), describeJob(e)} }
	search := browser.Search{Selection: browser.Selection{Selector: sel}}
	err = enumerate(ctx, o, o.b.scheduler, search, describe, func(first described) bool {
		found = first
		return false
	})
	if err == nil && found.stored == nil {
		err = Refusef(ErrNotFound, "no job has the id %q", id)
	}
	if err != nil {
		return JobView{}, nil, err
	}
	m, err := found.Message()
	if err == nil && firesNonPersistent(found.stored) {
		m.Persistent = false
	}
	return found.view, m, err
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
			ch.ended(e, history.Step{Kind: history.Purged, User: o.user, Detail: "its job was deleted"})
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

// A BulkOp applies an action to the chosen messages that a queue holds when it begins.
type BulkOp struct {
	Action Action
	Queue  openwire.Destination
	To     openwire.Destination // for Move and Copy
	Limit  int64                // zero is none
	browser.Selection
}

// An Action is what a BulkOp does.
type Action string

// The actions.
const (
	Purge Action = "purge"
	Move  Action = "move"
	Copy  Action = "copy"
	Retry Action = "retry" // move dead letters back to where they failed
)

// Progress counts a BulkOp's messages, and may be read while it runs.
type Progress struct {
	Done     atomic.Int64 // and on disk
	InFlight atomic.Int64 // skipped, as a consumer or transaction holds them
	Stranded atomic.Int64 // skipped, as nothing would have received them
}

// A BulkOp commits once it has selected this much, or after this long. Many messages
// then share a sync, but consumers cannot have the selected ones meanwhile.
const (
	bulkCommitCount = 2048
	bulkCommitBytes = 4 << 20
	bulkCommitDelay = 50 * time.Millisecond
)

// A bulkRun is one BulkOp under way.
type bulkRun struct {
	BulkOp
	b        *Broker
	work     *Deferred
	q        *queue
	user     string
	progress *Progress

	selected  []selectedMessage
	bytes     int
	committed time.Time
}

// A selectedMessage waits for the next commit. Its entry is in flight, or nil if the original stays.
type selectedMessage struct {
	msg   *openwire.Message
	entry *entry
}

// Apply carries a BulkOp out in atomic batches: after any failure, each
// message is either where it was or where it was to go.
func (o Operator) Apply(ctx context.Context, op BulkOp, progress *Progress) error {
	q, err := o.queue(op.Queue)
	if err != nil {
		return err
	}
	if op.Action == Move || op.Action == Copy {
		if err := o.checkName(op.To); err != nil {
			return err
		}
	}
	if op.To == op.Queue {
		return Refusef(ErrInvalid, "cannot %s %s to itself", op.Action, op.Queue)
	}
	return o.apply(ctx, q, op, progress)
}

func (o Operator) apply(ctx context.Context, q *queue, op BulkOp, progress *Progress) error {
	return o.do(func(work *Deferred) error {
		// Sends that are on their way to the disk count as there.
		if err := work.wait(func(done Reply) { o.b.sync(work, done) }); err != nil {
			return err
		}
		x := &bulkRun{BulkOp: op, b: o.b, work: work, q: q, user: o.user, progress: progress, committed: time.Now()}
		err := o.search(ctx, q, browser.Search{Selection: op.Selection}, x.selectLocked, x.pause)
		if err == nil && x.purgesAll() {
			x.progress.Done.Add(q.purgeDamaged())
			err = work.wait(func(done Reply) { o.b.sync(work, done) })
		}
		return errors.Join(err, x.commit())
	})
}

// purgesAll reports whether the BulkOp covers even the messages that cannot be read.
func (x *bulkRun) purgesAll() bool {
	return x.Action == Purge && x.Limit == 0 && x.Selector == nil && len(x.IDs) == 0 && x.At == 0
}

// reachesLimit reports whether the BulkOp would be complete with so many more messages done.
func (x *bulkRun) reachesLimit(more int64) bool {
	return x.Limit > 0 && x.progress.Done.Load()+more >= x.Limit
}

func (x *bulkRun) atLimit() bool { return x.reachesLimit(int64(len(x.selected))) }

// selectLocked goes on to the end of a batch past the limit, since commit may
// find that some of the earlier messages have nowhere to go.
func (x *bulkRun) selectLocked(e *entry) {
	g := selectedMessage{msg: e.msg}
	pastLimit := x.atLimit()
	countSkipped := func(count *atomic.Int64) {
		if !pastLimit {
			count.Add(1)
		}
	}
	switch {
	case pastLimit && x.Action == Purge:
		return
	case x.Action == Copy:
	case e.state == inFlight:
		countSkipped(&x.progress.InFlight)
		return
	case x.Action == Retry && !IsDeadLetter(e.msg):
		countSkipped(&x.progress.Stranded)
		return
	default:
		x.q.markInFlightLocked(e)
		g.entry = e
	}
	x.selected = append(x.selected, g)
	x.bytes += e.msg.Size()
}

// pause runs between the walk's batches. It commits if that is due, and ends the walk at the limit.
func (x *bulkRun) pause() error {
	due := x.atLimit() || len(x.selected) >= bulkCommitCount || x.bytes >= bulkCommitBytes ||
		time.Since(x.committed) >= bulkCommitDelay
	if !due {
		return nil
	}
	if err := x.commit(); err != nil || !x.atLimit() {
		return err
	}
	return browser.ErrStop
}

// commit makes one change of the selected messages, and requeues what cannot be part of it.
func (x *bulkRun) commit() error {
	ch := &change{b: x.b, atomic: true, source: x.q}
	var done int64
	var left []returned
	var refused error
	for _, g := range x.selected {
		if ch.isFull() {
			if err := x.apply(ch); err != nil {
				return err
			}
			ch = &change{b: x.b, atomic: true, source: x.q}
		}
		delivered := x.Action == Purge
		if !delivered && refused == nil && !x.reachesLimit(done) {
			delivered, refused = x.deliver(ch, g)
			if !delivered && refused == nil {
				x.progress.Stranded.Add(1)
			}
		}
		if delivered {
			done++
		}
		switch {
		case g.entry == nil:
		case delivered:
			ch.remove(g.entry)
			ch.ended(g.entry, x.endOf(g.msg))
		default:
			left = append(left, returned{entry: g.entry})
		}
	}
	clear(x.selected)
	x.selected, x.bytes = x.selected[:0], 0
	requeue(x.work, left)
	if err := x.apply(ch); err != nil {
		return err
	}
	x.progress.Done.Add(done)
	x.committed = time.Now()
	return refused
}

func (x *bulkRun) apply(ch *change) error {
	removed := int64(len(ch.removed))
	if err := x.work.wait(func(done Reply) { ch.commit(x.work, done) }); err != nil {
		return err
	}
	if x.q.sub == nil {
		x.q.dest.counters.dequeued.Add(removed)
	}
	x.b.waitForDisk(x.work)
	return nil
}

// deliver adds to ch the arrival of a message at its new place. It reports false if nothing would receive it.
func (x *bulkRun) deliver(ch *change, g selectedMessage) (bool, error) {
	m, err := x.reissue(g.msg)
	if err != nil {
		return false, err
	}
	if m.Destination.IsTemporary() { // where a dead letter failed, and which may go at any moment
		return false, nil
	}
	p := plan{msg: m}
	if x.Action == Retry && m.Destination.IsQueue() || m.Destination == x.Queue {
		// Its composites and mirrors had their copies the first time.
		var d *destination
		d, err = x.b.getOrCreate(x.work, m.Destination, nil)
		p.destinations = []*destination{d}
	} else {
		p, err = x.b.route(x.work, m, nil)
	}
	if err != nil || x.b.countPlaces(x.work, p) == 0 {
		return false, err
	}
	if limitErr := x.b.checkLimits(p, nil); limitErr != nil {
		// A move within the store takes no more of it, and may be the cure for a full one.
		onlyStoreLimit := limitErr.in == inStore && limitErr.owner != destinationLimit
		if x.Action == Copy || !onlyStoreLimit || x.b.storage.Store.TooFullToMove() {
			return false, limitErr
		}
	}
	arrival := history.Step{Kind: history.Arrived, User: x.user, Other: x.q.name.String(), Detail: arrivalsBy[x.Action]}
	ch.add(x.work, x.b.arriving(x.work, p.movedFrom(g.entry), arrival))
	return true, nil
}

// reissue returns m as it arrives at its new place.
func (x *bulkRun) reissue(m *openwire.Message) (*openwire.Message, error) {
	c := new(*m)
	switch {
	case x.Action == Retry:
		var err error
		if c, err = withProperties(m, nil, CauseProperty, "originalExpiration", "originalDeliveryMode"); err != nil {
			return nil, err
		}
		c.Destination, c.OriginalDestination = m.OriginalDestination, openwire.Destination{}
		c.Expiration = 0
	case IsDeadLetter(m): // which can then still be retried
		c.Destination = x.To
	default:
		c.Destination, c.OriginalDestination = x.To, m.Destination
	}
	x.b.renew(x.work, c)
	return c, nil
}

// renew makes m, which keeps its JMSMessageID, a new send to every check for duplicates: a
// bridge's, a failover client's, and that on dead letters. Any of them would otherwise drop it.
func (b *Broker) renew(work *Deferred, m *openwire.Message) {
	id := m.MessageID.String()
	m.MessageID = b.newMessageID()
	m.MessageID.TextView = id
	m.TransactionID = nil
	m.BrokerPath = nil
	m.RedeliveryCounter = 0
	m.BrokerInTime = work.now()
}
