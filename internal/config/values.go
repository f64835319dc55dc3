package config

import (
	"errors"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Unlimited lifts a Size or a Limit. Files write it as "unlimited".
const Unlimited = -1

// A Size is a number of bytes. As in Classic, every unit is a power of 1024.
type Size int64

var sizePattern = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?)\s*(?:([kmgt])(?:i?b)?|b)?$`)

const sizeUnits = "KMGT"

// UnmarshalText reads sizes such as "64MiB", "64 mb" and "1.5g".
func (s *Size) UnmarshalText(text []byte) error {
	if isUnlimited(text) {
		*s = Unlimited
		return nil
	}
	m := sizePattern.FindStringSubmatch(string(text))
	if m == nil || m[2] == "" && strings.Contains(m[1], ".") {
		return errors.New("want a size such as 64MiB, or unlimited")
	}
	n, err := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		n = math.Ldexp(n, 10*(1+strings.Index(sizeUnits, strings.ToUpper(m[2]))))
	}
	if err != nil || n >= math.MaxInt64 {
		*s = Unlimited // Java's Long.MAX_VALUE is a usual way to say so
		return nil
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string {
	if s < 0 {
		return "unlimited"
	}
	power := min(bits.TrailingZeros64(uint64(s))/10, len(sizeUnits))
	if s == 0 || power == 0 {
		return strconv.FormatInt(int64(s), 10)
	}
	return strconv.FormatInt(int64(s)>>(10*power), 10) + sizeUnits[power-1:power] + "iB"
}

// Bytes returns the size, with 0 for Unlimited.
func (s Size) Bytes() int64 { return int64(max(s, 0)) }

// A Limit is a count, or Unlimited.
type Limit int

// UnmarshalText reads a whole number or "unlimited".
func (l *Limit) UnmarshalText(text []byte) error {
	if isUnlimited(text) {
		*l = Unlimited
		return nil
	}
	n, err := strconv.ParseUint(string(text), 10, 31)
	if err != nil {
		return errors.New("want a whole number, or unlimited")
	}
	*l = Limit(n)
	return nil
}

func (l Limit) String() string {
	if l < 0 {
		return "unlimited"
	}
	return strconv.Itoa(int(l))
}

// Count returns the limit, with 0 for Unlimited.
func (l Limit) Count() int { return int(max(l, 0)) }

func isUnlimited(text []byte) bool {
	return strings.EqualFold(string(text), "unlimited") || string(text) == "-1"
}

// A Rate is a number of messages a second.
type Rate float64

var rateUnits = []struct {
	names   []string
	seconds float64
}{
	{[]string{"s", "sec", "second"}, 1},
	{[]string{"min", "m", "minute"}, 60},
	{[]string{"h", "hour"}, 3600},
	{[]string{"d", "day"}, 86400},
}

// UnmarshalText reads rates such as "10/s" and "30/min".
func (r *Rate) UnmarshalText(text []byte) error {
	count, per, _ := strings.Cut(string(text), "/")
	n, err := parseNumber(strings.TrimSpace(count))
	if err == nil && n > 0 {
		for _, unit := range rateUnits {
			for _, name := range unit.names {
				if strings.EqualFold(strings.TrimSpace(per), name) {
					*r = Rate(n / unit.seconds)
					return nil
				}
			}
		}
	}
	return errors.New("want a rate above zero, such as 10/s, 30/min, 5/h or 1/d")
}

// String uses the shortest unit in which the rate is whole.
func (r Rate) String() string {
	for _, unit := range rateUnits {
		if n := math.Round(float64(r) * unit.seconds); Rate(n/unit.seconds) == r {
			return formatNumber(n) + "/" + unit.names[0]
		}
	}
	return formatNumber(float64(r)) + "/s"
}

func parseNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, errors.New("want a number such as 1.5")
	}
	return n, nil
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// parseDuration adds days, spaces and letter case to what Go reads. A bare
// number is refused: Classic would take it for milliseconds, and Artemis for seconds.
func parseDuration(text string) (time.Duration, error) {
	text = strings.ReplaceAll(strings.ToLower(strings.ReplaceAll(text, " ", "")), "min", "m")
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if _, err := parseNumber(days); err == nil {
			text, scale = days+"h", 24
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d.Abs() > math.MaxInt64/scale {
		return 0, errors.New("want a time with its unit, such as 500ms, 5s, 10m, 2h or 7d")
	}
	return d * scale, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("want true or false")
}
