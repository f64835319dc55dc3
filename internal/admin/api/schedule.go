package api

import (
	"cmp"
	"context"
	"reflect"
	"strings"

	"github.com/amqd/amqd/broker"
)

// listSchedule is listJobs by due time. Unlike other pages, it never holds the whole list.
func (c *call) listSchedule() (any, error) {
	only, onlyRedeliveries := c.destinationFilter().String(), c.query.flag("redelivery")
	search := strings.ToLower(strings.TrimSpace(c.query.text("search")))
	order := cmp.Or(c.query.text("sort"), "due")
	if order != "due" && order != "-due" {
		c.query.fail(invalid("sort is %.50q, but must be due or -due", order))
	}
	which, selectorErr := selection(c.query.text("selector"), nil)
	query := broker.JobQuery{Selector: which.Selector, LatestFirst: order == "-due", Offset: c.query.offset(), Limit: c.query.limit()}
	query.Keep = func(job broker.JobView) bool {
		return job.Destination == cmp.Or(only, job.Destination) && (job.Redelivery || !onlyRedeliveries) &&
			(search == "" || mentions(reflect.ValueOf(job), search))
	}
	if err := cmp.Or(selectorErr, c.query.done()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), browseTimeout)
	defer cancel()
	jobs, total, err := c.JobsByDueTime(ctx, query)
	return Page[broker.JobView]{Items: append([]broker.JobView{}, jobs...), Total: total, Offset: query.Offset}, err
}
