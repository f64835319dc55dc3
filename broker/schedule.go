package broker

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

// The properties by which a message asks to be scheduled.
const (
	propertyDelay  = "AMQ_SCHEDULED_DELAY"
	propertyPeriod = "AMQ_SCHEDULED_PERIOD"
	propertyRepeat = "AMQ_SCHEDULED_REPEAT"
	propertyCron   = "AMQ_SCHEDULED_CRON"
	propertyJobID  = "scheduledJobId"
)

const maxScheduledDelay = 100 * 365 * 24 * time.Hour

// A schedule says when a job fires: after the delay, and then repeat more
// times a period apart. With cron, such a series starts at each of its times.
type schedule struct {
	delay, period int64 // milliseconds
	repeat        int64 // -1 is without end
	cron          *cronEntry
}

func asksForSchedule(m *openwire.Message) bool {
	if !bytes.Contains(m.MarshalledProperties, []byte("AMQ_SCHEDULED_")) {
		return false
	}
	for _, name := range []string{propertyDelay, propertyPeriod, propertyCron} {
		if v, ok := m.Property(name); ok && v != nil {
			return true
		}
	}
	return false
}

func parseSchedule(m *openwire.Message, maxRepeat int) (s schedule, err error) {
	var errs [4]error
	s.delay, errs[0] = integerProperty(m, propertyDelay, 0, maxScheduledDelay.Milliseconds())
	s.period, errs[1] = integerProperty(m, propertyPeriod, 0, maxScheduledDelay.Milliseconds())
	s.repeat, errs[2] = integerProperty(m, propertyRepeat, -1, int64(maxRepeat))
	s.cron, errs[3] = cronProperty(m)
	if err = cmp.Or(errs[:]...); err == nil && s.repeat < 0 && s.period == 0 {
		err = fmt.Errorf("%s of -1 needs a positive %s", propertyRepeat, propertyPeriod)
	}
	return s, err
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
	value, _ := m.Property(propertyCron)
	if value == nil || value == "" {
		return nil, nil
	}
	text := fmt.Sprint(value)
	entry, err := parseCron(text)
	if err == nil && entry.next(time.Now()).IsZero() {
		err = errNoCronDate
	}
	if err != nil {
		return nil, fmt.Errorf("%s %.80q is no cron entry: %w", propertyCron, text, err)
	}
	return entry, nil
}

// first returns when a series that starts after now first fires.
func (s schedule) first(now int64) int64 {
	if s.cron != nil {
		return s.cron.next(time.UnixMilli(now)).UnixMilli() + s.delay
	}
	if s.delay == 0 {
		return now + s.period
	}
	return now + s.delay
}

// following returns when a job that was due fires next, and how many repeats
// are then left. A job that is late fires once, not once for each time missed.
func (s schedule) following(due, now, repeatsLeft int64) (next, left int64, ok bool) {
	switch {
	case repeatsLeft != 0:
		if next = due + s.period; next < now {
			next = now + s.period
		}
		return next, max(repeatsLeft-1, -1), true
	case s.cron != nil:
		return s.first(max(due, now) - s.delay), s.repeat, true
	}
	return 0, 0, false
}
