package requests

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// scheduler browses and removes jobs.
type scheduler struct{ op broker.Operator }

func (s scheduler) serve(r broker.Request) error {
	start, startErr := timeProperty(r.Message, "ACTION_START_TIME", 0)
	end, endErr := timeProperty(r.Message, "ACTION_END_TIME", math.MaxInt64)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	inRange := func(job broker.Job) bool { return job.DueMillis >= start && job.DueMillis <= end }
	// Jobs that this client has just sent may still be on their way to the disk.
	if err := r.Sync(); err != nil {
		return err
	}
	switch action, _ := r.Message.Property("AMQ_SCHEDULER_ACTION"); action {
	case "BROWSE":
		return s.browse(r, inRange)
	case "REMOVEALL":
		return s.remove(r, nil, "job://*", inRange)
	case "REMOVE":
		id, _ := r.Message.Property(broker.JobIDProperty)
		if id == nil {
			return fmt.Errorf("%w: removing a job needs its %s", broker.ErrInvalidMessage, broker.JobIDProperty)
		}
		sel, err := broker.SelectJob(fmt.Sprint(id))
		if err != nil {
			return err
		}
		return s.remove(r, sel, fmt.Sprint("job://", id), func(broker.Job) bool { return true })
	default:
		return fmt.Errorf("%w: AMQ_SCHEDULER_ACTION must be BROWSE, REMOVE or REMOVEALL", broker.ErrInvalidMessage)
	}
}

// timeProperty reads epoch milliseconds, which may have come as text.
func timeProperty(m *openwire.Message, name string, ifMissing int64) (int64, error) {
	value, _ := m.Property(name)
	if value == nil {
		return ifMissing, nil
	}
	millis, err := strconv.ParseInt(strings.TrimSpace(fmt.Sprint(value)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %s is %.40q, but must be a whole number of milliseconds", broker.ErrInvalidMessage, name, fmt.Sprint(value))
	}
	return millis, nil
}

// browse replies with those of the chosen jobs whose destination the user may read.
func (s scheduler) browse(r broker.Request, chosen func(broker.Job) bool) error {
	if r.Message.ReplyTo.IsZero() {
		return fmt.Errorf("%w: browsing jobs needs a JMSReplyTo", broker.ErrInvalidMessage)
	}
	return s.op.EachJob(func(job broker.Job) error {
		if !chosen(job) || !r.From.MayRead(job.Destination) {
			return nil
		}
		m, err := job.Message()
		if err != nil {
			return err
		}
		m.OriginalDestination = job.Destination
		m.TransactionID = nil
		m.Expiration = 0
		return r.Reply(m)
	})
}

// remove removes those of the chosen jobs whose destination the user may write to.
func (s scheduler) remove(r broker.Request, sel *selector.Selector, object string, chosen func(broker.Job) bool) error {
	var removed, refused int64
	err := s.op.DeleteJobs(sel, func(job broker.Job) bool {
		switch {
		case !chosen(job):
			return false
		case !r.From.MayWrite(job.Destination):
			refused++
			return false
		}
		removed++
		return true
	})
	if removed > 0 {
		r.Audit(broker.AuditRecord{Action: "unschedule", Object: object, Messages: removed})
	}
	if refused > 0 {
		denied := fmt.Errorf("%w to write to the destinations of %d jobs, which stay", broker.ErrDenied, refused)
		r.Audit(broker.AuditRecord{Action: "unschedule", Object: object, Denied: denied})
	}
	return err
}
