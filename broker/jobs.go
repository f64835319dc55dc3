package broker

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// manageJobs is the service that browses and removes jobs. A user deals only
// with jobs for destinations that it may read, or, to remove them, write.
func (b *Broker) manageJobs(work *Deferred, from *Connection, request *openwire.Message) error {
	start, startErr := integerProperty(request, "ACTION_START_TIME", math.MinInt64, math.MaxInt64)
	end, endErr := integerProperty(request, "ACTION_END_TIME", math.MinInt64, math.MaxInt64)
	if err := cmp.Or(startErr, endErr); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	if given, _ := request.Property("ACTION_END_TIME"); given == nil {
		end = math.MaxInt64
	}
	inRange := func(job *entry) bool { return job.deadline >= start && job.deadline <= end }
	// Jobs that this client has just sent may still be on their way to the disk.
	if err := work.wait(func(done Reply) { b.sync(work, done) }); err != nil {
		return err
	}
	switch action, _ := request.Property("AMQ_SCHEDULER_ACTION"); action {
	case "BROWSE":
		return b.browseJobs(work, from, request, func(job *entry) bool { return inRange(job) && from.MayRead(job.msg.Destination) })
	case "REMOVEALL":
		return from.removeJobs(work, nil, "job://*", inRange)
	case "REMOVE":
		id, _ := request.Property(propertyJobID)
		if id == nil {
			return fmt.Errorf("%w: removing a job needs its %s", ErrInvalidMessage, propertyJobID)
		}
		sel, err := selectJob(fmt.Sprint(id))
		if err != nil {
			return err
		}
		return from.removeJobs(work, sel, fmt.Sprint("job://", id), func(*entry) bool { return true })
	default:
		return fmt.Errorf("%w: AMQ_SCHEDULER_ACTION must be BROWSE, REMOVE or REMOVEALL", ErrInvalidMessage)
	}
}

func (b *Broker) browseJobs(work *Deferred, from *Connection, request *openwire.Message, chosen func(*entry) bool) error {
	if request.ReplyTo.IsZero() {
		return fmt.Errorf("%w: browsing jobs needs a JMSReplyTo", ErrInvalidMessage)
	}
	var jobs []*openwire.Message
	collect := func(job *entry) {
		if chosen(job) {
			jobs = append(jobs, job.msg)
		}
	}
	return b.scheduler.walk(nil, collect, func() error {
		for _, job := range jobs {
			m, err := withProperties(job, nil, propertyRepeatsLeft, propertyDirect)
			if err != nil {
				return err
			}
			m.OriginalDestination, m.TransactionID, m.Expiration = job.Destination, nil, 0
			if err := b.reply(work, from, request, m); err != nil {
				return err
			}
		}
		jobs = jobs[:0]
		work.Flush()
		b.waitForDisk(work)
		return nil
	})
}

func selectJob(id string) (*selector.Selector, error) {
	return parseSelector(fmt.Sprintf("%s = '%s'", propertyJobID, strings.ReplaceAll(id, "'", "''")))
}

// removeJobs removes those of the chosen jobs whose destination the user may write to.
func (c *Connection) removeJobs(work *Deferred, sel *selector.Selector, object string, chosen func(*entry) bool) error {
	var removed, refused int64
	err := c.b.removeJobs(work, sel, func(job *entry) bool {
		switch {
		case !chosen(job):
			return false
		case !c.has(Write, job.msg.Destination):
			refused++
			return false
		}
		removed++
		return true
	})
	if removed > 0 {
		c.b.audit(c, AuditRecord{Action: "unschedule", Object: object, Messages: removed})
	}
	if refused > 0 {
		denied := fmt.Errorf("%w to write to the destinations of %d jobs, which stay", ErrDenied, refused)
		c.b.audit(c, AuditRecord{Action: "unschedule", Object: object, Denied: denied})
	}
	return err
}

func (b *Broker) removeJobs(work *Deferred, sel *selector.Selector, chosen func(*entry) bool) error {
	q := b.scheduler
	ch := &change{b: b}
	collect := func(job *entry) {
		if job.state != inFlight && chosen(job) {
			q.holdLocked(job)
			ch.remove(job)
		}
	}
	// A job that is firing would come back as its own repeat, behind the walk.
	b.firing <- struct{}{}
	defer func() { <-b.firing }()
	return q.walk(sel, collect, func() error {
		batch := ch
		ch = &change{b: b}
		return work.wait(func(done Reply) { batch.commit(work, done) })
	})
}
