package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

const (
	// MaxStories is the most messages in one Trace.
	MaxStories = 200
	// The stories of one Trace share maxStays stays, and about maxTraceBytes of bodies and properties.
	maxStays      = 4000
	maxTraceBytes = 16 << 20
	// maxIDListBytes keeps a selector of ids short enough to parse.
	maxIDListBytes = 60 << 10
)

// A TraceQuery chooses the messages whose stories are told.
type TraceQuery struct {
	ID string // a JMSMessageID, in place of a Selector
	broker.PastSelection
	Destination    openwire.Destination // a name or a pattern; zero is all
	Limit, MaxBody int
}

// Trace is the stories of the messages that a TraceQuery has found.
type Trace struct {
	Stories   []Story  `json:"stories"`
	Truncated bool     `json:"truncated"` // more messages match
	History   bool     `json:"history"`   // some of the destinations that were searched keep history
	Notes     []string `json:"notes"`     // what the search could not see
}

// MayTrace reports whether the caller may see the messages that a destination holds, and has held.
func (c Caller) MayTrace(name openwire.Destination) bool {
	return c.Reader || c.Permissions != nil && !name.IsTemporary() && c.Permissions.Allow(policy.Read, name) == nil
}

// Trace finds messages on the chosen destinations, and follows each through all that the caller may read.
func (inst *Instance) Trace(ctx context.Context, q TraceQuery) (Trace, error) {
	r := &Request{Action: "trace", Object: cmp.Or(q.Destination.String(), "all destinations"), ReadOnly: true, Details: selectionFields(q.PastSelection)}
	if q.ID != "" {
		r.Details["id"] = q.ID
	}
	if err := checkTrace(ctx, q.Destination); err != nil {
		return Trace{}, inst.node.Refuse(ctx, r, err)
	}
	t := &tracer{ctx: ctx, op: inst.op, query: q, byID: map[string]*foundMessage{}}
	result, err := t.run()
	read := t.destinations()
	for _, name := range read {
		if err := checkTrace(ctx, name); err != nil { // a reload may have taken the right meanwhile
			return Trace{}, inst.node.Refuse(ctx, r, err)
		}
	}
	r.Details["messages"], r.Details["destinations"] = len(result.Stories), fmt.Sprint(read)
	return result, inst.node.recordOutcome(ctx, r, err)
}

func selectionFields(which broker.PastSelection) logrus.Fields {
	fields := logrus.Fields{}
	if which.Selector != nil {
		fields["selector"] = which.Selector.String()
	}
	for name, at := range map[string]time.Time{"since": which.Since, "until": which.Until} {
		if !at.IsZero() {
			fields[name] = at.UTC().Format(time.RFC3339Nano)
		}
	}
	return fields
}

// checkTrace refuses a caller who may read nothing, or not the one destination that it names.
func checkTrace(ctx context.Context, name openwire.Destination) error {
	c := CallerOf(ctx)
	isOne := !name.IsZero() && !name.IsWildcard() && !name.IsComposite()
	switch {
	case !c.Reader && c.Permissions == nil:
		return checkBrowse(ctx, openwire.Destination{})
	case isOne && !c.MayTrace(name):
		return fmt.Errorf("%w: this broker has permissions, and user %q may not read %s", ErrForbidden, c.User, name)
	}
	return nil
}

// SelectIDs returns a selector for the messages that have one of some JMSMessageIDs.
func SelectIDs(ids []string) (*selector.Selector, error) {
	quoted := make([]string, len(ids))
	for i, id := range ids {
		quoted[i] = "'" + strings.ReplaceAll(id, "'", "''") + "'"
	}
	text := "JMSMessageID IN (" + strings.Join(quoted, ",") + ")"
	sel, err := selector.Parse(text)
	if err != nil {
		return nil, broker.Refusef(broker.ErrInvalid, "these ids cannot be searched for: %v", err)
	}
	return sel, nil
}

// A tracer answers one TraceQuery.
type tracer struct {
	ctx   context.Context
	op    broker.Operator
	query TraceQuery

	ids       []string // in the order found
	byID      map[string]*foundMessage
	truncated bool
	damaged   int
	bytes     int
}

// A foundMessage is what a tracer knows of one JMSMessageID.
type foundMessage struct {
	shown     Message // of its first stay with a body, or else its first
	shownAt   uint64
	hasBody   bool
	stays     []broker.Stay // whose messages have only the headers that a Story needs
	causes    map[uint64]string
	truncated bool
}

func (t *tracer) run() (Trace, error) {
	if err := t.findIDs(); err != nil {
		return Trace{}, err
	}
	for rest := t.ids; len(rest) > 0; {
		n, bytes := 1, len(rest[0])
		for ; n < len(rest) && 2*(bytes+len(rest[n])+n) < maxIDListBytes; n++ { // a quote is doubled
			bytes += len(rest[n])
		}
		if err := t.follow(rest[:n]); err != nil {
			return Trace{}, err
		}
		rest = rest[n:]
	}
	result := Trace{Stories: []Story{}, Truncated: t.truncated}
	for _, id := range t.ids {
		if m := t.byID[id]; len(m.stays) > 0 { // or it has left since, where no history is kept
			if !CallerOf(t.ctx).Reader {
				m.hideUnreadable(t.mayRead)
			}
			result.Stories = append(result.Stories, m.story(id))
		}
	}
	slices.SortStableFunc(result.Stories, func(a, b Story) int { return cmp.Compare(a.began, b.began) })
	result.History, result.Notes = t.notes()
	return result, nil
}

func (t *tracer) mayRead(name openwire.Destination) bool { return CallerOf(t.ctx).MayTrace(name) }

func (t *tracer) isChosen(name openwire.Destination) bool {
	matches := func(pattern openwire.Destination) bool {
		return pattern.Kind == name.Kind && wildcard.Match(pattern.Name, name.Name)
	}
	return t.query.Destination.IsZero() || slices.ContainsFunc(t.query.Destination.Members(), matches)
}

// findIDs lists the messages that the query chooses.
func (t *tracer) findIDs() (err error) {
	q := t.query
	if q.ID != "" {
		if q.Selector, err = SelectIDs([]string{q.ID}); err != nil {
			return err
		}
		if q.Destination.IsZero() && q.Since.IsZero() && q.Until.IsZero() {
			t.ids, t.byID[q.ID] = []string{q.ID}, new(foundMessage)
			return nil
		}
	}
	covers := func(name openwire.Destination) bool { return t.isChosen(name) && t.mayRead(name) }
	t.damaged, err = t.op.Trace(t.ctx, broker.Trace{PastSelection: q.PastSelection, Covers: covers}, func(s broker.Stay) bool {
		id := s.Message.MessageID.String()
		if t.byID[id] != nil {
			return true
		}
		t.truncated = len(t.ids) == q.Limit || t.bytes >= maxTraceBytes
		if !t.truncated {
			t.ids, t.byID[id] = append(t.ids, id), new(foundMessage)
			t.bytes += len(s.Message.MarshalledProperties) + min(len(s.Message.Content), q.MaxBody)
		}
		return !t.truncated && q.ID == ""
	})
	return err
}

// follow gathers the stays of some messages, at any time and wherever the caller may look.
func (t *tracer) follow(ids []string) error {
	sel, err := SelectIDs(ids)
	if err != nil {
		t.truncated = true // an id is longer than any selector
		return nil
	}
	trace := broker.Trace{PastSelection: broker.PastSelection{Selector: sel}, Covers: t.mayRead}
	full := 0
	damaged, err := t.op.Trace(t.ctx, trace, func(s broker.Stay) bool {
		switch m := t.byID[s.Message.MessageID.String()]; {
		case m == nil || m.truncated:
		case len(m.stays) >= maxStays/len(t.ids):
			m.truncated = true
			full++
		default:
			m.add(s, t.query.MaxBody)
		}
		return full < len(ids)
	})
	t.damaged = max(t.damaged, damaged)
	return err
}

func (m *foundMessage) add(s broker.Stay, maxBody int) {
	isBetter := !s.NoBody && !m.hasBody || s.NoBody != m.hasBody && s.Sequence < m.shownAt
	if len(m.stays) == 0 || isBetter {
		m.shown, m.shownAt, m.hasBody = Describe(s.Message, maxBody), s.Sequence, !s.NoBody
		m.shown.InFlight = s.State == broker.InFlight
	}
	if cause, _ := s.Message.Lookup(broker.CauseProperty); s.State != broker.Left && broker.IsDeadLetter(s.Message) {
		if m.causes == nil {
			m.causes = map[uint64]string{}
		}
		m.causes[s.Sequence] = fmt.Sprintf("%.256s", cause.Text())
	}
	s.Message = &openwire.Message{OriginalDestination: s.Message.OriginalDestination, BrokerInTime: s.Message.BrokerInTime}
	i := slices.IndexFunc(m.stays, func(other broker.Stay) bool {
		return other.Sequence == s.Sequence && other.Destination == s.Destination && other.Subscription == s.Subscription
	})
	switch {
	case i < 0:
		m.stays = append(m.stays, s)
	case s.State != broker.Left:
	case m.stays[i].State != broker.Left, s.Steps[len(s.Steps)-1].Kind != history.Deleted:
		m.stays[i] = s // it has ended since, or a transaction has acknowledged it as its subscription ended
	}
}

// destinations lists those from which something is shown.
func (t *tracer) destinations() (names []openwire.Destination) {
	seen := map[openwire.Destination]bool{}
	for _, id := range t.ids {
		for _, s := range t.byID[id].stays {
			if !seen[s.Destination] {
				seen[s.Destination] = true
				names = append(names, s.Destination)
			}
		}
	}
	return names
}

// notes says whether any history was searched, and what the search could not see.
func (t *tracer) notes() (on bool, notes []string) {
	const onlyPresent = "so only messages that are still in the broker were searched"
	chosen, c := t.query.Destination, CallerOf(t.ctx)
	patterns, err := t.op.HistoryPatterns()
	on = len(patterns) > 0 && (chosen.IsZero() || slices.ContainsFunc(chosen.Members(), t.op.KeepsHistory))
	isEverywhere := slices.Contains(patterns, openwire.Queue(">")) && slices.Contains(patterns, openwire.Topic(">"))
	isOne := !chosen.IsZero() && !chosen.IsWildcard() && !chosen.IsComposite()
	notes = []string{}
	switch {
	case err != nil:
		notes = append(notes, fmt.Sprintf("History is off, because %v, %s.", err, onlyPresent))
	case !on && t.foundPast():
		notes = append(notes, "History is off, so messages that leave now are not kept. What was kept before stays until its time is up.")
	case !on && chosen.IsZero():
		notes = append(notes, fmt.Sprintf(`History is off, %s. To keep the others, set "history: {keep: 24h}" under destinations.`, onlyPresent))
	case !on:
		notes = append(notes, fmt.Sprintf(`History is off for %s, %s. To keep the others, set "history: {keep: 24h}" for it.`, chosen, onlyPresent))
	case !isEverywhere && !isOne && c.Reader:
		notes = append(notes, fmt.Sprintf("History is kept only for %s. Elsewhere it is off.", listOf(patterns)))
	}
	if !c.Reader {
		notes = append(notes, fmt.Sprintf("Only the destinations that user %q may read were searched.", c.User))
	}
	if t.damaged > 0 {
		notes = append(notes, "Some history is damaged on disk, and was passed over. The broker's log names the file.")
	}
	return on, notes
}

func (t *tracer) foundPast() bool {
	return slices.ContainsFunc(t.ids, func(id string) bool {
		return slices.ContainsFunc(t.byID[id].stays, func(s broker.Stay) bool { return s.State == broker.Left && t.isChosen(s.Destination) })
	})
}

func listOf(names []openwire.Destination) string {
	const most = 5
	var texts []string
	for _, name := range names[:min(len(names), most)] {
		texts = append(texts, name.String())
	}
	if len(names) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(texts, ", ")
}
