package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

func (rs *results) markdown() string {
	loads := [][]string{{"Workload", "Client", "Broker", "Rate", "Broker's CPU each", "Peak memory", "Notes"}}
	idles := [][]string{{"Broker", "Launch to open port", "Resident memory", "Notes"}}
	for _, workload := range rs.distinct(func(r *row) string { return r.Workload }) {
		for _, client := range rs.distinct(func(r *row) string { return r.Client }) {
			for _, broker := range []string{amqd, classic, artemis, nats} {
				switch r := rs.find(workload, client, broker); {
				case r == nil:
				case workload == idle:
					idles = append(idles, []string{title(broker), r.cell(start), r.cell(memory), r.problem()})
				default:
					notes := r.problem()
					if r.cell(p50) != "" {
						notes = strings.TrimSpace(fmt.Sprintf("p50 %s, p99 %s %s", r.cell(p50), r.cell(p99), notes))
					}
					loads = append(loads, []string{workload, client, title(broker), r.cell(rate), r.cell(cpu), r.cell(peak), notes})
				}
			}
		}
	}
	return verdictTable(rs.Verdicts) + table(loads) + table(idles) + rs.Method + "\n"
}

// verdictTable has a line for each row of amqd's, and a column for what it is compared with.
func verdictTable(verdicts []verdict) string {
	var others []string
	lines := [][]string{{"Workload", "Client"}}
	for _, v := range verdicts {
		if !slices.Contains(others, v.Against) {
			others = append(others, v.Against)
			lines[0] = append(lines[0], "amqd's advantage over "+v.Against)
		}
	}
	for _, v := range verdicts {
		line := lines[len(lines)-1]
		if line[0] != v.Workload || line[1] != v.Client {
			line = append([]string{v.Workload, v.Client}, make([]string, len(others))...)
			lines = append(lines, line)
		}
		cell := &line[2+slices.Index(others, v.Against)]
		*cell = strings.TrimPrefix(*cell+", "+v.String(), ", ")
	}
	return table(lines)
}

func (v verdict) String() string {
	text := v.Metric.label() + " ?"
	if v.Advantage > 0 {
		text = v.Metric.label() + " " + number(v.Advantage) + "×"
	}
	switch v.Outcome {
	case "":
		return text
	case missed:
		return fmt.Sprintf("%s (%s× **missed**)", text, number(v.Target))
	}
	return fmt.Sprintf("%s (%s× %s)", text, number(v.Target), v.Outcome)
}

var cellEscaper = strings.NewReplacer("|", `\|`, "<", `\<`, "\n", " ")

// table lays lines out in Markdown that also reads well in a terminal. The first is the heading;
// with no other, there is no table.
func table(lines [][]string) string {
	if len(lines) < 2 {
		return ""
	}
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(cell), 90))
		}
	}
	var b strings.Builder
	for n, line := range lines {
		for i, cell := range line {
			fmt.Fprintf(&b, "| %-*s ", widths[i], cellEscaper.Replace(cell))
		}
		b.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				b.WriteString("| " + strings.Repeat("-", width) + " ")
			}
			b.WriteString("|\n")
		}
	}
	return b.String() + "\n"
}
