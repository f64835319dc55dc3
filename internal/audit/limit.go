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

type seriesCount struct{ written, omitted int }

// seriesCounts counts the events of one period.
type seriesCounts map[series]*seriesCount

func (counts seriesCounts) of(e *Event) *seriesCount {
	key := series{shorten(e.User), e.Action, e.Outcome, e.Kind}
	if counts[key] == nil && len(counts) >= maxSeries {
		key.user = otherUsers
	}
	if counts[key] == nil {
		counts[key] = new(seriesCount)
	}
	return counts[key]
}

// omissions returns a line for each series that has had events left out.
func (counts seriesCounts) omissions() (lines []line) {
	for key, t := range counts {
		if t.omitted == 0 {
			continue
		}
		lines = append(lines, line{time.Now(), logrus.WarnLevel, "events were left out of the audit trail; audit.limit bounds their rate", logrus.Fields{
			"audit": string(key.kind), "action": key.action, "outcome": string(key.outcome), "user": key.user, "omitted": t.omitted,
		}})
	}
	return lines
}
