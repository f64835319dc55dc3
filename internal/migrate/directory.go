package migrate

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/kahadb"
	"github.com/amqd/amqd/openwire"
)

// directorySource names every directory in receipts, as a copy has the same messages under another path.
const directorySource = "KahaDB"

// A DirectoryTarget is a Target that also says what it has been given.
type DirectoryTarget interface {
	Target
	Receipts(ctx context.Context, after browser.Position) (importer.ReceiptList, error)
}

// A directoryRun is one attempt to copy a directory. The directory keeps its
// messages, so the target keeps their receipts, and these make a second run skip them.
type directoryRun struct {
	Options
	from    *kahadb.Directory
	to      DirectoryTarget
	report  *Report
	covered importer.Covered
	checked time.Time       // when the directory was last found unchanged
	read    map[*Line]int64 // how many messages each backlog has had so far
	// fired has the ids of the messages that jobs have sent, if a crash left the job as well.
	fired map[string]openwire.MessageID
}

// RunDirectory is Run for the files of a broker that has stopped. In its report, InSource
// counts what the directory holds, and Repeated what an earlier run has copied.
func RunDirectory(ctx context.Context, from *kahadb.Directory, to DirectoryTarget, opts Options) (*Report, error) {
	r := &directoryRun{
		Options: opts, from: from, to: to, report: newReport(opts.DryRun), checked: time.Now(),
		read: map[*Line]int64{}, fired: map[string]openwire.MessageID{},
	}
	r.report.Notes = append(r.report.Notes, from.Notes...)
	r.report.Losses = slices.Clone(from.Losses)
	err := r.run(ctx)
	if held, heldErr := to.Contents(context.WithoutCancel(ctx)); heldErr == nil {
		r.report.compare(held)
		if r.report.branches != nil {
			r.report.branches.InTarget = &held.Branches
		}
	} else if err == nil {
		err = heldErr
	}
	return r.report, err
}

func (r *directoryRun) run(ctx context.Context) error {
	held, err := r.to.Contents(ctx)
	if err != nil {
		return err
	}
	if held.InMemory && !r.DryRun {
		return importer.ErrNeedsStore
	}
	if err := r.listReceipts(ctx, &r.covered); err != nil {
		return err
	}
	// Everything has its place first, so that what is sent meanwhile reaches every subscriber.
	if err := r.create(ctx, held); err != nil {
		return err
	}
	if err := r.copyBranches(ctx); err != nil {
		return err
	}
	for _, b := range r.from.Backlogs {
		if err := r.copyPiece(ctx, b.Rest(), true); err != nil {
			return err
		}
	}
	// The jobs come last, so that one that is overdue fires behind what waits.
	line := r.report.line(scheduler)
	if err := r.attempt(ctx, line, func() error { return r.copyJobs(ctx, line) }); err != nil {
		return err
	}
	return r.from.Unchanged()
}

func backlogOf(b *kahadb.Backlog) backlog {
	return backlog{destination: b.Destination, clientID: b.ClientID, subscription: b.Subscription, selector: b.Selector, noLocal: b.NoLocal}
}

func (r *directoryRun) listReceipts(ctx context.Context, into *importer.Covered) error {
	for {
		list, err := r.to.Receipts(ctx, into.Through)
		if err != nil || len(list.Fingerprints) == 0 {
			return err
		}
		into.Add(list)
	}
}

func (r *directoryRun) create(ctx context.Context, held Contents) error {
	create := func(b backlog, line *Line) error {
		return r.attempt(ctx, line, func() error { return r.send(ctx, b.emptyImport(), line) })
	}
	for _, topic := range r.from.Topics {
		line := &Line{Name: topic.String()}
		if err := create(backlog{destination: topic}, line); err != nil {
			return err
		}
		if line.Problem != "" {
			r.report.Obstacles = append(r.report.Obstacles, line.Name+": "+line.Problem)
		}
	}
	inv := new(inventory)
	for _, b := range r.from.Backlogs {
		inv.backlogs = append(inv.backlogs, backlogOf(b))
		if err := create(backlogOf(b), r.report.line(backlogOf(b))); err != nil {
			return err
		}
	}
	if r.DryRun {
		r.report.checkSubscriptions(inv, held)
	}
	return nil
}

// attempt takes one step. Its failure is its line's problem, and the run goes on,
// unless amqd has gone, a broker has taken the directory, or the run was interrupted.
func (r *directoryRun) attempt(ctx context.Context, line *Line, step func() error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	err := step()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, kahadb.ErrInUse):
		return err
	}
	if _, gone := r.to.Contents(ctx); gone != nil {
		return fmt.Errorf("%s: %w", line.Name, err)
	}
	if line.Problem == "" {
		line.Problem = err.Error()
	}
	return nil
}

// send imports a batch, unless this is a dry run. An interrupt lets it finish, which keeps the counts exact.
func (r *directoryRun) send(ctx context.Context, in importer.Import, line *Line) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if time.Since(r.checked) > time.Second {
		if err := r.from.Unchanged(); err != nil {
			return err
		}
		r.checked = time.Now()
	}
	if r.Progress != nil {
		r.Progress(line.Name, r.report.moved)
	}
	if r.DryRun {
		return nil
	}
	in.Source, in.CheckedThrough = directorySource, r.covered.Through
	out, err := r.to.Import(context.WithoutCancel(ctx), in)
	if err != nil {
		return err
	}
	line.Moved += int64(out.Taken)
	line.Repeated += int64(out.Repeated)
	r.report.moved += int64(out.Taken)
	return r.passReceipt(context.WithoutCancel(ctx), out)
}

// passReceipt moves on beyond the receipt of a batch. This run does not meet
// that batch again, so it keeps the fingerprints only if others came with them.
func (r *directoryRun) passReceipt(ctx context.Context, out importer.Imported) error {
	if out.Receipt == "" {
		return nil
	}
	list, err := r.to.Receipts(ctx, r.covered.Through)
	if err != nil {
		return err
	}
	if list.Len() == out.Taken && out.Repeated == 0 {
		list.Fingerprints = nil
	}
	r.covered.Add(list)
	return nil
}

// readable leaves out, and reports as lost, what cannot be decoded. It stops at any other error, and stores that in failure.
func readable[T any](r *directoryRun, line *Line, all iter.Seq2[T, error], failure *error) iter.Seq[T] {
	return func(yield func(T) bool) {
		var lost []string
		for value, err := range all {
			if _, unreadable := errors.AsType[*kahadb.UnreadableError](err); unreadable {
				lost = append(lost, err.Error())
				continue
			}
			*failure = err
			if err != nil || !yield(value) {
				break
			}
		}
		if lost != nil {
			r.report.Losses = append(r.report.Losses, fmt.Sprintf("%s has lost %d: %s", line.Name, len(lost), strings.Join(firstFew(lost), "; ")))
		}
	}
}

// copyPiece copies a piece of a backlog, whose size is known after the last.
func (r *directoryRun) copyPiece(ctx context.Context, b *kahadb.Backlog, isLast bool) error {
	line := r.report.line(backlogOf(b))
	return r.attempt(ctx, line, func() error { return r.copyMessages(ctx, b, line, isLast) })
}

// copyMessages stops at a batch that is refused, since what follows must not overtake it.
func (r *directoryRun) copyMessages(ctx context.Context, b *kahadb.Backlog, line *Line, isLast bool) error {
	if line.Problem != "" && !r.DryRun {
		return nil
	}
	in := backlogOf(b).emptyImport()
	var bytes int
	var readErr error
	for m := range readable(r, line, b.Messages(), &readErr) {
		r.read[line]++
		if id := text(m, broker.JobIDProperty); r.from.HasJob(id) {
			r.fired[id] = m.MessageID
		}
		if r.covered.Message(m, in.Destination, in.Subscription) {
			line.Repeated++
			continue
		}
		encoded, err := openwire.AppendMessage(nil, m)
		if err != nil {
			return fmt.Errorf("message %s: %w", m.MessageID, err)
		}
		in.Messages, bytes = append(in.Messages, encoded), bytes+len(encoded)
		if len(in.Messages) < batchCount && bytes < batchBytes {
			continue
		}
		if err := r.send(ctx, in, line); err != nil {
			return err
		}
		in.Messages, bytes = nil, 0
	}
	if readErr != nil {
		return readErr
	}
	if isLast {
		line.InSource = new(r.read[line])
	}
	if len(in.Messages) == 0 {
		return nil
	}
	return r.send(ctx, in, line)
}

func (r *directoryRun) copyJobs(ctx context.Context, line *Line) error {
	var batch []importer.ImportedJob
	var total int64
	var bytes int
	var refused []string
	var readErr error
	for j := range readable(r, line, r.from.Jobs(), &readErr) {
		// Only a job that does not repeat gives its message its own id.
		if sent, found := r.fired[j.ID]; found && sent.Equal(j.Message.MessageID) {
			continue
		}
		total++
		if r.covered.Job(j.ID) {
			line.Repeated++
			continue
		}
		encoded, err := openwire.AppendMessage(nil, j.Message)
		if err != nil {
			return fmt.Errorf("job %s: %w", j.ID, err)
		}
		batch = append(batch, importer.ImportedJob{Message: encoded, DueMillis: j.DueMillis, RepeatsLeft: j.RepeatsLeft})
		bytes += len(encoded)
		if len(batch) < batchCount && bytes < batchBytes {
			continue
		}
		if err := r.sendJobs(ctx, batch, line, &refused); err != nil {
			return err
		}
		batch, bytes = nil, 0
	}
	if readErr != nil {
		return readErr
	}
	line.InSource = &total
	if err := r.sendJobs(ctx, batch, line, &refused); err != nil || refused == nil {
		return err
	}
	return errors.New(strings.Join(firstFew(refused), "; "))
}

// sendJobs goes past a job that is refused, as jobs have no order to keep.
func (r *directoryRun) sendJobs(ctx context.Context, jobs []importer.ImportedJob, line *Line, refused *[]string) error {
	if len(jobs) == 0 {
		return nil
	}
	outcome := &Line{Name: line.Name}
	err := r.attempt(ctx, outcome, func() error { return r.send(ctx, importer.Import{Jobs: jobs}, line) })
	if err != nil || outcome.Problem == "" {
		return err
	}
	if len(jobs) == 1 {
		*refused = append(*refused, outcome.Problem)
		return nil
	}
	if err := r.sendJobs(ctx, jobs[:len(jobs)/2], line, refused); err != nil {
		return err
	}
	return r.sendJobs(ctx, jobs[len(jobs)/2:], line, refused)
}
