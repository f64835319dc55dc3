package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
)

// maxDeadLetterGroups bounds an answer, since clients write the causes.
const maxDeadLetterGroups = 1000

// DeadLetterGroups is the messages of every dead-letter queue, by cause and origin.
type DeadLetterGroups struct {
	Items     []*DeadLetterGroup `json:"items"`
	Ungrouped int64              `json:"ungrouped"` // they came after maxDeadLetterGroups groups
	Hidden    int64              `json:"hidden"`    // they are in queues that the caller may not browse
}

// A DeadLetterGroup is those messages of one queue that failed in one place, for like causes.
type DeadLetterGroup struct {
	ID       string    `json:"id"` // the same in each answer
	Queue    string    `json:"queue"`
	Origin   string    `json:"origin"`
	Cause    string    `json:"cause"` // with "…" where theirs differ; empty if they have none
	Count    int64     `json:"count"`
	Oldest   time.Time `json:"oldest,omitzero"` // when it was sent
	Newest   time.Time `json:"newest,omitzero"`
	Selector string    `json:"selector"` // chooses exactly these in the queue

	cause causePattern
}

// DeadLetterGroups reads every dead-letter queue that the caller may browse.
func (inst *Instance) DeadLetterGroups(ctx context.Context) (DeadLetterGroups, error) {
	result := DeadLetterGroups{Items: []*DeadLetterGroup{}}
	for _, s := range inst.Stats() {
		if s.Size == 0 || !s.Destination.IsQueue() || !inst.TakesDeadLetters(s.Destination) {
			continue
		}
		if !CallerOf(ctx).MayBrowse(s.Destination) {
			result.Hidden += s.Size
			continue
		}
		groups := map[groupKey]*DeadLetterGroup{}
		err := inst.Browse(ctx, s.Destination, browser.Selection{}, 0, func(found broker.Found) bool {
			result.add(groups, s.Destination, found.Message)
			return true
		})
		if err != nil && !errors.Is(err, broker.ErrNotFound) { // it may have been deleted meanwhile
			return DeadLetterGroups{}, err
		}
	}
	for _, g := range result.Items {
		g.Cause = g.cause.String()
	}
	return result, nil
}

type groupKey struct {
	origin   openwire.Destination
	hasCause bool
	shape    string
}

func (all *DeadLetterGroups) add(groups map[groupKey]*DeadLetterGroup, queue openwire.Destination, m *openwire.Message) {
	value, _ := m.Lookup(broker.CauseProperty)
	cause := patternOf(value.Text())
	key := groupKey{m.OriginalDestination, value.Kind() != openwire.NullValue, cause.shape()}
	if key.origin.IsZero() {
		key.origin = m.Destination // as the selector's JMSDestination has it
	}
	g := groups[key]
	switch {
	case key.hasCause && value.Kind() != openwire.StringValue, g == nil && len(all.Items) == maxDeadLetterGroups:
		all.Ungrouped++
		return
	case g == nil:
		g = newDeadLetterGroup(queue, key, patternOf(strings.Clone(value.Text()))) // or it would keep the message
		groups[key] = g
		all.Items = append(all.Items, g)
	}
	g.Count++
	g.cause.merge(cause)
	sent := timeOf(m.Timestamp)
	if !sent.IsZero() && (g.Oldest.IsZero() || sent.Before(g.Oldest)) {
		g.Oldest = sent
	}
	if sent.After(g.Newest) {
		g.Newest = sent
	}
}

func newDeadLetterGroup(queue openwire.Destination, key groupKey, cause causePattern) *DeadLetterGroup {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	test := broker.CauseProperty + " IS NULL"
	if key.hasCause {
		test = fmt.Sprintf("REGEX(%s, %s)", quote(cause.regex()), broker.CauseProperty)
	}
	selector := fmt.Sprintf("JMSDestination = %s AND %s", quote(key.origin.String()), test)
	id := sha256.Sum256([]byte(queue.String() + "\x00" + selector))
	return &DeadLetterGroup{ID: fmt.Sprintf("%x", id[:12]), Queue: ListedName(queue), Origin: key.origin.String(), Selector: selector, cause: cause}
}
