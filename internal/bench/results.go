package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/amqd/amqd/loadtest"
)

type results struct {
	Method   string    `json:"method"`
	Bridged  bool      `json:"bridged"` // churn ran on two brokers
	Rows     []*row    `json:"rows"`
	Verdicts []verdict `json:"verdicts"`
}

// A row is one broker under one workload from one client.
type row struct {
	Workload string          `json:"workload"`
	Client   string          `json:"client,omitempty"` // none for idle
	Broker   string          `json:"broker"`
	Runs     []figures       `json:"runs"`
	Faults   loadtest.Faults `json:"faults"`
	Failure  string          `json:"failure,omitempty"` // why the runs ended early
}

func newResults(r *rig, cc *compareCommand) *results {
	var parts []string
	for _, peer := range []string{classic, artemis} {
		if slices.Contains(cc.Brokers, peer) {
			parts = append(parts, fmt.Sprintf("%s %s with a 1 GiB heap", title(peer), r.version(peer)))
		}
	}
	if slices.Contains(cc.Brokers, nats) {
		parts = append(parts, title(nats)+" "+r.natsVersion())
	}
	if slices.Contains(cc.Clients, javaClient) {
		parts = append(parts, "Java client "+r.version("load"))
	}
	if cc.Bridged {
		parts = append(parts, "churn on two bridged brokers")
	} else {
		parts = append(parts, "churn on one broker")
	}
	if slices.Contains(cc.Workloads, deepBrowse) {
		parts = append(parts, fmt.Sprintf("deep-browse among %d messages", cc.Depth))
	}
	if slices.Contains(cc.Workloads, crowded) {
		parts = append(parts, fmt.Sprintf("a crowd of %d consumers", cc.Crowd))
	}
	return &results{Bridged: cc.Bridged, Method: fmt.Sprintf(
		"Medians of %d runs of %v, ± half their range, after %v of warm-up for each JVM and workload; "+
			"%s; %d cores (%s) for client and broker together.",
		cc.Runs, cc.Duration, cc.Warmup, strings.Join(parts, "; "), runtime.NumCPU(), processor())}
}

func processor() string {
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if all, err := fs.CPUInfo(); err == nil && len(all) > 0 && all[0].ModelName != "" {
			return all[0].ModelName
		}
	}
	return runtime.GOARCH
}

func title(product string) string {
	switch product {
	case amqd:
		return product
	case nats:
		return "nats-server"
	}
	return strings.ToUpper(product[:1]) + product[1:]
}

func (rs *results) add(r *row) {
	rs.Rows = append(rs.Rows, r)
	rs.Verdicts = rs.judge()
}

func (rs *results) find(workload, client, broker string) *row {
	for _, r := range rs.Rows {
		if r.Workload == workload && r.Client == client && r.Broker == broker {
			return r
		}
	}
	return nil
}

// distinct lists the values of one field of the rows, in order of first appearance.
func (rs *results) distinct(field func(*row) string) []string {
	var values []string
	for _, r := range rs.Rows {
		if !slices.Contains(values, field(r)) {
			values = append(values, field(r))
		}
	}
	return values
}

// save is called after every row, so an interrupted comparison keeps what it has measured.
func (rs *results) save(dir string) error {
	data, err1 := json.MarshalIndent(rs, "", "  ")
	svg, err2 := rs.chart()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), append(data, '\n'), 0o644),
		os.WriteFile(filepath.Join(dir, "results.md"), []byte(rs.markdown()), 0o644),
		os.WriteFile(filepath.Join(dir, "performance.svg"), svg, 0o644))
}

func (r *row) addFaults(f loadtest.Faults) {
	r.Faults.Lost += f.Lost
	r.Faults.Duplicated += f.Duplicated
	r.Faults.Reordered += f.Reordered
	r.Faults.Foreign += f.Foreign
	r.Faults.Missed += f.Missed
}

func (r *row) faultless() bool { return r.problem() == "" }

func (r *row) problem() string {
	switch {
	case r.Failure != "":
		return "failed: " + r.Failure
	case r.Faults != loadtest.Faults{}:
		return r.Faults.String()
	}
	return ""
}

// metrics are those worth showing. Under full load, latency tells only how long the window is.
func (r *row) metrics() []metric {
	switch r.Workload {
	case idle:
		return []metric{start, memory}
	case "round-trip":
		return []metric{rate, cpu, peak, p50, p99}
	}
	return []metric{rate, cpu, peak}
}

func (r *row) values(m metric) []float64 {
	var values []float64
	for _, f := range r.Runs {
		values = append(values, f[m])
	}
	return values
}

// median is zero for a row that is missing or failed.
func (r *row) median(m metric) float64 {
	if r == nil || r.Failure != "" {
		return 0
	}
	return median(r.values(m))
}

func (r *row) cell(m metric) string {
	if r.Failure != "" || !slices.Contains(r.metrics(), m) {
		return ""
	}
	if len(r.Runs) == 1 {
		return m.format(r.median(m))
	}
	return fmt.Sprintf("%s ±%.0f%%", m.format(r.median(m)), 100*spread(r.values(m)))
}

func (r *row) String() string {
	line := fmt.Sprintf("%-8s %-14s %-9s", r.Broker, r.Workload, r.Client)
	for _, m := range r.metrics() {
		if cell := r.cell(m); cell != "" {
			line += fmt.Sprintf(" %s %-16s", m.label(), cell)
		}
	}
	return strings.TrimSpace(line + " " + r.problem())
}
