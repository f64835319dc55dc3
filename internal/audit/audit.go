// Package audit records who logged in, who was refused, and who read or changed what.
//
// Recording never waits for the log or the file, so it may be done under any
// lock. The rate is bounded, and what is left out is counted. Callers keep
// message bodies and secrets out of their events.
package audit

import (
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
)

// maxText bounds each field, since clients choose the names.
const maxText = 500

// An Actor is who did something. The zero value is the broker itself.
type Actor struct {
	User     string
	Address  string // host:port
	Protocol string
	Via      string // the node of the group that has relayed the request, if one has
}

// A Kind is a class of events that the settings switch on or off.
type Kind string

// The kinds. An event that was Refused is a Refusal, whatever it would have been.
const (
	Login   Kind = "login"
	Read    Kind = "read"
	Change  Kind = "change"
	Refusal Kind = "refusal"
)

// An Outcome is what came of an action.
type Outcome string

// The outcomes.
const (
	Begun   Outcome = "begun" // its end has an event of its own
	Done    Outcome = "done"
	Failed  Outcome = "failed"
	Refused Outcome = "refused" // because a login or a right was missing
)

// An Event is one line of the trail.
type Event struct {
	Actor
	Kind    Kind
	Action  string // one of the program's own verbs, such as "send"
	Object  string // such as "queue://orders"
	Outcome Outcome
	Err     error
	Details logrus.Fields
}

// A line is an event as it is written.
type line struct {
	time   time.Time
	level  logrus.Level
	text   string
	fields logrus.Fields
}

func (e Event) line() line {
	l := line{time: time.Now(), level: logrus.InfoLevel, text: e.text(), fields: logrus.Fields{
		"audit":    string(e.Kind),
		"action":   e.Action,
		"outcome":  string(e.Outcome),
		"user":     shorten(e.User),
		"address":  e.Address,
		"protocol": e.Protocol,
		"object":   shorten(e.Object),
	}}
	if e.Via != "" {
		l.fields["via"] = e.Via
	}
	for name, value := range e.Details {
		if text, ok := value.(string); ok {
			value = shorten(text)
		}
		l.fields[name] = value
	}
	if e.Err != nil {
		l.level = logrus.WarnLevel
		l.fields[logrus.ErrorKey] = shorten(e.Err.Error())
	}
	return l
}

func (e Event) text() string {
	switch {
	case e.Outcome == Refused && e.Action == string(Login):
		return "a login failed"
	case e.Outcome == Refused:
		return "a request was refused"
	case e.Outcome == Failed:
		return "a request failed"
	case e.Outcome == Begun:
		return "a request has begun"
	case e.Kind == Login:
		return "a user logged in"
	case e.Kind == Read:
		return "an operator has read data"
	}
	return "a change was made"
}

// shorten also copies text, which may be part of a large frame.
func shorten(text string) string { return fmt.Sprintf("%.*s", maxText, text) }

// Reloaded returns the event for an attempt to read settings or files again.
func Reloaded(object string, err error) Event {
	e := Event{Kind: Change, Action: "reload", Object: object, Outcome: Done, Err: err}
	if err != nil {
		e.Outcome = Failed
	}
	return e
}
