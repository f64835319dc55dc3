package main

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/amqd/amqd/loadtest"
)

func resultsOf(rows ...*row) *results {
	rs := new(results)
	for _, r := range rows {
		rs.add(r)
	}
	return rs
}

func rowOf(broker, workload, client string, runs ...figures) *row {
	return &row{Broker: broker, Workload: workload, Client: client, Runs: runs}
}

func TestVerdicts(t *testing.T) {
	faulty := rowOf(amqd, deepBrowse, javaClient, figures{rate: 5000, cpu: 1, peak: 1})
	faulty.Faults = loadtest.Faults{Missed: 1}
	hung := rowOf(artemis, "transient", javaClient)
	hung.Failure = "did not finish"

	got := verdictTable(resultsOf(
		rowOf(classic, "transient", javaClient, figures{rate: 100, cpu: 20, peak: 500}),
		hung,
		rowOf(amqd, "transient", javaClient, // the medians count, not the best run
			figures{rate: 140, cpu: 5, peak: 100}, figures{rate: 900, cpu: 1, peak: 100}, figures{rate: 130, cpu: 9, peak: 100}),
		rowOf(classic, deepBrowse, javaClient, figures{rate: 10, cpu: 1, peak: 1}),
		faulty,
		rowOf(amqd, "churn", goClient, figures{rate: 100}),
		rowOf(amqd, "churn-crowded", goClient, figures{rate: 85}),
		rowOf(nats, "fanout", natsClient, figures{rate: 1000, cpu: 7, peak: 1}),
		rowOf(amqd, "fanout", goClient, figures{rate: 500, cpu: 10, peak: 1}),
		rowOf(classic, "durable", javaClient, figures{rate: 1, cpu: 29, peak: 1}),
		rowOf(amqd, "durable", javaClient, figures{rate: 1, cpu: 10, peak: 1}),
	).Verdicts)

	for _, want := range []string{
		"rate 1.4× (2.5× **missed**), CPU 4× (5× **missed**), peak memory 5× (5× met)",
		"rate ? (1× not measured), CPU ? (2× not measured)",
		"rate 500× (200× **missed**)",
		"rate 0.85× (0.9× **missed**)",
		"rate 0.5×, CPU 0.7× (0.667× met)",
		"CPU 2.9× (3× **missed**)",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestEachWorkloadHasTheClientsThatCanPlayIt(t *testing.T) {
	cc := &compareCommand{Brokers: []string{classic, nats, amqd}, Clients: []string{javaClient}}
	for _, c := range []struct{ product, workload, want string }{
		{classic, "fanout", "java"},
		{amqd, "fanout", "java loadtest"},
		{amqd, "persistent", "java"},
		{nats, "fanout", "nats.go"},
		{nats, "persistent", ""},
		{nats, idle, ""},
		{amqd, overTLS, "java"},
		{classic, stomp, "loadtest"},
		{artemis, stomp, ""},
	} {
		if got := strings.Join(cc.clientsOf(c.product, c.workload), " "); got != c.want {
			t.Errorf("%s on %s: got %q, want %q", c.workload, c.product, got, c.want)
		}
	}
}

func TestRowShowsMedianAndSpread(t *testing.T) {
	r := rowOf(amqd, "transient", goClient, figures{rate: 90_000}, figures{rate: 123_456}, figures{rate: 139_000})
	if got, want := r.cell(rate), "123,000/s ±20%"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSavedFilesAreWellFormed(t *testing.T) {
	failed := rowOf(classic, "fanout", javaClient)
	failed.Failure = "a | b\n<script>"
	rs := resultsOf(failed, rowOf(amqd, "fanout", javaClient, figures{rate: 2000, cpu: 0}), rowOf(amqd, idle, "", figures{start: 0.02}))
	dir := t.TempDir()
	if err := rs.save(dir); err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}

	var back results
	if err := json.Unmarshal(read("results.json"), &back); err != nil || back.find("fanout", javaClient, amqd).median(rate) != 2000 {
		t.Errorf("results.json: %v, %+v", err, back)
	}
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(read("performance.svg"), &svg); err != nil || !strings.Contains(strings.Join(svg.Texts, ";"), "2,000/s;no figure") {
		t.Errorf("performance.svg: %v, %q", err, svg.Texts)
	}
	if md := string(read("results.md")); !strings.Contains(md, `failed: a \| b \<script>`) || !strings.Contains(md, "20 ms") {
		t.Errorf("results.md:\n%s", md)
	}
}

func TestLevel(t *testing.T) {
	for name, c := range map[string]struct {
		change func(minute int, f figures)
		want   string
	}{
		"level": {func(int, figures) {}, ""},
		"one noisy minute": {func(minute int, f figures) {
			if minute == 9 {
				f[cpu] *= 3
			}
		}, ""},
		"rising CPU":   {func(minute int, f figures) { f[cpu] += 5e-6 * float64(minute) }, "CPU"},
		"a leak":       {func(minute int, f figures) { f[memory] += 2e6 * float64(minute) }, "memory"},
		"falling rate": {func(minute int, f figures) { f[rate] -= 100 * float64(minute) }, "rate"},
	} {
		samples := make([]figures, soakSamples)
		for minute := range samples {
			samples[minute] = figures{rate: 1600, cpu: 50e-6, memory: 30e6}
			c.change(minute, samples[minute])
		}
		if err := checkGrowth(samples); (err == nil) != (c.want == "") || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %v, want a complaint about %q", name, err, c.want)
		}
	}
}

func TestBrokerThatEndsAtLaunchIsReported(t *testing.T) {
	address, err := freeAddress()
	if err != nil {
		t.Fatal(err)
	}
	log := filepath.Join(t.TempDir(), "broker.log")
	_, err = launch(t.Context(), exec.Command("sh", "-c", "exit 3"), address, log)
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), log) {
		t.Errorf("got %v, want the exit status and the log's name", err)
	}
}
