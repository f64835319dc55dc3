package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// A resource is level if it grows by no more than this share of itself, plus its slack.
const allowedGrowth = 0.10

// A resource is something that a broker could leak.
type resource struct {
	name   string
	metric string // empty for the disk, which is measured from outside
	slack  float64
	format func(float64) string
}

var resources = [...]resource{
	{"resident memory", "process_resident_memory_bytes", 0, size},
	// It follows the live heap, and so shows a leak that the store's cache would hide.
	{"heap target", "go_memstats_next_gc_bytes", 0, size},
	{"goroutines", "go_goroutines", 0, count},
	{"file handles", "process_open_fds", 0, count},
	{"disk", "", 8 << 20, size}, // logs and tables come in steps of a memtable
}

func size(bytes float64) string { return humanize.IBytes(uint64(bytes)) }

func count(n float64) string { return strconv.Itoa(int(n)) }

// A sample has a figure for each of the resources.
type sample [len(resources)]float64

func takeSample(ctx context.Context, a api, b Broker) (s sample, err error) {
	page, err := a.call(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return s, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return s, err
	}
	for i, r := range resources {
		switch series := families[r.metric].GetMetric(); {
		case r.metric == "":
			s[i] = b.DiskBytes()
		case len(series) == 0:
			return s, fmt.Errorf("/metrics has no %s", r.metric)
		default:
			s[i] = series[0].GetGauge().GetValue()
		}
	}
	return s, nil
}

func (s sample) String() string {
	var parts []string
	for i, r := range resources {
		parts = append(parts, r.name+" "+r.format(s[i]))
	}
	return strings.Join(parts, ", ")
}

// A history holds samplesPerStep samples for each step.
type history []sample

// A window runs from the end of one step to the end of another.
type window struct{ from, to int }

// within returns the medians of a window, which neither a collection nor a compaction moves.
func (h history) within(w window) (medians sample) {
	for i := range resources {
		var values []float64
		for _, s := range h[w.from*samplesPerStep : w.to*samplesPerStep] {
			values = append(values, s[i])
		}
		slices.Sort(values)
		medians[i] = values[len(values)/2]
	}
	return medians
}

// checkGrowth writes a table of the three windows, and names each resource that outgrew the first.
func checkGrowth(out io.Writer, middle, late, after sample) error {
	var grown []error
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Median\tmid-life\tlate in life\tafter restarts\tlimit")
	for i, r := range resources {
		limit := middle[i]*(1+allowedGrowth) + r.slack
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.name, r.format(middle[i]), r.format(late[i]), r.format(after[i]), r.format(limit))
		if most := max(late[i], after[i]); most > limit {
			grown = append(grown, fmt.Errorf("%s grew from %s to %s", r.name, r.format(middle[i]), r.format(most)))
		}
	}
	return errors.Join(append(grown, table.Flush())...)
}
