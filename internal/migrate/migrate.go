// Package migrate moves what a running ActiveMQ Classic broker holds into amqd.
//
// Messages go over in batches. amqd stores a batch together with a receipt, and
// only then is Classic told to let go of it. If the run dies between the two,
// Classic offers the batch again and the receipt marks it as a repeat. So a run may stop
// anywhere, keeps no state of its own, and neither loses nor doubles a message.
//
// A running Classic is reached over OpenWire alone; RunDirectory copies from the files of one that has stopped.
// How amqd is reached is the caller's concern.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// maxPasses bounds the rounds of a run. Two or three are usual: moving makes
// Classic notice expired messages, which then turn up in a dead-letter queue.
const maxPasses = 6

// A Target is the amqd that takes over.
type Target interface {
	Import(context.Context, importer.Import) (importer.Imported, error)
	Contents(context.Context) (Contents, error)
}

// Contents is what a Target has.
type Contents struct {
	Queues        map[string]int64 // their sizes, by name
	Subscriptions []broker.SubscriptionView
	Jobs          int64
	Branches      int64 // that are prepared
	InMemory      bool  // it has no store
}

// Options adjust a run.
type Options struct {
	// DryRun counts, and finds what is in the way, but changes neither broker.
	DryRun bool
	// Progress is told what is being worked on, and how many messages have moved in all.
	Progress func(what string, moved int64)
}

// A source is the broker that is taken over. Tests put a model in Classic's place.
type source interface {
	// name is the same in every run against one broker.
	name() string
	// connectionError returns why the broker can no longer be reached, or nil.
	connectionError(context.Context) error
	survey(context.Context) (*inventory, error)
	// isMemoryFull sends a test message to find out. While memory is full, any backlog may seem empty.
	isMemoryFull(context.Context) (bool, error)
	// count may fall short for a deep backlog. Unless memory is full, it is zero only for an empty one.
	count(context.Context, backlog) (int64, error)
	open(context.Context, backlog) (reader, error)
	// jobs calls visit with the scheduled messages, the earliest first.
	jobs(ctx context.Context, visit func(job) error) error
	removeJobs(context.Context, []job) error
	// countJobs also counts those that jobs cannot show.
	countJobs(context.Context) (shown, hidden int64, err error)
}

// A reader takes one backlog's messages, in order.
type reader interface {
	// next returns no messages once the backlog is empty.
	next(context.Context) ([]*openwire.Message, error)
	// release has the source delete what next returned last.
	release(context.Context) error
	// close gives back all that has not been released.
	close()
}

// A run is one attempt to move everything.
type run struct {
	Options
	from      source
	to        Target
	stop      context.Context // ends the run between two steps
	report    *Report
	created   map[backlog]bool // topics too
	settled   []string         // receipts that the next import discards
	estimates []string         // the repeats left to jobs that had begun
}

// Run moves all that it can. What it must leave is in the report, which is
// valid as far as it goes even with an error: that means the run was cut short.
func Run(ctx context.Context, from *Classic, to Target, opts Options) (*Report, error) {
	return runFrom(ctx, from, to, opts)
}

func runFrom(ctx context.Context, from source, to Target, opts Options) (*Report, error) {
	r := &run{Options: opts, from: from, to: to, stop: ctx, report: newReport(opts.DryRun), created: map[backlog]bool{}}
	// An interrupt lets the batch in hand finish, which keeps the counts exact.
	ctx = context.WithoutCancel(ctx)
	err := r.run(ctx)
	if r.estimates != nil {
		r.report.Notes = append(r.report.Notes, "Classic does not say how often a job has repeated, so these repeats left are estimates: "+strings.Join(firstFew(r.estimates), ", "))
	}
	if held, heldErr := to.Contents(ctx); heldErr == nil {
		r.report.compare(held)
	} else if err == nil {
		err = heldErr
	}
	return r.report, err
}

func (r *run) run(ctx context.Context) error {
	held, err := r.to.Contents(ctx)
	if err != nil {
		return err
	}
	if held.InMemory && !r.DryRun {
		return importer.ErrNeedsStore
	}
	if held.InMemory {
		r.report.Notes = append(r.report.Notes, "this amqd keeps messages in memory only, so the migration itself needs another")
	}
	var inv *inventory
	var wasFull bool // as the last pass began
	for pass := 1; ; pass++ {
		if inv, err = r.from.survey(ctx); err != nil {
			return err
		}
		if r.DryRun {
			r.report.checkSubscriptions(inv, held)
			break
		}
		if wasFull, err = r.from.isMemoryFull(ctx); err != nil {
			return err
		}
		before := r.report.handled()
		if err := r.pass(ctx, inv); err != nil {
			return err
		}
		if r.report.handled() == before && !wasFull {
			break
		}
		if pass == maxPasses {
			r.report.reportArrivals()
			break
		}
		r.report.nextPass()
	}
	if err := r.countRemaining(ctx, inv); err != nil {
		return err
	}
	isFull, err := r.from.isMemoryFull(ctx)
	if wasFull || isFull {
		r.report.markZerosUnknown()
	}
	if err != nil || r.DryRun {
		return err
	}
	_, err = r.send(ctx, importer.Import{Finished: len(r.report.Problems()) == 0})
	return err
}

// pass first makes a place for everything, so that what is sent to amqd
// meanwhile reaches every subscriber. Jobs go next, before more of them fire.
func (r *run) pass(ctx context.Context, inv *inventory) error {
	for _, topic := range inv.topics {
		line := Line{Name: topic.String()}
		if err := r.create(ctx, backlog{destination: topic}, &line); err != nil {
			return err
		}
		if line.Problem != "" {
			r.report.Obstacles = append(r.report.Obstacles, line.Name+": "+line.Problem)
		}
	}
	for _, b := range inv.backlogs {
		if err := r.create(ctx, b, r.report.line(b)); err != nil {
			return err
		}
	}
	if line := r.report.line(scheduler); line.Problem == "" {
		if err := r.attempt(ctx, line, func() error { return r.moveJobs(ctx, line) }); err != nil {
			return err
		}
	}
	for _, b := range inv.backlogs {
		if line := r.report.line(b); line.Problem == "" && inv.whyInUse(b) == "" {
			if err := r.attempt(ctx, line, func() error { return r.moveBacklog(ctx, b, line, inv) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) create(ctx context.Context, b backlog, line *Line) error {
	if r.created[b] {
		return nil
	}
	r.created[b] = true
	return r.attempt(ctx, line, func() error {
		_, err := r.send(ctx, b.emptyImport())
		return err
	})
}

// attempt takes one step. Its failure is its line's problem, and the run goes
// on, unless a broker has gone or the run was interrupted.
func (r *run) attempt(ctx context.Context, line *Line, step func() error) error {
	if err := context.Cause(r.stop); err != nil {
		return err
	}
	r.reportProgress(line)
	err := step()
	if err == nil {
		return nil
	}
	if r.stop.Err() != nil {
		return context.Cause(r.stop)
	}
	if lost := r.from.connectionError(ctx); lost != nil {
		return fmt.Errorf("%s: %w", line.Name, lost)
	}
	if _, gone := r.to.Contents(ctx); gone != nil {
		return fmt.Errorf("%s: %w", line.Name, err)
	}
	line.Problem = err.Error()
	return nil
}

func (r *run) reportProgress(line *Line) {
	if r.Progress != nil {
		r.Progress(line.Name, r.report.moved)
	}
}

func (r *run) send(ctx context.Context, in importer.Import) (importer.Imported, error) {
	in.Source, in.Settled = r.from.name(), r.settled
	out, err := r.to.Import(ctx, in)
	if err == nil {
		r.settled = nil
	}
	return out, err
}

// checkSubscriptions finds the subscriptions that the target would refuse.
func (r *Report) checkSubscriptions(inv *inventory, inTarget Contents) {
	for _, b := range inv.backlogs {
		line := r.line(b)
		if _, err := selector.Parse(b.selector); err != nil {
			line.Problem = fmt.Sprintf("amqd cannot read its selector: %v", err)
		}
		conflicts := func(s broker.SubscriptionView) bool {
			if s.ClientID != b.clientID || s.Name != b.subscription {
				return false
			}
			topic, _ := openwire.ParseDestination(s.Topic, openwire.KindTopic) // a bad one differs
			return topic != b.destination || s.Selector != strings.TrimSpace(b.selector)
		}
		if slices.ContainsFunc(inTarget.Subscriptions, conflicts) {
			line.Problem = "amqd already has this subscription, with another topic or selector; unsubscribe it there first"
		}
	}
}

// countRemaining counts what the source still has, and says why. A backlog that the last
// pass found empty is not counted again.
func (r *run) countRemaining(ctx context.Context, inv *inventory) error {
	r.report.Obstacles = append(r.report.Obstacles, inv.activeSenders()...)
	r.report.Notes = append(r.report.Notes, inv.notes()...)
	for _, b := range inv.backlogs {
		line := r.report.line(b)
		problem := line.Problem
		if problem == "" {
			problem = inv.whyInUse(b)
		}
		if (problem != "" || r.DryRun) && inv.mayOpen(b) {
			err := r.attempt(ctx, line, func() error {
				n, err := r.from.count(ctx, b)
				if err == nil {
					line.InSource = &n
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		if problem != "" {
			line.Problem = problem
		}
	}
	if slices.ContainsFunc(r.report.Lines, func(l *Line) bool { return l.InSource != nil && *l.InSource > 0 }) {
		r.report.Notes = append(r.report.Notes,
			"Classic shows only the start of a deep backlog, often 400 messages, so it may hold more than is counted")
	}
	line := r.report.line(scheduler)
	return r.attempt(ctx, line, func() error {
		shown, hidden, err := r.from.countJobs(ctx)
		if err != nil {
			return err
		}
		line.InSource = new(shown + hidden)
		var problems []string
		if line.Problem != "" {
			problems = append(problems, line.Problem)
		} else if shown > 0 && !r.DryRun {
			problems = append(problems, "more were scheduled meanwhile; stop Classic's clients")
		}
		if hidden > 0 {
			problems = append(problems, fmt.Sprintf("Classic will not show %d whose time to live is shorter than their wait; run again once they have fired", hidden))
		}
		if problems != nil {
			return errors.New(strings.Join(problems, "; "))
		}
		return nil
	})
}
