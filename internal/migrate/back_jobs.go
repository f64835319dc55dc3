package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

// A job could fire in both brokers, so amqd holds it before Classic gets it. Classic schedules a job
// just after the commit that has its receipt, so each job is a batch, and only the last can be in doubt.

const (
	jobsHeldAtOnce = 100
	// cronMargin is how near a cron job's time must be for Classic's rounding to risk passing it.
	cronMargin = 2 * time.Second
)

// A jobReceipt is for one of the jobs that Classic gets for a job of amqd's.
type jobReceipt struct {
	Position  uint64 `json:"position,string"` // in amqd, while it is held
	MessageID string `json:"message_id"`
	Part      int    `json:"part"`
	Parts     int    `json:"parts"`
	// Classic shows the job at least until this time, in epoch milliseconds.
	ShownUntil int64 `json:"shown_until"`
	// Instance tells whether Classic has restarted since.
	Instance string `json:"instance"`
}

func placesOf(records ...messagejson.Record) broker.Places {
	places := broker.Places{}
	for _, record := range records {
		places[browser.Position(record.Position)] = record.Message.MessageID.String()
	}
	return places
}

// returnJobs goes past a job that cannot move, as jobs have no order to keep.
func (r *returnRun) returnJobs(ctx context.Context, count int64) error {
	var left []string
	var after uint64
	for count > 0 && r.stop.Err() == nil {
		jobs, err := r.from.export(ctx, broker.BacklogName{}, after, int(min(count, jobsHeldAtOnce)), batchBytes)
		if err != nil {
			return err
		} else if len(jobs) == 0 {
			break
		}
		after, count = jobs[len(jobs)-1].Position, count-int64(len(jobs))
		if jobs, err = r.from.setJobsHeld(ctx, placesOf(jobs...), true); err != nil {
			return err
		}
		refusals, err := r.handOverJobs(ctx, jobs, nil)
		if err != nil {
			return err
		}
		left = append(left, refusals...)
	}
	if left != nil && r.stop.Err() == nil {
		return refusedError{errors.New(strings.Join(firstFew(slices.Compact(slices.Sorted(slices.Values(left)))), "; "))}
	}
	return context.Cause(r.stop)
}

// handOverJobs has Classic schedule held jobs, less the parts that it has already, and has amqd delete them.
// It releases those that Classic refuses, and says why.
func (r *returnRun) handOverJobs(ctx context.Context, jobs []messagejson.Record, earlier map[uint64][]jobReceipt) (refusals []string, _ error) {
	var moved []messagejson.Record
	for _, j := range jobs {
		err := r.scheduleJob(ctx, j, earlier[j.Position])
		if _, refused := errors.AsType[refusedError](err); refused || errors.Is(err, errNoRoom) {
			refusals = append(refusals, fmt.Sprintf("job %s: %v", text(j.Message, propertyJobID), err))
			_, err = r.from.setJobsHeld(ctx, placesOf(j), false)
		} else if err == nil {
			moved = append(moved, j)
		}
		if err != nil {
			return nil, err
		}
	}
	removed, err := r.from.remove(ctx, broker.BacklogName{}, placesOf(moved...))
	if err != nil {
		return nil, err
	}
	r.count(scheduler, removed, earlier != nil)
	return refusals, r.to.discardReceipts(ctx)
}

// scheduleJob gives Classic one job or two: a cron job starts afresh there, so a series that it has begun is a job of its own.
func (r *returnRun) scheduleJob(ctx context.Context, j messagejson.Record, earlier []jobReceipt) error {
	if to := j.Message.Destination; to.IsTemporary() {
		return refusedError{fmt.Errorf("it is for %s, which cannot exist in Classic; delete it", to)}
	}
	// With endless repeats, amqd never gets past a cron job's first series.
	isCron := text(j.Message, propertyCron) != "" && !j.Job.Redelivery && j.Job.RepeatsLeft >= 0
	parts := 1
	if earlier != nil {
		parts = earlier[0].Parts
	} else if isCron && hasBegunSeries(j) {
		parts = 2
	}
	for part := range parts {
		if slices.ContainsFunc(earlier, func(e jobReceipt) bool { return e.Part == part }) {
			continue
		}
		batch := newBatchID()
		m := renumbered(j.Message, batch, 1)
		shownUntil, err := reschedule(m, *j.Job, isCron && part == 0)
		if err != nil {
			return refusedError{err}
		}
		err = r.to.commit(ctx, []*openwire.Message{m}, receipt{Batch: batch, Job: &jobReceipt{
			Position: j.Position, MessageID: j.Message.MessageID.String(), Part: part, Parts: parts, ShownUntil: shownUntil, Instance: r.classic.instance,
		}})
		if err != nil && part > 0 { // to release it now would have its cron entry fire in both
			return fmt.Errorf("job %s: %s", text(j.Message, propertyJobID), err.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}

// hasBegunSeries reports whether a cron job's latest time has passed, and is yet to send a message.
// If that time is very near, it waits for it.
func hasBegunSeries(j messagejson.Record) bool {
	untilStart := time.Until(time.UnixMilli(j.Job.DueMillis - number(j.Message, propertyDelay)))
	if untilStart < cronMargin {
		time.Sleep(untilStart)
		return true
	}
	return j.Job.RepeatsLeft != number(j.Message, propertyRepeat)
}

// reschedule makes m ask Classic for a cron job, or else for what is left of one series.
// It returns the time until which Classic is sure to show the job.
func reschedule(m *openwire.Message, j messagejson.Job, asCron bool) (shownUntil int64, _ error) {
	now := time.Now().UnixMilli()
	due, period := max(j.DueMillis, now+1), number(m, propertyPeriod)
	changes := map[string]any{propertyJobID: nil} // Classic takes a message that has one for a job that has fired
	shownUntil = math.MaxInt64
	switch {
	case asCron:
	case j.Redelivery: // whose own schedule, if any, has been served
		changes[propertyDelay], changes[propertyCron], changes[propertyPeriod], changes[propertyRepeat] = due-now, nil, nil, nil
		shownUntil = due
	default:
		changes[propertyDelay], changes[propertyCron], changes[propertyRepeat] = due-now, nil, int32(j.RepeatsLeft)
		if j.RepeatsLeft >= 0 && (period == 0 || j.RepeatsLeft < (math.MaxInt64-due)/period) {
			shownUntil = due + j.RepeatsLeft*period
		}
	}
	// The time to live starts as it fires. Classic would hide a job for which it had run out before that.
	if ttl := m.Expiration - m.Timestamp; m.Timestamp > 0 && m.Expiration > 0 && ttl < math.MaxInt64-due {
		m.Timestamp, m.Expiration = due, due+ttl
	}
	if m.Expiration > 0 {
		shownUntil = min(shownUntil, m.Expiration)
	}
	return shownUntil, changeProperties(m, changes)
}

// recoverJobs finishes with the jobs that an earlier run had held, and had begun to give to Classic.
func (r *returnRun) recoverJobs(ctx context.Context, receipts []receipt) error {
	receipts = slices.DeleteFunc(slices.Clone(receipts), func(each receipt) bool { return each.Job == nil })
	places := broker.Places{}
	for _, each := range receipts {
		places[browser.Position(each.Job.Position)] = each.Job.MessageID
	}
	if len(places) == 0 {
		return nil
	}
	jobs, err := r.from.setJobsHeld(ctx, places, true)
	if err != nil || len(jobs) == 0 {
		return err
	}
	if r.shownJobs == nil {
		return errors.New(`it was moving jobs, and Classic now has no scheduler; restart it with schedulerSupport="true"`)
	}
	earlier := map[uint64][]jobReceipt{}
	for i, each := range receipts {
		j := each.Job
		isLast, restarted := i == len(receipts)-1, j.Instance != r.classic.instance
		switch {
		case r.shownJobs[each.Batch]:
		case time.Now().UnixMilli() < j.ShownUntil:
			continue
		case isLast && restarted:
			r.report.Notes = append(r.report.Notes, fmt.Sprintf(
				"Classic stopped as it took the job of message %s, whose time has passed since; it was sent again, and may fire twice", j.MessageID))
			continue
		}
		earlier[j.Position] = append(earlier[j.Position], *j)
	}
	_, err = r.handOverJobs(ctx, jobs, earlier) // the passes will name what is refused
	return err
}
