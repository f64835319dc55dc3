// Package schedule works out when a scheduled message is due.
//
// It reads the AMQ_SCHEDULED_* properties and cron entries as Classic does, and counts
// time in milliseconds since the epoch. Keeping jobs and firing them is the broker's concern.
package schedule

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

// The properties by which a message asks to be scheduled.
const (
	DelayProperty  = "AMQ_SCHEDULED_DELAY"
	PeriodProperty = "AMQ_SCHEDULED_PERIOD"
	RepeatProperty = "AMQ_SCHEDULED_REPEAT"
	CronProperty   = "AMQ_SCHEDULED_CRON"
)

// MaxDelay bounds a delay and a period.
const MaxDelay = 100 * 365 * 24 * time.Hour

// A Schedule says when a job fires: after the delay, and then Repeat more
// times a period apart. With cron, such a series starts at each of its times.
type Schedule struct {
	delayMillis, periodMillis int64
	Repeat                    int64 // -1 is without end
	cron                      *cronEntry
}

// Parse reads the schedule that m asks for, which may repeat at most maxRepeat times.
func Parse(m *openwire.Message, maxRepeat int) (s Schedule, err error) {
	var errs [4]error
	s.delayMillis, errs[0] = Delay(m)
	s.periodMillis, errs[1] = Period(m)
	s.Repeat, errs[2] = integerProperty(m, RepeatProperty, -1, int64(maxRepeat))
	s.cron, errs[3] = cronProperty(m)
	err = cmp.Or(errs[:]...)
	if err == nil && s.Repeat < 0 && s.periodMillis == 0 {
		err = fmt.Errorf("%s of -1 needs a positive %s", RepeatProperty, PeriodProperty)
	}
	return s, err
}

// Delay reads only the delay that m asks for.
func Delay(m *openwire.Message) (millis int64, err error) {
	return integerProperty(m, DelayProperty, 0, MaxDelay.Milliseconds())
}

// Period reads only the period that m asks for.
func Period(m *openwire.Message) (millis int64, err error) {
	return integerProperty(m, PeriodProperty, 0, MaxDelay.Milliseconds())
}

// integerProperty reads a number that may have come as text. A missing one is 0.
func integerProperty(m *openwire.Message, name string, least, most int64) (int64, error) {
	value, _ := m.Property(name)
	if value == nil {
		return 0, nil
	}
	n, err := strconv.ParseInt(strings.TrimSpace(fmt.Sprint(value)), 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is %.40q, but must be a whole number from %d to %d", name, fmt.Sprint(value), least, most)
	}
	return n, nil
}

func cronProperty(m *openwire.Message) (*cronEntry, error) {
	value, _ := m.Property(CronProperty)
	if value == nil || value == "" {
		return nil, nil
	}
	text := fmt.Sprint(value)
	entry, err := parseCron(text)
	if err == nil && entry.next(time.Now()).IsZero() {
		err = errNoCronDate
	}
	if err != nil {
		return nil, fmt.Errorf("%s %.80q is no cron entry: %w", CronProperty, text, err)
	}
	return entry, nil
}

// First returns when a series that starts after now first fires.
func (s Schedule) First(now int64) int64 {
	if s.cron != nil {
		return s.cron.next(time.UnixMilli(now)).UnixMilli() + s.delayMillis
	}
	if s.delayMillis == 0 {
		return now + s.periodMillis
	}
	return now + s.delayMillis
}

// Following returns when a job that was due fires next, and how many repeats
// are then left. A job that is late fires once, not once for each time missed.
func (s Schedule) Following(due, now, repeatsLeft int64) (next, left int64, ok bool) {
	switch {
	case repeatsLeft != 0:
		next = due + s.periodMillis
		if next < now {
			next = now + s.periodMillis
		}
		return next, max(repeatsLeft-1, -1), true
	case s.cron != nil:
		return s.First(max(due, now) - s.delayMillis), s.Repeat, true
	}
	return 0, 0, false
}

// IsSeries reports whether the job fires more than once.
func (s Schedule) IsSeries() bool { return s.Repeat != 0 || s.cron != nil }
