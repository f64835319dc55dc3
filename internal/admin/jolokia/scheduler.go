package jolokia

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// maxJobs bounds a table of jobs, since an answer has no pages.
const maxJobs = 50_000

var errTooManyJobs = fmt.Errorf("%w: more than %d jobs are asked for; choose a shorter time, or page through /api/v1/jobs",
	broker.ErrLimit, maxJobs)

func (s *session) schedulerBean() bean {
	return bean{
		name: s.brokerName().with("service", "JobScheduler", "name", "JMS"), class: "JobSchedulerView",
		attributes: s.schedulerAttributes, operations: s.schedulerOperations,
	}
}

// A jobSummary is what takes a walk through all jobs, and no memory for them.
type jobSummary struct {
	delayed int
	next    time.Time // zero if there is no job
}

func (s *session) summarizeJobs() (sum jobSummary, err error) {
	err = s.Jobs(s.ctx, 0, func(job broker.JobView) bool {
		if job.DelayMs > 0 {
			sum.delayed++
		}
		if sum.next.IsZero() || job.Due.Before(sum.next) {
			sum.next = job.Due
		}
		return true
	})
	return sum, err
}

func (s *session) schedulerAttributes() attributes {
	summary := sync.OnceValues(s.summarizeJobs)
	return attributes{
		"ScheduledMessageCount": int(s.JobCount()),
		"DelayedMessageCount": lazilyOrFail(func() (int, error) {
			sum, err := summary()
			return sum.delayed, err
		}),
		"NextScheduleTime": lazilyOrFail(func() (*string, error) {
			sum, err := summary()
			return formatTime(sum.next), err
		}),
		"NextScheduleJobs": lazilyOrFail(func() (table, error) { return s.nextJobs(summary) }),
		"AllJobs":          lazilyOrFail(func() (table, error) { return s.jobs(service.Period{}) }),
	}
}

// schedulerOperations always give a job's destination, which Classic does only on request.
func (s *session) schedulerOperations() operations {
	jobsBetween := func(a arguments) (any, error) {
		due, err := parsePeriod(a.text(0), a.text(1))
		if err != nil {
			return nil, err
		}
		return s.jobs(due)
	}
	removeBetween := func(first, last string) (any, error) {
		due, err := parsePeriod(first, last)
		if err == nil {
			_, err = s.DeleteJobs(s.ctx, due)
		}
		return nil, err
	}
	return operations{
		"TabularData getAllJobs(boolean withDestination)":                            func(arguments) (any, error) { return s.jobs(service.Period{}) },
		"TabularData getAllJobs(String first, String last)":                          jobsBetween,
		"TabularData getAllJobs(String first, String last, boolean withDestination)": jobsBetween,
		"TabularData getNextScheduleJobs(boolean withDestination)":                   func(arguments) (any, error) { return s.nextJobs(s.summarizeJobs) },

		"void removeJob(String id)":                      func(a arguments) (any, error) { return nil, s.DeleteJob(s.ctx, a.text(0)) },
		"void removeAllJobs(String first, String last)":  func(a arguments) (any, error) { return removeBetween(a.text(0), a.text(1)) },
		"void removeAllJobsAtScheduledTime(String time)": func(a arguments) (any, error) { return removeBetween(a.text(0), a.text(0)) },
		"void removeAllJobs()": func(arguments) (any, error) {
			_, err := s.DeleteJobs(s.ctx, service.Period{})
			return nil, err
		},
	}
}

func (s *session) nextJobs(summary func() (jobSummary, error)) (table, error) {
	sum, err := summary()
	if err != nil || sum.next.IsZero() {
		return table{}, err
	}
	return s.jobs(service.Period{From: sum.next, Until: sum.next.Add(time.Millisecond)})
}

func (s *session) jobs(due service.Period) (table, error) {
	if due == (service.Period{}) && s.JobCount() > maxJobs {
		return nil, errTooManyJobs
	}
	rows := table{}
	err := s.Jobs(s.ctx, 0, func(job broker.JobView) bool {
		if due.Contains(job.Due) {
			rows[job.ID] = jobRow(job)
		}
		return len(rows) <= maxJobs
	})
	if len(rows) > maxJobs {
		return nil, errTooManyJobs
	}
	return rows, err
}

func jobRow(job broker.JobView) map[string]any {
	to, _ := openwire.ParseDestination(job.Destination, openwire.KindQueue) // the broker has printed it
	return map[string]any{
		"jobId": job.ID, "destinationName": to.Name, "start": formatTime(job.Created), "next": formatTime(job.Due),
		"cronEntry": job.Cron, "delay": job.DelayMs, "period": job.PeriodMs, "repeat": job.RepeatsLeft,
	}
}

// formatTime gives the broker's local time, as Classic does.
func formatTime(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(t.Local().Format(time.DateTime))
}

// parsePeriod includes all of the last second, and so each job that is shown with that time.
func parsePeriod(first, last string) (service.Period, error) {
	from, fromErr := time.ParseInLocation(time.DateTime, first, time.Local)
	until, untilErr := time.ParseInLocation(time.DateTime, last, time.Local)
	if err := cmp.Or(fromErr, untilErr); err != nil {
		return service.Period{}, badRequest("a time must be like 2030-12-31 23:59:00: %.200v", err)
	}
	return service.Period{From: from, Until: until.Add(time.Second)}, nil
}

func (s *session) jobBytes() int64 {
	for _, use := range s.Space() {
		if use.Kind == "scheduler" {
			return use.StoreBytes
		}
	}
	return 0
}
