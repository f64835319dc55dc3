package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxCronLength = 1024
	// Within cronYears every date falls on every day of the week.
	cronYears = 40
)

// A cronEntry holds the values of five cron fields, read as Classic reads them.
// That differs from crontab in steps, and in how the two day fields combine.
type cronEntry struct{ minutes, hours, days, months, weekdays cronSet }

// A cronSet has a bit for each value.
type cronSet uint64

func (s cronSet) has(n int) bool { return s>>n&1 != 0 }

func cronRange(first, last, step int) (s cronSet) {
	for n := first; n <= last; n += step {
		s |= 1 << n
	}
	return s
}

type cronField struct {
	name        string
	first, last int
	limit       int      // the highest number that may be written
	names       []string // from first on
}

// Classic lets a range end at minute 60, hour 24 or day 32. Weekday 7 is Sunday.
var cronFields = [...]cronField{
	{"minute", 0, 59, 60, nil},
	{"hour", 0, 23, 24, nil},
	{"day", 1, 31, 32, nil},
	{"month", 1, 12, 12, strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
	{"weekday", 0, 6, 7, strings.Fields("sun mon tue wed thu fri sat")},
}

var errNoCronDate = errors.New("no date matches it")

func parseCron(text string) (*cronEntry, error) {
	words := strings.Fields(text)
	if len(words) != len(cronFields) || len(text) > maxCronLength {
		return nil, errors.New("it must have five fields")
	}
	var c cronEntry
	for i, set := range []*cronSet{&c.minutes, &c.hours, &c.days, &c.months, &c.weekdays} {
		field := cronFields[i]
		values, err := field.parse(words[i])
		if err != nil {
			return nil, err
		}
		if set == &c.weekdays && values.has(7) {
			values |= 1
		}
		*set = values & cronRange(field.first, field.last, 1)
		if *set == 0 {
			return nil, errNoCronDate
		}
	}
	return &c, nil
}

// parse takes a final step to keep the multiples of its number. A field that
// Classic refuses, such as 5/15 or */2,5, has crontab's meaning.
func (f cronField) parse(text string) (cronSet, error) {
	list, suffix, _ := strings.Cut(text, "/")
	if step, err := strconv.ParseUint(suffix, 10, 16); err == nil && step > 0 {
		values, err := f.parseList(list)
		multiples := values & cronRange(0, f.limit, int(step))
		if err != nil || multiples != 0 {
			return multiples, err
		}
	}
	return f.parseList(text)
}

func (f cronField) parseList(text string) (values cronSet, err error) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		span, suffix, stepped := strings.Cut(item, "/")
		from, to, isRange := strings.Cut(span, "-")
		first, last, step := f.number(from), f.number(to), uint64(1)
		switch {
		case span == "*" || span == "?":
			first, last = f.first, f.last
		case !isRange && stepped:
			last = f.last
		case !isRange:
			last = first
		}
		if first < f.first || last < first {
			return 0, fmt.Errorf("the %s %.20q is not a number from %d to %d, or a rising range of them", f.name, span, f.first, f.last)
		}
		if stepped {
			step, err = strconv.ParseUint(suffix, 10, 16)
		}
		if err != nil || step == 0 {
			return 0, fmt.Errorf("the step %.20q is not a number from 1 to 65535", suffix)
		}
		values |= cronRange(first, last, int(step))
	}
	return values, nil
}

// number returns -1 for what the field cannot hold.
func (f cronField) number(text string) int {
	if i := slices.Index(f.names, strings.ToLower(text)); i >= 0 {
		return f.first + i
	}
	n, err := strconv.Atoi(text)
	if err != nil || n > f.limit {
		return -1
	}
	return n
}

// next returns the entry's first time after now, in now's zone, or zero if there is none.
func (c *cronEntry) next(now time.Time) time.Time {
	day := dateOf(now)
	if c.timeOn(day, now).IsZero() {
		day = day.AddDate(0, 0, 1)
	}
	day = c.advance(day)
	for day.Year() <= now.Year()+cronYears {
		for !c.months.has(int(day.Month())) {
			day = day.AddDate(0, 1, 1-day.Day())
		}
		day = c.advance(day)
		if !c.months.has(int(day.Month())) {
			continue
		}
		if at := c.timeOn(day, now); !at.IsZero() {
			return at
		}
		day = day.AddDate(0, 0, 1) // the clocks skip its time
	}
	return time.Time{}
}

// advance returns the first day, from this one on, that satisfies a day field
// which this one does not. Where both fields are restricted, Classic is due
// after two such moves, whether or not the day then satisfies both.
func (c *cronEntry) advance(day time.Time) time.Time {
	needsDay, needsWeekday := !c.days.has(day.Day()), !c.weekdays.has(int(day.Weekday()))
	for needsDay || needsWeekday {
		day = day.AddDate(0, 0, 1)
		if needsDay && c.days.has(day.Day()) || needsWeekday && c.weekdays.has(int(day.Weekday())) {
			break
		}
	}
	return day
}

// timeOn returns the first of the entry's times of day that is on day and after now, or zero.
func (c *cronEntry) timeOn(day, now time.Time) time.Time {
	// It starts early, as the clocks may skip or repeat midnight.
	t := time.Date(day.Year(), day.Month(), day.Day(), -2, 0, 0, 0, now.Location())
	if !t.After(now) {
		t = now.Truncate(time.Minute).Add(time.Minute)
	}
	everyHour := c.hours == cronRange(0, 23, 1)
	for !dateOf(t).After(day) {
		switch {
		case dateOf(t).Before(day) || !c.hours.has(t.Hour()):
			t = t.Add(time.Duration(60-t.Minute()) * time.Minute)
		case c.minutes.has(t.Minute()) && (everyHour || !isRepeatedTime(t)):
			return t
		default:
			t = t.Add(time.Minute)
		}
	}
	return time.Time{}
}

// dateOf returns t's date as midnight in UTC, where all days are equally long.
func dateOf(t time.Time) time.Time {
	year, month, day := t.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// isRepeatedTime reports whether the clocks showed t's time once already, before they were put back.
func isRepeatedTime(t time.Time) bool {
	changed, _ := t.ZoneBounds()
	_, before := changed.Add(-time.Second).In(t.Location()).Zone()
	_, after := t.Zone()
	return t.Sub(changed) < time.Duration(before-after)*time.Second
}
