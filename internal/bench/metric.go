package main

import (
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
)

// A metric is one kind of figure. Its value is its key in the JSON results, with its unit.
type metric string

const (
	rate   metric = "per_second"
	cpu    metric = "cpu_seconds_each"
	peak   metric = "peak_bytes"
	p50    metric = "p50_seconds"
	p99    metric = "p99_seconds"
	start  metric = "start_seconds"
	memory metric = "resident_bytes"
)

var metricLabels = map[metric]string{
	rate: "rate", cpu: "CPU", peak: "peak memory", p50: "p50", p99: "p99", start: "start", memory: "memory",
}

// figures are the outcome of one run.
type figures map[metric]float64

func (m metric) label() string { return metricLabels[m] }

func (m metric) format(v float64) string {
	switch m {
	case rate:
		return number(v) + "/s"
	case peak, memory:
		return size(v)
	default:
		return seconds(v)
	}
}

// advantage says how many times better ours is than theirs.
func (m metric) advantage(ours, theirs float64) float64 {
	if m == rate {
		return ours / theirs
	}
	return theirs / ours
}

// number keeps three significant digits.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

func seconds(v float64) string {
	value, prefix := humanize.ComputeSI(v)
	if v >= 1 {
		value = v
		prefix = ""
	}
	return number(value) + " " + prefix + "s"
}

func size(bytes float64) string {
	return humanize.IBytes(uint64(math.Max(0, bytes)))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// spread is half the range of values, as a share of their median.
func spread(values []float64) float64 {
	if median(values) == 0 {
		return 0
	}
	return (slices.Max(values) - slices.Min(values)) / 2 / median(values)
}
