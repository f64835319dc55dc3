package xbean

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A converter turns Classic's spelling of a value into YAML's. An empty result
// leaves the setting at its default.
type converter func(r *reader, text string) (string, error)

func bad(text, want string) (string, error) {
	return "", fmt.Errorf("cannot be %.80q: want %s", text, want)
}

func boolean(_ *reader, text string) (string, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return "true", nil
	case "false", "no", "off", "0":
		return "false", nil
	}
	return bad(text, "true or false")
}

// either converts true and false to two other values.
func either(ifTrue, ifFalse string) converter {
	return func(r *reader, text string) (string, error) {
		value, err := boolean(r, text)
		if value == "true" {
			return ifTrue, nil
		}
		return ifFalse, err
	}
}

var negated = either("false", "true")

// numeric makes a converter of whole numbers.
func numeric(want string, format func(int64) string) converter {
	return func(_ *reader, text string) (string, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return bad(text, want)
		}
		return format(n), nil
	}
}

// count makes a converter that replaces the numbers below least, by which Classic means "none".
func count(least int64, instead string) converter {
	return numeric("a whole number", func(n int64) string {
		if n < least {
			return instead
		}
		return strconv.FormatInt(n, 10)
	})
}

var (
	whole    = count(math.MinInt64, "")
	positive = count(1, "")
	limit    = count(0, "unlimited")
	millis   = numeric("a whole number of milliseconds", func(n int64) string {
		return (time.Duration(min(max(n, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond).String()
	})
)

// alternatives joins regular expressions that stand between spaces into one.
func alternatives(_ *reader, text string) (string, error) {
	expressions := strings.Fields(text)
	for i, expression := range expressions {
		expressions[i] = "(?:" + expression + ")"
	}
	return strings.Join(expressions, "|"), nil
}

func recoveredXA(_ *reader, text string) (string, error) {
	if value, ok := map[string]string{"never": "keep", "commit": "commit", "rollback": "rollback"}[strings.ToLower(text)]; ok {
		return value, nil
	}
	return bad(text, "NEVER, COMMIT or ROLLBACK")
}

func percent(_ *reader, text string) (string, error) {
	if n, err := strconv.Atoi(text); err != nil || n < 0 || n > 100 {
		return bad(text, "a percentage from 0 to 100")
	}
	return text, nil
}

// size leaves the reading to the YAML side, which knows all of Classic's units. Zero is no limit.
func size(_ *reader, text string) (string, error) {
	if zeroSize.MatchString(text) {
		return "unlimited", nil
	}
	return text, nil
}

var (
	zeroSize = regexp.MustCompile(`(?i)^0+\s*[kmg]?b?$`)
	maxHeap  = regexp.MustCompile(`-Xmx(\d{1,12})([kKmMgG]?)`)
)

// shareOfHeap takes a percentage of the heap that Classic would have had.
func shareOfHeap(r *reader, text string) (string, error) {
	if _, err := percent(r, text); err != nil {
		return "", err
	}
	heap := float64(1 << 30) // what Classic's start script gives
	for _, m := range maxHeap.FindAllStringSubmatch(r.Env["ACTIVEMQ_OPTS_MEMORY"]+" "+r.Env["ACTIVEMQ_OPTS"], -1) {
		n, _ := strconv.ParseFloat(m[1], 64)
		heap = math.Ldexp(n, map[string]int{"k": 10, "m": 20, "g": 30}[strings.ToLower(m[2])])
	}
	share, _ := strconv.ParseFloat(text, 64)
	if share == 0 {
		return "", nil
	}
	return fmt.Sprintf("%.0fMiB", max(1, math.Floor(min(heap, float64(r.MaxHeap))*share/100/(1<<20)))), nil
}

func resource(r *reader, text string) (string, error) { return r.scope.path(text) }

// directory differs from resource in that it need not exist yet.
func directory(_ *reader, text string) (string, error) { return strings.TrimPrefix(text, "file:"), nil }
