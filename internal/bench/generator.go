package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/amqd/amqd/loadtest"
)

// The clients that can play a workload.
const (
	javaClient = "java"
	goClient   = "loadtest"
)

// A generator plays workloads through one client, and calls begin and end around the measured time.
type generator interface {
	run(ctx context.Context, o loadtest.Options, begin, end func()) (loadtest.Report, error)
	// needsWarmUp reports whether the generator has yet to warm up to a workload.
	needsWarmUp(workload string) bool
}

// measure plays o against c, and returns the figures of the measured time. It calls began, if set,
// as that time begins.
func measure(ctx context.Context, c *cluster, gen generator, o loadtest.Options, began func()) (figures, loadtest.Faults, error) {
	g := &usageMeter{cluster: c}
	o.Brokers = c.addresses()
	if o.Workload == stomp {
		o.Brokers = []string{c.nodes[0].stomp}
	}
	report, err := gen.run(ctx, o, func() {
		g.begin()
		if began != nil {
			began()
		}
	}, g.end)
	_, brokerErr := c.usage() // a broker that has ended explains the other errors
	if err := cmp.Or(brokerErr, err, g.err); err != nil {
		return nil, report.Faults, err
	}
	if report.Operations == 0 {
		return nil, report.Faults, fmt.Errorf("completed nothing in %v", o.Duration)
	}
	return figures{
		rate: report.Rate,
		cpu:  g.cpuEach(report.Operations),
		peak: g.after.peak,
		p50:  report.Latency.P50.Seconds(),
		p99:  report.Latency.P99.Seconds(),
	}, report.Faults, nil
}

// measureFaultless measures with loadtest, and takes any fault as an error.
func measureFaultless(ctx context.Context, c *cluster, o loadtest.Options) (figures, error) {
	f, faults, err := measure(ctx, c, goGenerator{}, o, nil)
	if err == nil && faults != (loadtest.Faults{}) {
		err = fmt.Errorf("%s: %v", o.Workload, faults)
	}
	return f, err
}

type goGenerator struct{}

func (goGenerator) needsWarmUp(string) bool { return false }

func (goGenerator) run(ctx context.Context, o loadtest.Options, begin, end func()) (loadtest.Report, error) {
	o.Progress = func(p loadtest.Progress) {
		switch {
		case p.Phase == loadtest.Measuring && p.Elapsed == 0:
			begin()
		case p.Phase == loadtest.Draining && p.Elapsed == 0:
			end()
		}
	}
	return loadtest.Run(ctx, o)
}

// A javaGenerator keeps one JVM of amqd.bench.Load for as long as its jobs succeed.
type javaGenerator struct {
	rig *rig

	cmd      *exec.Cmd // nil until needed
	jobs     io.Writer
	lines    *bufio.Scanner
	warmedUp map[string]bool
}

func (j *javaGenerator) needsWarmUp(workload string) bool { return !j.warmedUp[workload] }

func (j *javaGenerator) run(ctx context.Context, o loadtest.Options, begin, end func()) (report loadtest.Report, err error) {
	o, err = o.WithDefaults()
	if err != nil {
		return report, err
	}
	if err := j.start(); err != nil {
		return report, err
	}
	jvm := j.cmd.Process
	defer context.AfterFunc(ctx, func() { _ = jvm.Kill() })()
	report, err = j.runJob(o, begin, end)
	if err != nil {
		j.stop()
		return report, cmp.Or(context.Cause(ctx), err)
	}
	j.warmedUp[o.Workload] = true
	return report, nil
}

func (j *javaGenerator) runJob(o loadtest.Options, begin, end func()) (report loadtest.Report, err error) {
	_, err = fmt.Fprintf(j.jobs,
		"workload=%s brokers=%s destination=%s size=%d connections=%d consumers=%d depth=%d pause=%d warmup=%d duration=%d\n",
		o.Workload, strings.Join(o.Brokers, ","), o.Destination, o.Size, o.Connections, o.Consumers, o.Depth,
		o.Pause.Milliseconds(), o.WarmUp.Milliseconds(), o.Duration.Milliseconds())
	for err == nil && j.lines.Scan() {
		switch word, rest, _ := strings.Cut(j.lines.Text(), " "); word {
		case "begin":
			begin()
		case "end":
			end()
		case "error":
			return report, errors.New(rest)
		case "report":
			err = json.Unmarshal([]byte(rest), &report)
			return report, err
		}
	}
	return report, cmp.Or(err, j.lines.Err(), errors.New("the Java client ended; see java.log"))
}

func (j *javaGenerator) start() error {
	if j.cmd != nil {
		return nil
	}
	// The throughput collector leaves the broker more of the machine.
	cmd, err := j.rig.java([]string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"}, "load", "Load")
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(j.rig.Out, "java.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	jobs, err1 := cmd.StdinPipe()
	lines, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	j.cmd = cmd
	j.jobs = jobs
	j.lines = bufio.NewScanner(lines)
	j.warmedUp = map[string]bool{}
	return nil
}

func (j *javaGenerator) stop() {
	if j.cmd != nil {
		_ = j.cmd.Process.Kill() // fails only if it has ended
		_ = j.cmd.Wait()
		j.cmd = nil
		j.warmedUp = nil
	}
}
