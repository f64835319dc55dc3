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

// seriesCounts holds the counts of one period.
type seriesCounts map[series]*seriesCount

// findOrAdd returns the count to which an event belongs.
func (counts seriesCounts) findOrAdd(e *Event) *seriesCount {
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
	for key, count := range counts {
		if count.omitted == 0 {
			continue
		}
		lines = append(lines, line{
			time:  time.Now(),
			level: logrus.WarnLevel,
			text:  "events were left out of the audit trail; audit.limit bounds their rate",
			fields: logrus.Fields{
				"audit":   string(key.kind),
				"action":  key.action,
				"outcome": string(key.outcome),
				"user":    key.user,
				"omitted": count.omitted,
			},
		})
	}
	return lines
}
