package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

var jobManagement = openwire.Topic("ActiveMQ.Scheduler.Management")

const (
	propertyJobID  = "scheduledJobId"
	propertyDelay  = "AMQ_SCHEDULED_DELAY"
	propertyPeriod = "AMQ_SCHEDULED_PERIOD"
	propertyRepeat = "AMQ_SCHEDULED_REPEAT"
	propertyCron   = "AMQ_SCHEDULED_CRON"
	propertyAction = "AMQ_SCHEDULER_ACTION"
	propertyProbe  = "amqdMigrationProbe"

	// probeDelay is how long the probe of a run that was killed stays in Classic.
	probeDelay = 10 * time.Minute
	// tickMillis is what Classic rounds a job's start up to.
	tickMillis = 500
)

// A job is a scheduled message.
type job struct {
	id           string
	msg          *openwire.Message
	due          int64 // in epoch milliseconds
	repeatsLeft  int64
	estimated    bool   // it has begun to repeat, or may have, and Classic does not say how often
	whyUnmovable string // empty if it can be moved
}

// A jobBrowser asks Classic's scheduler for its jobs.
type jobBrowser struct {
	*conn
	replies openwire.Destination
	probeID string
}

// withScheduler calls use, unless Classic has no scheduler. It finds out by
// scheduling a message for itself, the probe, which then arrives at once.
func (c *Classic) withScheduler(ctx context.Context, use func(*jobBrowser) error) error {
	replies, err := c.main.TempTopic(ctx)
	if err != nil {
		return err
	}
	defer c.main.DeleteDestination(ctx, replies) //nolint:errcheck // it ends with the connection anyway
	b, absent := &jobBrowser{conn: c.main, replies: replies}, false
	// With no scheduler and its memory full, Classic would hold the probe for ever.
	// So one goes first that has expired, and has a delay that a scheduler refuses.
	invalid := &openwire.Message{Expiration: 1}
	if err := invalid.SetProperties(map[string]any{propertyProbe: true, propertyDelay: "none"}); err != nil {
		return err
	}
	if refusal := b.Send(ctx, replies, invalid); refusal == nil {
		return nil // no scheduler has seen it
	}
	send := func(to openwire.Destination, properties map[string]any) error { return b.ask(ctx, to, properties) }
	probe := func() error {
		return send(replies, map[string]any{propertyProbe: replies.Name, propertyDelay: probeDelay.Milliseconds()})
	}
	if err := b.collect(ctx, replies, probe, func(*openwire.Message) { absent = true }); err != nil || absent {
		return err
	}
	err = use(b)
	if b.probeID != "" {
		err = errors.Join(err, send(jobManagement, map[string]any{propertyAction: "REMOVE", propertyJobID: b.probeID}))
	}
	return err
}

func (b *jobBrowser) ask(ctx context.Context, to openwire.Destination, properties map[string]any) error {
	m := &openwire.Message{ReplyTo: b.replies}
	if err := m.SetProperties(properties); err != nil {
		return err
	}
	return b.Send(ctx, to, m)
}

// browse calls visit with the jobs that are due within two times, both included, the earliest first.
func (b *jobBrowser) browse(ctx context.Context, from, to int64, visit func(m *openwire.Message, isProbe bool)) error {
	request := func() error {
		return b.ask(ctx, jobManagement, map[string]any{propertyAction: "BROWSE", "ACTION_START_TIME": from, "ACTION_END_TIME": to})
	}
	return b.collect(ctx, b.replies, request, func(m *openwire.Message) {
		owner := text(m, propertyProbe)
		if owner == b.replies.Name {
			b.probeID = text(m, propertyJobID)
		}
		visit(m, owner != "")
	})
}

func (c *Classic) jobs(ctx context.Context, visit func(job) error) error {
	return c.withScheduler(ctx, func(b *jobBrowser) error { return b.locate(ctx, 0, math.MaxInt64, visit) })
}

// locate finds when each job is due. Classic does not say, but it browses by
// time, so the span is split until it is one millisecond.
func (b *jobBrowser) locate(ctx context.Context, from, to int64, visit func(job) error) error {
	if from > to {
		return nil
	}
	var guesses []int64
	var found []*openwire.Message
	err := b.browse(ctx, from, to, func(m *openwire.Message, isProbe bool) {
		switch {
		case isProbe:
		case from == to:
			found = append(found, m)
		default:
			guesses = append(guesses, firstDue(m))
		}
	})
	for _, m := range found {
		if err == nil {
			err = visit(readJob(m, from))
		}
	}
	if err != nil || len(guesses) == 0 {
		return err
	}
	spans := [][2]int64{{from, from + (to-from)/2}, {from + (to-from)/2 + 1, to}}
	guess := guesses[len(guesses)/2]
	for _, at := range []int64{guess + tickMillis, guess} {
		if from <= at && at <= to {
			spans = [][2]int64{{from, at - 1}, {at, at}, {at + 1, to}}
		}
	}
	for _, span := range spans {
		if err := b.locate(ctx, span[0], span[1], visit); err != nil {
			return err
		}
	}
	return nil
}

// firstDue returns when a job was first due, if its sender's clock agreed with Classic's.
func firstDue(m *openwire.Message) int64 {
	wait := number(m, propertyDelay)
	if wait <= 0 {
		wait = number(m, propertyPeriod)
	}
	return (m.Timestamp/tickMillis+1)*tickMillis + wait
}

// sentJobID matches the id of a job that a client sent: its producer's id and a number.
var sentJobID = regexp.MustCompile(`^(.+):(-?\d{1,18}):(-?\d{1,18}):(\d{1,18})$`)

// readJob undoes what it can of the changes that Classic makes to a job when
// it shows one. The message's id, type and delivery mode are gone.
func readJob(m *openwire.Message, due int64) job {
	j := job{id: text(m, propertyJobID), msg: m, due: due, repeatsLeft: number(m, propertyRepeat)}
	m.Destination, m.OriginalDestination = m.OriginalDestination, openwire.Destination{}
	m.Persistent = true
	m.Type = openwire.NullString{}
	isCron := text(m, propertyCron) != ""
	parts := sentJobID.FindStringSubmatch(j.id)
	if parts != nil {
		whole := func(i int) int64 {
			n, _ := strconv.ParseInt(parts[i], 10, 64) // the pattern has checked it
			return n
		}
		m.ProducerID = openwire.ProducerID{ConnectionID: openwire.ConnectionID(parts[1]), SessionID: whole(2), Value: whole(3)}
		m.MessageID = openwire.MessageID{ProducerID: m.ProducerID, ProducerSequenceID: whole(4)}
	}
	switch period := number(m, propertyPeriod); {
	case isCron && parts == nil:
		j.whyUnmovable = "is a series that a cron job has started; run again once that has ended"
	case isCron || j.repeatsLeft <= 0 || period <= 0:
	case m.Timestamp == 0:
		j.estimated = true
	default:
		fired := max(due-firstDue(m), 0) / period
		j.repeatsLeft = max(j.repeatsLeft-fired, 0)
		j.estimated = fired > 0
	}
	return j
}

func (c *Classic) removeJobs(ctx context.Context, jobs []job) error {
	for _, j := range jobs {
		m := new(openwire.Message)
		if err := m.SetProperties(map[string]any{propertyAction: "REMOVE", propertyJobID: j.id}); err != nil {
			return err
		}
		if err := c.main.Send(ctx, jobManagement, m); err != nil {
			return err
		}
	}
	return nil
}

// countJobs also finds the jobs whose messages have expired. Classic would give
// those a new life as they fire, but drops them from a browse. Its replies are
// numbered, so between two replies about the probe each leaves a gap. So does a
// repeating job that fires just then, which is why a gap must be seen three times,
// and means nothing beside a job that is quick enough to have made all three.
func (c *Classic) countJobs(ctx context.Context) (shown, hidden int64, err error) {
	err = c.withScheduler(ctx, func(b *jobBrowser) error {
		var replies int64
		var gaps []int64 // at each of those, the numbers that no reply has had
		start, quickest := time.Now(), int64(math.MaxInt64)
		hidden = math.MaxInt64
		for round := 0; round < 4 && hidden > 0; round++ {
			shown = 0
			err := b.browse(ctx, 0, math.MaxInt64, func(m *openwire.Message, isProbe bool) {
				replies++
				if !isProbe {
					shown++
					if number(m, propertyRepeat) != 0 {
						quickest = min(quickest, number(m, propertyPeriod))
					}
				} else if text(m, propertyJobID) == b.probeID {
					gaps = append(gaps, m.MessageID.ProducerSequenceID-replies)
				}
			})
			if err != nil {
				return err
			}
			if len(gaps) != round+1 {
				return errors.New("a job that was scheduled as a test did not show in Classic's list")
			}
			if round > 0 {
				hidden = min(hidden, gaps[round]-gaps[round-1])
			}
		}
		if quickest <= time.Since(start).Milliseconds() {
			hidden = 0 // a migration counts again once that job has moved
		}
		return nil
	})
	return shown, hidden, err
}

func text(m *openwire.Message, property string) string {
	if value, _ := m.Property(property); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// number returns 0 for what is no number, which the target then refuses.
func number(m *openwire.Message, property string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text(m, property)), 10, 64)
	return n
}
