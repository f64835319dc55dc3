package service

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/history"
)

// A Story is what has happened to one message, and where it is now.
type Story struct {
	ID       string  `json:"id"`
	Message  Message `json:"message"`
	BodyKept bool    `json:"body_kept"`
	// Events has those of each queue or subscription together, in the order in which the message reached them.
	Events    []StoryEvent `json:"events"`
	Now       []StoryPlace `json:"now"`
	Truncated bool         `json:"truncated"` // it has been in more places

	began uint64
}

// A StoryEvent is a history.Step, with its sentence.
type StoryEvent struct {
	Time         time.Time `json:"time,omitzero"`
	What         string    `json:"what"`
	Destination  string    `json:"destination"`
	Subscription string    `json:"subscription,omitempty"`
	ClientID     string    `json:"client_id,omitempty"`
	User         string    `json:"user,omitempty"`
	Other        string    `json:"other,omitempty"`
	Detail       string    `json:"detail,omitempty"`
	Text         string    `json:"text"`
}

// A StoryPlace is where a message is now.
type StoryPlace struct {
	State        broker.StayState `json:"state"`
	Destination  string           `json:"destination"`
	Subscription string           `json:"subscription,omitempty"`
	Due          time.Time        `json:"due,omitzero"`
	Text         string           `json:"text"`
}

func (m *foundMessage) story(id string) Story {
	slices.SortFunc(m.stays, func(a, b broker.Stay) int { return cmp.Compare(a.Sequence, b.Sequence) })
	story := Story{
		ID: id, Message: m.shown, BodyKept: m.hasBody, Events: []StoryEvent{}, Now: []StoryPlace{},
		Truncated: m.truncated, began: m.stays[0].Sequence,
	}
	told := map[StoryEvent]bool{} // the send, which each copy of the message remembers
	for _, stay := range m.stays {
		beginning, rest := beginningOf(stay)
		if len(story.Events) == 0 && len(beginning) == 0 && (len(rest) == 0 || rest[0].Kind != history.Arrived) {
			story.Events = append(story.Events, unrecordedArrival(stay))
		}
		for _, event := range beginning {
			if !told[event] {
				told[event] = true
				story.Events = append(story.Events, event)
			}
		}
		for _, step := range rest {
			story.Events = append(story.Events, eventOf(stay, step))
		}
		if stay.State != broker.Left {
			story.Now = append(story.Now, placeOf(stay, m.causes[stay.Sequence]))
		}
	}
	return story
}

// beginningOf returns the events that led up to a stay, and the steps within it.
func beginningOf(stay broker.Stay) (events []StoryEvent, rest []history.Step) {
	rest = stay.Steps
	if len(rest) == 0 || rest[0].Kind != history.Sent {
		return nil, rest
	}
	sentTo := broker.Stay{Destination: stay.Destination}
	if rest[0].Other == "" { // from another broker, it may have been readdressed there
		sentTo.Destination = cmp.Or(stay.Message.OriginalDestination, stay.Destination)
	}
	var at int64
	for ; len(rest) > 0 && (rest[0].Kind == history.Sent || rest[0].Kind == history.Due); rest = rest[1:] {
		events, at = append(events, eventOf(sentTo, rest[0])), rest[0].At
	}
	if sentTo.Destination != stay.Destination || stay.Subscription != "" {
		routed := history.Step{Kind: history.Arrived, At: at, Other: sentTo.Destination.String()}
		rest = append([]history.Step{routed}, rest...)
	}
	return events, rest
}

// unrecordedArrival is all that the headers say of how a message came.
func unrecordedArrival(stay broker.Stay) StoryEvent {
	to := cmp.Or(stay.Message.OriginalDestination, stay.Destination).String()
	return StoryEvent{
		Time: timeOf(stay.Message.BrokerInTime), What: history.Arrived.String(), Destination: to,
		Text: fmt.Sprintf("Arrived for %s; its sender was not recorded.", to),
	}
}

func eventOf(stay broker.Stay, s history.Step) StoryEvent {
	event := StoryEvent{
		Time: timeOf(s.At), What: s.Kind.String(), Destination: stay.Destination.String(), Subscription: stay.Subscription,
		ClientID: s.ClientID, User: s.User, Other: s.Other, Detail: s.Detail, Text: sentenceOf(s, holderOf(stay)) + ".",
	}
	if s.Other == unreadable {
		event.Other = ""
	}
	return event
}

// holderOf names the queue or subscription of a stay.
func holderOf(stay broker.Stay) string {
	if stay.Subscription == "" {
		return stay.Destination.String()
	}
	return fmt.Sprintf("the subscription %q to %s", stay.Subscription, stay.Destination)
}

func sentenceOf(s history.Step, holder string) string {
	switch s.Kind {
	case history.Sent:
		return sentSentence(s, holder)
	case history.Arrived:
		return arrivalSentence(s, holder)
	case history.Due:
		return "Came due, and the scheduler sent it to " + holder
	case history.Delivered:
		if s.Other != "" {
			return fmt.Sprintf("Handed to the bridge to broker %q", s.Other)
		}
		return fmt.Sprintf("Delivered from %s to %s", holder, clientOf(s))
	case history.Returned:
		if s.Detail == history.Unseen {
			return fmt.Sprintf("Given back by %s before its application had seen it", clientOf(s))
		}
		return fmt.Sprintf("Given back unacknowledged by %s", clientOf(s))
	case history.RolledBack:
		return "Rolled back by " + clientOf(s)
	case history.Interrupted:
		return "The broker started again after a crash or a failover, when a consumer may have had it"
	case history.Omitted:
		return fmt.Sprintf("%d further deliveries and returns were not kept", s.Count)
	}
	return endSentence(s, holder)
}

func sentSentence(s history.Step, to string) string {
	switch {
	case s.Other != "":
		return fmt.Sprintf("Arrived for %s from broker %q", to, s.Other)
	case s.ClientID == "":
		return fmt.Sprintf("Sent to %s by %s", to, operatorOf(s))
	}
	return fmt.Sprintf("Sent to %s by %s", to, clientOf(s))
}

func arrivalSentence(s history.Step, holder string) string {
	switch s.Detail {
	case history.AsDeadLetter:
		return fmt.Sprintf("Arrived in %s as a dead letter from %s", holder, s.Other)
	case history.ByReplay:
		return fmt.Sprintf("Replayed to %s from the history of %s by %s", holder, s.Other, operatorOf(s))
	case "":
		if s.Other == unreadable {
			return fmt.Sprintf("Routed to %s from %s", holder, s.Other)
		}
		return "Routed to " + holder
	}
	return fmt.Sprintf("Arrived in %s by a %s from %s, made by %s", holder, s.Detail, s.Other, operatorOf(s))
}

func endSentence(s history.Step, holder string) string {
	because := ""
	if s.Detail != "" {
		because = ": " + strings.TrimSuffix(s.Detail, ".")
	}
	switch s.Kind {
	case history.Acknowledged:
		return "Acknowledged by " + clientOf(s)
	case history.Expired:
		if s.Other != "" {
			return fmt.Sprintf("Expired in %s, and was dead-lettered to %s", holder, s.Other)
		}
		return fmt.Sprintf("Expired in %s, and was dropped", holder)
	case history.DeadLettered:
		return fmt.Sprintf("Dead-lettered from %s to %s%s", holder, s.Other, because)
	case history.Moved:
		return fmt.Sprintf("Moved from %s to %s by %s%s", holder, s.Other, operatorOf(s), because)
	case history.Purged:
		return fmt.Sprintf("Purged from %s by %s%s", holder, operatorOf(s), because)
	case history.Forwarded:
		return fmt.Sprintf("Forwarded from %s to broker %q", holder, s.Other)
	case history.Rescheduled:
		return fmt.Sprintf("Rejected in %s, and scheduled for another try after %s", holder, s.Detail)
	case history.Deleted:
		return "Deleted with " + holder
	}
	return fmt.Sprintf("Discarded from %s%s", holder, because)
}

func clientOf(s history.Step) string {
	switch {
	case s.Other != "":
		return fmt.Sprintf("the bridge to broker %q", s.Other)
	case s.ClientID == "":
		return "a consumer"
	case s.User == "":
		return fmt.Sprintf("client %q", s.ClientID)
	}
	return fmt.Sprintf("client %q (user %q)", s.ClientID, s.User)
}

func operatorOf(s history.Step) string {
	if s.User == "" {
		return "an operator"
	}
	return fmt.Sprintf("the operator %q", s.User)
}

// placeOf takes the cause of a dead letter, or else an empty one.
func placeOf(stay broker.Stay, cause string) StoryPlace {
	place := StoryPlace{State: stay.State, Destination: stay.Destination.String(), Subscription: stay.Subscription, Due: stay.Due.UTC()}
	switch stay.State {
	case broker.Scheduled:
		place.Text = fmt.Sprintf("It is scheduled for %s, and is due at %s", stay.Destination, place.Due.Format(time.RFC3339))
	case broker.InFlight:
		place.Text = fmt.Sprintf("It is in flight from %s, and has not been acknowledged", holderOf(stay))
	default:
		place.Text = "It waits in " + holderOf(stay)
	}
	if cause != "" {
		place.Text += fmt.Sprintf(". It is a dead letter from %s: %s", stay.Message.OriginalDestination, strings.TrimSuffix(cause, "."))
	}
	place.Text += "."
	return place
}
