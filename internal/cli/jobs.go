package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
)

type jobsCommand struct {
	List   jobsListCommand   `cmd:"" default:"withargs" help:"List the scheduled messages, the next one first."`
	Show   jobsShowCommand   `cmd:"" help:"Print a job and its message."`
	Delete jobsDeleteCommand `cmd:"" help:"Delete jobs, so that they never fire again."`
}

const jobHeadings = "JOB,DESTINATION,DUE,REPEATS"

func jobRow(job broker.JobView) []any {
	var repeats []string
	period := time.Duration(job.PeriodMs) * time.Millisecond
	switch {
	case job.Redelivery:
		repeats = append(repeats, "no, it is a redelivery")
	case job.RepeatsLeft < 0:
		repeats = append(repeats, fmt.Sprintf("every %v", period))
	case job.RepeatsLeft > 0:
		repeats = append(repeats, fmt.Sprintf("%d more, every %v", job.RepeatsLeft, period))
	}
	if job.Cron != "" && !job.Redelivery {
		repeats = append(repeats, "cron "+job.Cron)
	}
	return []any{job.ID, job.Destination, job.Due.Local().Format(time.DateTime), strings.Join(repeats, "; ")}
}

type jobsListCommand struct {
	Destination string `placeholder:"QUEUE" help:"List only those for this queue, or for topic://NAME."`
	JSON        bool   `name:"json" help:"Print JSON."`
	httpFlags
}

func (c *jobsListCommand) Run(ctx context.Context, term *terminal) error {
	jobs := []broker.JobView{}
	query := url.Values{"destination": {c.Destination}, "limit": {fmt.Sprint(api.MaxLimit)}}
	for job, err := range fetchInOrder[broker.JobView](ctx, &c.httpFlags, "/jobs", query) {
		if err != nil {
			return err
		}
		jobs = append(jobs, job)
	}
	slices.SortStableFunc(jobs, func(a, b broker.JobView) int { return a.Due.Compare(b.Due) })
	if c.JSON {
		return printJSON(term.out, jobs)
	}
	return printTable(term.out, jobHeadings, jobs, jobRow)
}

type jobsShowCommand struct {
	Job string `arg:"" help:"The job's id, as amqd jobs lists it."`
	messageFlags
	httpFlags
}

func (c *jobsShowCommand) Run(ctx context.Context, term *terminal) error {
	var shown struct {
		Job     broker.JobView  `json:"job"`
		Message json.RawMessage `json:"message"`
	}
	if err := c.call(ctx, http.MethodGet, "/jobs/"+pathSegment(c.Job)+"?max_body="+c.maxBody(), nil, &shown); err != nil {
		return err
	}
	if c.JSON {
		return printJSONLine(term.out, shown)
	}
	if err := printTable(term.out, jobHeadings, []broker.JobView{shown.Job}, jobRow); err != nil {
		return err
	}
	fmt.Fprintln(term.out)
	return c.print(term.out, shown.Message)
}

type jobsDeleteCommand struct {
	Jobs []string `arg:"" help:"The jobs' ids, as amqd jobs lists them."`
	yesFlag
	httpFlags
}

func (c *jobsDeleteCommand) Run(ctx context.Context, term *terminal) error {
	if err := c.confirm(ctx, term, fmt.Sprintf("Delete %s without delivery, with any repeats?", count(len(c.Jobs), "scheduled message"))); err != nil {
		return err
	}
	for _, id := range c.Jobs {
		if err := c.call(ctx, http.MethodDelete, "/jobs/"+pathSegment(id), nil, nil); err != nil {
			return err
		}
		fmt.Fprintf(term.out, "Deleted %s.\n", printable(id))
	}
	return nil
}
