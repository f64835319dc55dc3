package tree

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Level says what became of a setting.
type Level uint8

// The levels, from good to bad.
const (
	Applied  Level = iota
	NoEffect       // tuning that amqd does not need
	Warning        // the broker starts, but not quite as the file asks
	Error          // the broker does not start
)

func (l Level) String() string {
	return [...]string{"applied", "no effect", "warning", "error"}[l]
}

// Finding is one line of a Report.
type Finding struct {
	Source  Source // its Name is the finding's subject
	Level   Level
	Message string
}

// Text returns the finding without its level, as one printable line.
func (f Finding) Text() string { return line(f.Source.String(), f.Source.Name, f.Message) }

func (f Finding) String() string {
	return line(f.Source.String(), f.Level.String(), f.Source.Name, f.Message)
}

// line joins parts. They quote users' files, which must not drive a terminal.
func line(parts ...string) string {
	var b strings.Builder
	for _, r := range strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ") {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Report lists what became of each setting.
type Report []Finding

// Add appends a finding.
func (r *Report) Add(level Level, at Source, format string, args ...any) {
	*r = append(*r, Finding{Source: at, Level: level, Message: fmt.Sprintf(format, args...)})
}

// At returns the findings of one level.
func (r Report) At(level Level) Report {
	return slices.DeleteFunc(slices.Clone(r), func(f Finding) bool { return f.Level != level })
}

// Err joins the findings that stop a start, one to a line. It is nil if there are none.
func (r Report) Err() error {
	var errs []error
	for _, f := range r.At(Error) {
		errs = append(errs, errors.New(f.Text()))
	}
	return errors.Join(errs...)
}

// Suggest returns "; did you mean X?" for the candidate nearest to a misspelt
// name, or "" if none is near. Letter case, "_" and "-" do not count.
func Suggest(name string, candidates []string) string {
	fold := strings.NewReplacer("_", "", "-", "")
	name = fold.Replace(strings.ToLower(name))
	// Beyond three edits it is another thing, as jdbcPersistenceAdapter is to memoryPersistenceAdapter.
	best, least := "", min(max(3, len(name)/3+1), 4)
	for _, c := range candidates {
		folded := fold.Replace(strings.ToLower(c))
		if len(name) > 4*len(folded) {
			continue // far off, and costly to measure
		}
		if d := distance(name, folded); d < least {
			best, least = c, d
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// distance counts the edits that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
