package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/selector"
)

// A JobQuery asks for a part of the jobs, in order of due time.
type JobQuery struct {
	Selector      *selector.Selector // for the job's message
	Keep          func(JobView) bool
	LatestFirst   bool
	Offset, Limit int
}

// A dueKey is a job's place in that order.
type dueKey struct {
	due      int64
	position browser.Position
}

func compareDue(a, b dueKey) int {
	return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.position, b.position))
}

// JobsByDueTime returns the part that is asked for, and counts all that the query chooses.
// It first sorts only keys, so that a late page of many jobs takes little memory.
func (o Operator) JobsByDueTime(ctx context.Context, query JobQuery) (jobs []JobView, total int, err error) {
	keys, total, err := o.firstDueKeys(ctx, query)
	if err != nil || len(keys) <= query.Offset {
		return nil, total, err
	}
	keys = keys[query.Offset:]
	wanted := make(map[browser.Position]int, len(keys))
	first, last := keys[0].position, keys[0].position
	for i, key := range keys {
		wanted[key.position] = i
		first, last = min(first, key.position), max(last, key.position)
	}
	jobs = make([]JobView, len(keys))
	err = o.Jobs(ctx, first-1, func(job JobView) bool {
		if i, ok := wanted[job.Position]; ok {
			jobs[i] = job
		}
		return job.Position < last
	})
	hasFired := func(job JobView) bool { return job.Position == 0 }
	return slices.DeleteFunc(jobs, hasFired), total, err
}

// firstDueKeys returns the keys up to the end of the query's part.
func (o Operator) firstDueKeys(ctx context.Context, query JobQuery) (keys []dueKey, total int, err error) {
	end := query.Offset + query.Limit
	keepFirst := func() {
		slices.SortFunc(keys, compareDue)
		if query.LatestFirst {
			slices.Reverse(keys)
		}
		keys = keys[:min(len(keys), end)]
	}
	search := browser.Search{Selection: browser.Selection{Selector: query.Selector}}
	err = enumerate(ctx, o, o.b.scheduler, search, describeJob, func(job JobView) bool {
		if query.Keep(job) {
			total++
			keys = append(keys, dueKey{job.Due.UnixMilli(), job.Position})
		}
		if len(keys) > 2*end {
			keepFirst()
		}
		return true
	})
	keepFirst()
	return keys, total, err
}
