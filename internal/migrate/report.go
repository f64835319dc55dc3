package migrate

import (
	"cmp"
	"fmt"
	"slices"
)

// A Report is the outcome of a run. Scripts rely on its JSON.
type Report struct {
	DryRun bool    `json:"dry_run"`
	Lines  []*Line `json:"backlogs"`
	// Obstacles are the problems that belong to no line.
	Obstacles []string `json:"obstacles"`
	// Losses say what is damaged or missing in a directory, and what that cost.
	Losses []string `json:"losses,omitempty"`
	// Notes are worth knowing, but leave nothing behind.
	Notes []string `json:"notes"`

	byBacklog       map[backlog]*Line
	branches        *Line // of a directory that has any
	moved, repeated int64
}

// A Line is one queue, one durable subscription, or the scheduler.
type Line struct {
	Name  string `json:"name"`
	Moved int64  `json:"moved"` // by this run
	// Repeated messages were in amqd already, and have now been deleted from the source.
	Repeated int64 `json:"repeated"`
	// These are the counts at the end, or nil if they could not be had.
	InSource *int64 `json:"in_classic"`
	InTarget *int64 `json:"in_amqd"`
	// Problem says why messages are, or may be, left behind.
	Problem string `json:"problem"`

	foundMessages bool // the current pass found messages
}

func newReport(dryRun bool) *Report {
	return &Report{DryRun: dryRun, Lines: []*Line{}, Obstacles: []string{}, Notes: []string{}, byBacklog: map[backlog]*Line{}}
}

// Problems names all that keeps the migration from being complete.
func (r *Report) Problems() []string {
	var problems []string
	for _, line := range r.Lines {
		if line.Problem != "" {
			problems = append(problems, line.Name+": "+line.Problem)
		}
	}
	return slices.Concat(problems, r.Obstacles)
}

func (r *Report) line(b backlog) *Line {
	line := r.byBacklog[b]
	if line == nil {
		line = &Line{Name: b.String()}
		at := len(r.Lines)
		if r.byBacklog[scheduler] != nil {
			at-- // it stays last
		}
		r.byBacklog[b] = line
		r.Lines = slices.Insert(r.Lines, at, line)
	}
	return line
}

// handled counts the messages that have left the source.
func (r *Report) handled() int64 { return r.moved + r.repeated }

func (r *Report) nextPass() {
	for _, line := range r.Lines {
		line.foundMessages = false
	}
}

func (r *Report) reportArrivals() {
	for _, line := range r.Lines {
		if line.foundMessages {
			line.Problem = cmp.Or(line.Problem, "messages keep arriving; stop whatever sends them to Classic")
		}
	}
}

// markZerosUnknown withdraws the counts of zero, which mean nothing while the source's memory is full.
func (r *Report) markZerosUnknown() {
	for b, line := range r.byBacklog {
		if b != scheduler && line.InSource != nil && *line.InSource == 0 {
			line.InSource = nil
		}
	}
	const full = "Classic's memory is full, so a backlog may look empty that is not"
	if r.DryRun {
		r.Notes = append(r.Notes, full+"; a migration frees what its queues hold")
	} else {
		r.Obstacles = append(r.Obstacles, "every backlog with a ?: "+full+"; stop its clients, or raise its memoryUsage")
	}
}

// firstFew shortens a list to what fits an error.
func firstFew(all []string) []string {
	const named = 10
	if len(all) <= named {
		return all
	}
	return append(all[:named:named], fmt.Sprintf("and %d more", len(all)-named))
}

// compare adds the target's counts.
func (r *Report) compare(held Contents) {
	pending := map[[2]string]int64{}
	for _, s := range held.Subscriptions {
		pending[[2]string{s.ClientID, s.Name}] = s.Pending + s.InFlight
	}
	for b, line := range r.byBacklog {
		switch {
		case b == scheduler:
			line.InTarget = new(held.Jobs)
		case b.isSubscription():
			line.InTarget = new(pending[[2]string{b.clientID, b.subscription}])
		default:
			line.InTarget = new(held.Queues[b.destination.Name])
		}
	}
}
