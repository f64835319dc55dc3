package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// Going back mirrors the way in. Classic commits a batch together with a receipt, and only
// then is amqd told to delete it. A run first finishes what the receipts of an earlier one
// describe, so it too may stop anywhere, and keeps no state of its own.

// A sink is the Classic that gets everything back. Tests put a model in its place.
type sink interface {
	connectionError(context.Context) error
	survey(context.Context) (*inventory, error)
	count(context.Context, backlog) (int64, error)
	// create makes a topic, a queue or a subscription. It replaces a subscription that differs.
	create(context.Context, backlog) error
	// copies names a destination to which one of the messages would go beside its own, or returns "".
	copies(context.Context, []*openwire.Message) (string, error)
	// jobBatches returns the batches of which the scheduler shows a job, or nil if there is no scheduler.
	jobBatches(context.Context) (map[string]bool, error)

	// receipts returns those that earlier runs have left, oldest first. It precedes the methods below.
	receipts(context.Context) ([]receipt, error)
	// commit stores the messages and their receipt together. After a refusedError or errNoRoom it has stored none of the messages.
	commit(context.Context, []*openwire.Message, receipt) error
	// withdraw consumes some of a batch from a subscription, together with a receipt that says so.
	withdraw(ctx context.Context, batch string, w withdrawal) error
	// discardReceipts deletes the oldest receipts: all, or all but some of the latest.
	discardReceipts(context.Context) error
	// finish deletes the receipts' queue, and returns notes for the report.
	finish(context.Context) ([]string, error)
}

// A refusedError is a failure that has changed neither broker, so that the run can go on with other backlogs.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

var errNoRoom = errors.New("Classic has no room; raise its memoryLimit, memoryUsage or storeUsage")

// A returnRun is one attempt to move everything back.
type returnRun struct {
	Options
	from   origin
	to     sink
	stop   context.Context // ends the run between two steps
	report *Report

	classic    *inventory
	ready      map[backlog]bool // it is in Classic as it is in amqd
	shownJobs  map[string]bool  // as sink.jobBatches found them at the start
	probed     map[probeKey]bool
	batchBytes int

	nonPersistent, madePersistent int64
}

// Return moves all that it can from amqd to Classic. Its report and error are as for Run.
func Return(ctx context.Context, from API, to *Classic, opts Options) (*Report, error) {
	s := newClassicSink(to)
	defer s.close()
	return returnTo(ctx, from, s, opts)
}

func returnTo(ctx context.Context, from API, to sink, opts Options) (*Report, error) {
	r := &returnRun{
		Options: opts, from: origin{from}, to: to, stop: ctx, report: newReport(opts.DryRun),
		ready: map[backlog]bool{}, probed: map[probeKey]bool{}, batchBytes: returnBatchBytes,
	}
	ctx = context.WithoutCancel(ctx) // as in runFrom
	err := r.run(ctx)
	if left, leftErr := r.from.holdings(ctx); leftErr == nil {
		r.reportLeft(left, err == nil)
	} else if err == nil {
		err = leftErr
	}
	return r.report, err
}

func (r *returnRun) run(ctx context.Context) (err error) {
	if r.classic, err = r.to.survey(ctx); err != nil {
		return err
	}
	if why := r.classic.whyInUse(backlog{destination: returnQueue}); why != "" {
		return fmt.Errorf("%s is for this command's receipts, and %s", returnQueue, why)
	}
	if r.shownJobs, err = r.to.jobBatches(ctx); err != nil {
		return err
	}
	if !r.DryRun {
		if err := r.recover(ctx); err != nil {
			return fmt.Errorf("finish what an earlier run began: %w", err)
		}
	}
	for range maxPasses {
		before := r.report.handled()
		held, err := r.from.holdings(ctx)
		if err != nil {
			return err
		}
		if err := r.prepare(ctx, held); err != nil || r.DryRun {
			return err
		}
		if err := r.pass(ctx, held); err != nil {
			return err
		}
		if r.report.handled() == before {
			break
		}
	}
	notes, err := r.to.finish(ctx)
	r.report.Notes = append(r.report.Notes, notes...)
	return err
}

// prepare finds what is in the way, and makes a place in Classic for everything else.
func (r *returnRun) prepare(ctx context.Context, held *holdings) error {
	for _, topic := range held.topics {
		line := Line{Name: topic.String()}
		if err := r.attempt(ctx, &line, func() error { return r.create(ctx, backlog{destination: topic}) }); err != nil {
			return err
		}
		if line.Problem != "" && !slices.Contains(r.report.Obstacles, line.Name+": "+line.Problem) {
			r.report.Obstacles = append(r.report.Obstacles, line.Name+": "+line.Problem)
		}
	}
	for _, h := range held.backlogs {
		line := r.report.line(h.backlog)
		if line.Problem != "" {
			continue
		}
		if err := r.attempt(ctx, line, func() error { return r.create(ctx, h.backlog) }); err != nil {
			return err
		}
		if line.Problem == "" {
			line.Problem = h.whyInUse
		}
	}
	if line := r.report.line(scheduler); held.jobs > 0 && r.shownJobs == nil {
		line.Problem = `Classic has no scheduler; restart it with schedulerSupport="true"`
	}
	return nil
}

func (r *returnRun) create(ctx context.Context, b backlog) error {
	if r.ready[b] {
		return nil
	}
	if why := r.classic.whyInUse(b); b.isSubscription() && why != "" {
		return refusedError{errors.New(why)}
	}
	old := slices.IndexFunc(r.classic.backlogs, func(other backlog) bool {
		return b.isSubscription() && other.clientID == b.clientID && other.subscription == b.subscription
	})
	if old >= 0 && !r.classic.backlogs[old].isSameAs(b) {
		if n, err := r.to.count(ctx, r.classic.backlogs[old]); err != nil {
			return refusedError{err}
		} else if n > 0 {
			return refusedError{errors.New("it has messages in Classic under another topic or selector; consume those, or unsubscribe it there")}
		}
	}
	exists := old >= 0 && r.classic.backlogs[old].isSameAs(b) || slices.Contains(r.classic.topics, b.destination) && !b.isSubscription()
	if !exists && !r.DryRun {
		if err := r.to.create(ctx, b); err != nil {
			return refusedError{err}
		}
		if old >= 0 {
			r.classic.backlogs[old] = b
		} else if b.isSubscription() {
			r.classic.backlogs = append(r.classic.backlogs, b)
		}
	}
	r.ready[b] = true
	return nil
}

// isSameAs ignores the spaces around a selector, which amqd does not keep.
func (b backlog) isSameAs(other backlog) bool {
	b.selector, other.selector = strings.TrimSpace(b.selector), strings.TrimSpace(other.selector)
	return b == other
}

// pass moves jobs first, before more of them fire. Subscriptions go before queues, whose messages
// would fill the memory that Classic needs to show a subscription.
func (r *returnRun) pass(ctx context.Context, held *holdings) error {
	if line := r.report.line(scheduler); line.Problem == "" && held.jobs > 0 {
		if err := r.attempt(ctx, line, func() error { return r.returnJobs(ctx, held.jobs) }); err != nil {
			return err
		}
	}
	if err := r.returnSubscriptions(ctx, held); err != nil {
		return fmt.Errorf("durable subscriptions: %w", err)
	}
	for _, h := range held.backlogs {
		if line := r.report.line(h.backlog); line.Problem == "" && !h.isSubscription() {
			if err := r.attempt(ctx, line, func() error { return r.returnQueue(ctx, h) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// attempt takes one step. A refusal is its line's problem, and any other failure ends the run.
func (r *returnRun) attempt(ctx context.Context, line *Line, step func() error) error {
	if err := context.Cause(r.stop); err != nil {
		return err
	}
	err := step()
	if _, refused := errors.AsType[refusedError](err); refused {
		line.Problem = err.Error()
		err = r.to.connectionError(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", line.Name, err)
	}
	return nil
}

// returnQueue moves no more than the queue had: a producer must not be able to keep it going for ever.
func (r *returnRun) returnQueue(ctx context.Context, h holding) error {
	var after uint64
	for left := h.size; left > 0; {
		records, err := r.from.export(ctx, h.name(), after, batchCount, batchBytes)
		if err != nil || len(records) == 0 {
			return err
		}
		if err := r.checkCopies(ctx, records); err != nil {
			return err
		}
		items := make([]returned, len(records))
		for i, record := range records {
			items[i] = returned{msg: record.Message, from: map[backlog]uint64{h.backlog: record.Position}}
		}
		if _, err := r.deliver(ctx, items); err != nil {
			return err
		}
		after, left = records[len(records)-1].Position, left-int64(len(records))
	}
	return nil
}

// reportLeft adds what amqd still has. If the run has reached its end, all of that is a problem.
func (r *returnRun) reportLeft(left *holdings, ended bool) {
	for _, h := range append(left.backlogs, holding{backlog: scheduler, size: left.jobs}) {
		if !ended && r.report.byBacklog[h.backlog] == nil {
			continue
		}
		line := r.report.line(h.backlog)
		line.InTarget = new(h.size)
		if ended && !r.DryRun && h.size > 0 && line.Problem == "" {
			line.Problem = "messages keep arriving, are about to expire, or cannot be read; stop amqd's clients"
		}
	}
	for _, branch := range left.branches {
		r.report.Obstacles = append(r.report.Obstacles, fmt.Sprintf(
			"%s: this XA branch is prepared on amqd, and cannot move; have its transaction manager finish it, or see amqd xa", branch.XID))
	}
	note := func(when bool, format string, args ...any) {
		if when {
			r.report.Notes = append(r.report.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(left.clients != nil, "still connected to amqd, and able to send to it: %s", strings.Join(firstFew(left.clients), ", "))
	note(r.nonPersistent > 0, "%d of the queues' messages are not persistent, and are lost if Classic restarts", r.nonPersistent)
	note(r.madePersistent > 0, "%d of the subscriptions' messages were made persistent, as Classic may keep no other for an offline subscriber", r.madePersistent)
	note(slices.ContainsFunc(left.backlogs, func(h holding) bool { return h.clientID == broker.GlobalClientID }),
		"Classic has no shared subscriptions; those that had no client id are ordinary ones of the client %s there", broker.GlobalClientID)
	if ended {
		for _, b := range r.classic.backlogs {
			known := func(h holding) bool { return h.clientID == b.clientID && h.subscription == b.subscription }
			note(b.isSubscription() && !slices.ContainsFunc(left.backlogs, known), "Classic has %s, which amqd has not; it gets nothing, and goes on collecting messages until it is unsubscribed", b)
		}
	}
}

func (b backlog) name() broker.BacklogName {
	if b.isSubscription() {
		return broker.BacklogName{ClientID: b.clientID, Subscription: b.subscription}
	}
	return broker.BacklogName{Queue: b.destination}
}
