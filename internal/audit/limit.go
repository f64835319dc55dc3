package audit

import (
	"time"

	"github.com/sirupsen/logrus"
)

const (
	period = 10 * time.Second
	// Beyond maxSeries in a period, further users share one series for each action and outcome.
	maxSeries  = 100
	otherUsers = "(others)"
)

// A series is the events that share a limit. One user's flood hides neither
// another user nor another action.
type series struct {
	user    string
	action  string
	outcome Outcome
	kind    Kind
}

type tally struct{ written, omitted int }

// tallies counts the events of one period.
type tallies map[series]*tally

func (ts tallies) of(e *Event) *tally {
	key := series{shorten(e.User), e.Action, e.Outcome, e.Kind}
	if ts[key] == nil && len(ts) >= maxSeries {
		key.user = otherUsers
	}
	if ts[key] == nil {
		ts[key] = new(tally)
	}
	return ts[key]
}

// omissions returns a line for each series that has had events left out.
func (ts tallies) omissions() (lines []line) {
	for key, t := range ts {
		if t.omitted == 0 {
			continue
		}
		lines = append(lines, line{time.Now(), logrus.WarnLevel, "events were left out of the audit trail; audit.limit bounds their rate", logrus.Fields{
			"audit": string(key.kind), "action": key.action, "outcome": string(key.outcome), "user": key.user, "omitted": t.omitted,
		}})
	}
	return lines
}
