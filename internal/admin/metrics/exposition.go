package metrics

import (
	"bufio"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The types of a family.
const (
	counter = "counter"
	gauge   = "gauge"
	untyped = "untyped"
)

// An exposition writes samples as it gets them. The client library would first
// build, check and sort an object for each, and 10,000 queues have 170,000.
// Write errors stay in the bufio.Writer: they mean that the client has gone.
type exposition struct{ *bufio.Writer }

func (e exposition) family(name, kind, help string) {
	fmt.Fprintf(e, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name, kind)
}

func (e exposition) sample(name, labels string, value float64) {
	line := append(append(append(e.AvailableBuffer(), name...), labels...), ' ')
	if whole := int64(value); float64(whole) == value {
		line = strconv.AppendInt(line, whole, 10)
	} else {
		line = strconv.AppendFloat(line, value, 'g', -1, 64)
	}
	_, _ = e.Write(append(line, '\n'))
}

func (e exposition) single(name, kind, help string, value float64) {
	e.family(name, kind, help)
	e.sample(name, "", value)
}

// series writes a family whose values are given by their labels.
func (e exposition) series(name, kind, help string, values map[string]float64) {
	if len(values) > 0 {
		e.family(name, kind, help)
	}
	for _, each := range slices.Sorted(maps.Keys(values)) {
		e.sample(name, each, values[each])
	}
}

// A row is a thing with several metrics, and its labels.
type row[T any] struct {
	labels string
	item   *T
}

func rowsOf[T any](items []T, labels func(*T) string) []row[T] {
	rows := make([]row[T], len(items))
	for i := range items {
		rows[i] = row[T]{labels(&items[i]), &items[i]}
	}
	return rows
}

// column leaves out the rows whose value is NaN, which stands for not known.
func column[T any](e exposition, name, kind, help string, rows []row[T], value func(*T) float64) {
	if len(rows) > 0 {
		e.family(name, kind, help)
	}
	for _, r := range rows {
		if v := value(r.item); !math.IsNaN(v) {
			e.sample(name, r.labels, v)
		}
	}
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels renders pairs of a name and a value.
func labels(pairs ...string) string {
	var text strings.Builder
	for i, separator := 0, "{"; i < len(pairs); i, separator = i+2, "," {
		value := pairs[i+1]
		if valid := strings.ToValidUTF8(value, ""); valid != value { // one bad name must not cost the whole scrape
			value = strconv.QuoteToASCII(value)
		}
		text.WriteString(separator + pairs[i] + `="` + labelEscaper.Replace(value) + `"`)
	}
	return text.String() + "}"
}

// snakeCase turns QueueSize into _queue_size.
func snakeCase(attribute string) string {
	var text strings.Builder
	for _, r := range attribute {
		if unicode.IsUpper(r) {
			text.WriteByte('_')
		}
		text.WriteRune(unicode.ToLower(r))
	}
	return text.String()
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
