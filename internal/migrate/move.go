package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/openwire"
)

// A batch ends at either of these.
const (
	batchCount = 500
	batchBytes = 4 << 20
)

// nearlyDue is how soon a job must be due for its receipt to be kept to the end:
// the source may have fired it as it moved. It allows for clocks that differ.
const nearlyDue = time.Hour

// moveBacklog ends when the backlog is empty, or has reached messages that
// arrived during this pass: a producer must not be able to keep it going for ever.
func (r *run) moveBacklog(ctx context.Context, b backlog, line *Line, inv *inventory) error {
	line.InSource = nil
	from, err := r.from.open(ctx, b)
	if err != nil {
		return err
	}
	defer from.close()
	for r.stop.Err() == nil {
		batch, err := from.next(ctx)
		if err != nil {
			return err
		}
		if len(batch) == 0 {
			line.InSource = new(int64)
			return nil
		}
		in := b.emptyImport()
		for _, m := range batch {
			if _, ours := m.Lookup(propertyProbe); ours { // which a policy has made a dead letter
				continue
			}
			encoded, err := openwire.AppendMessage(nil, m)
			if err != nil {
				return fmt.Errorf("message %s: %w", m.MessageID, err)
			}
			in.Messages = append(in.Messages, encoded)
		}
		out, err := r.send(ctx, in)
		if err != nil {
			return err
		}
		r.count(line, out)
		if err := from.release(ctx); err != nil {
			return err
		}
		r.settle(out)
		if inv.arrivedSince(batch[len(batch)-1]) {
			return nil
		}
	}
	return context.Cause(r.stop)
}

func (r *run) count(line *Line, out importer.Imported) {
	line.Moved += int64(out.Taken)
	line.Repeated += int64(out.Repeated)
	line.foundMessages = true
	r.report.moved += int64(out.Taken)
	r.report.repeated += int64(out.Repeated)
	r.reportProgress(line)
}

// settle has the next import discard the receipt of a batch that the source has deleted.
func (r *run) settle(out importer.Imported) {
	if out.Receipt != "" {
		r.settled = append(r.settled, out.Receipt)
	}
}

// moveJobs goes past a job that cannot move, as jobs have no order to keep.
func (r *run) moveJobs(ctx context.Context, line *Line) error {
	var batch []job
	var bytes int
	var left []string
	flush := func() error {
		jobs := batch
		batch, bytes = nil, 0
		if len(jobs) == 0 {
			return context.Cause(r.stop)
		}
		if err := r.moveJobBatch(ctx, line, jobs); err == nil {
			return context.Cause(r.stop)
		}
		for _, j := range jobs { // to find which is at fault
			one := Line{Name: line.Name}
			if err := r.attempt(ctx, &one, func() error { return r.moveJobBatch(ctx, line, []job{j}) }); err != nil {
				return err
			}
			if one.Problem != "" {
				left = append(left, one.Problem)
			}
		}
		return nil
	}
	err := r.from.jobs(ctx, func(j job) error {
		if j.whyUnmovable != "" {
			left = append(left, "job "+j.id+" "+j.whyUnmovable)
			return nil
		}
		batch = append(batch, j)
		bytes += j.msg.Size()
		if len(batch) < batchCount && bytes < batchBytes {
			return context.Cause(r.stop)
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err != nil || len(left) == 0 {
		return err
	}
	return errors.New(strings.Join(firstFew(left), "; "))
}

func (r *run) moveJobBatch(ctx context.Context, line *Line, jobs []job) error {
	var in importer.Import
	for _, j := range jobs {
		encoded, err := openwire.AppendMessage(nil, j.msg)
		if err != nil {
			return err
		}
		in.Jobs = append(in.Jobs, importer.ImportedJob{Message: encoded, DueMillis: j.due, RepeatsLeft: j.repeatsLeft})
	}
	out, err := r.send(ctx, in)
	if err != nil {
		return err
	}
	r.count(line, out)
	for _, j := range jobs {
		if j.estimated && out.Taken > 0 {
			r.estimates = append(r.estimates, fmt.Sprintf("%d of job %s", j.repeatsLeft, j.id))
		}
	}
	if err := r.from.removeJobs(ctx, jobs); err != nil {
		return err
	}
	if !slices.ContainsFunc(jobs, func(j job) bool { return time.Until(time.UnixMilli(j.due)) < nearlyDue }) {
		r.settle(out)
	}
	return nil
}
