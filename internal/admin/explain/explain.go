// Package explain says in plain words why a queue's messages wait, and what to do.
//
// Gather asks a broker's Operator for the facts, and Of reasons about them. Neither
// changes anything. Who may ask, and who may see values, is the caller's concern.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// An Explanation is the answer for one queue.
type Explanation struct {
	Queue    string    `json:"queue"`
	Summary  string    `json:"summary"`
	Waiting  int64     `json:"waiting"`
	InFlight int64     `json:"in_flight"`
	Examined int64     `json:"examined"`
	Findings []Finding `json:"findings"` // the most decisive is first
	// History says what has gone wrong on the queue lately, whether or not it still holds.
	History []string `json:"history"`
}

// A Finding is one cause.
type Finding struct {
	Cause   Cause    `json:"cause"`
	Text    string   `json:"text"`
	Details []string `json:"details"`
	Remedy  string   `json:"remedy"`
	// Clients and Branches are what the details name, so that a remedy can be applied to them.
	Clients  []Client `json:"clients,omitempty"`
	Branches []string `json:"branches,omitempty"`
}

// A Client is a connection that a Finding is about.
type Client struct {
	ConnectionID string `json:"connection_id"`
	ClientID     string `json:"client_id"`
}

func (f *Finding) addClient(c Client) {
	if len(f.Clients) < maxDetails && !slices.Contains(f.Clients, c) {
		f.Clients = append(f.Clients, c)
	}
}

// A Cause names a kind of Finding for scripts.
type Cause string

// The causes.
const (
	Unreadable          Cause = "unreadable"
	Damaged             Cause = "damaged"
	Paused              Cause = "paused"
	DeadLetters         Cause = "dead_letters"
	NoConsumer          Cause = "no_consumer"
	NoMatch             Cause = "no_match"
	ExclusiveOwner      Cause = "exclusive_owner"
	GroupOwner          Cause = "group_owner"
	PreparedTransaction Cause = "prepared_transaction"
	OpenTransaction     Cause = "open_transaction"
	PrefetchFull        Cause = "prefetch_full"
	NotReading          Cause = "not_reading"
	Unacknowledged      Cause = "unacknowledged"
	SlowConsumer        Cause = "slow_consumer"
	Redistribution      Cause = "redistribution"
	NotForwarded        Cause = "not_forwarded"
	Unconfirmed         Cause = "unconfirmed"
	RedeliveryDelay     Cause = "redelivery_delay"
	FlowControl         Cause = "flow_control"
)

// An inquiry is the facts, as of one moment.
type inquiry struct {
	Facts
	now        time.Time
	showValues bool
}

// Of explains the facts. Only with showValues does it quote a message's properties, or a selector.
func Of(facts Facts, showValues bool) Explanation {
	q := &inquiry{facts, time.Now(), showValues}
	e := Explanation{Queue: q.Queue, Waiting: q.Waiting, InFlight: q.InFlight, Examined: q.Examined, Findings: []Finding{}}
	for _, check := range []func() *Finding{
		q.unreadable, q.damaged, q.paused, q.deadLetters, q.noConsumer, q.noMatch, q.exclusiveOwner, q.groupOwner, q.preparedTransaction, q.openTransaction,
		q.prefetchFull, q.notReading, q.unacknowledged, q.slowConsumer, q.bridges, q.unconfirmed, q.redeliveryDelay, q.flowControl,
	} {
		if f := check(); f != nil {
			f.Details = abridged(f.Details)
			e.Findings = append(e.Findings, *f)
		}
	}
	e.History = abridged(q.history())
	e.Summary = q.summary(len(e.Findings) > 0) + q.delayedSummary()
	return e
}

// HiddenSelector stands for a selector that the caller may not see.
const HiddenSelector = "(hidden)"

func (q *inquiry) selector(text string) string {
	if q.showValues {
		return strings.TrimPrefix(text, "convert_string_expressions:") // which the broker adds to a STOMP client's
	}
	return HiddenSelector
}

func (q *inquiry) summary(found bool) string {
	if q.Waiting+q.InFlight == 0 && q.Damaged > 0 {
		return fmt.Sprintf("%s has only damaged messages, and %s.", q.Queue, count(len(q.Consumers), "consumer"))
	}
	if q.Waiting+q.InFlight == 0 && q.Redeliveries > 0 {
		return fmt.Sprintf("%s has no message to deliver now, and %s.", q.Queue, count(len(q.Consumers), "consumer"))
	}
	if q.Waiting+q.InFlight == 0 {
		return fmt.Sprintf("%s is empty, and has %s.", q.Queue, count(len(q.Consumers), "consumer"))
	}
	text := fmt.Sprintf("%s has %s waiting and %s in flight, with %s.", q.Queue, count(q.Waiting, "message"), number(q.InFlight), count(len(q.Consumers), "consumer"))
	switch {
	case q.Oldest.IsZero():
	case q.CutShort:
		text += fmt.Sprintf(" There was time to look at the first %s, of which the oldest has waited %s.", number(q.Examined), q.age(q.Oldest))
	default:
		text += fmt.Sprintf(" The oldest has waited %s.", q.age(q.Oldest))
	}
	if !found {
		text += " Nothing holds them up: consumers have room, and are being served."
	}
	return text
}

// maxDetails keeps a thousand consumers from burying the answer.
const maxDetails = 10

func abridged(details []string) []string {
	if len(details) <= maxDetails {
		return append([]string{}, details...)
	}
	return append(details[:maxDetails:maxDetails], fmt.Sprintf("and %s more", number(len(details)-maxDetails)))
}
