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
	natsClient = "nats.go"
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
	switch o.Workload {
	case stomp:
		o.Brokers = []string{c.nodes[0].stomp}
	case amqp:
		o.Brokers = []string{c.nodes[0].amqp}
	case mqtt:
		o.Brokers = []string{c.nodes[0].mqtt}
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

func (r *rig) javaGenerator() *processGenerator {
	// The throughput collector leaves the broker more of the machine.
	options := []string{
		"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC",
		"-Djavax.net.ssl.trustStore=" + r.keyStore(), "-Djavax.net.ssl.trustStorePassword=" + keyStorePassword,
	}
	return &processGenerator{
		command: func() (*exec.Cmd, error) { return r.java(options, "load", "Load") },
		log:     filepath.Join(r.Out, "java.log"),
		isJVM:   true,
	}
}

func (r *rig) natsGenerator() *processGenerator {
	return &processGenerator{
		command: func() (*exec.Cmd, error) { return exec.Command(filepath.Join(r.Nats, "load")), nil },
		log:     filepath.Join(r.Out, "nats.log"),
	}
}

// A processGenerator keeps one client process for as long as its jobs succeed. amqd.bench.Load describes their dialogue.
type processGenerator struct {
	command func() (*exec.Cmd, error)
	log     string // the file for its standard error
	isJVM   bool

	cmd      *exec.Cmd // nil until needed
	jobs     io.Writer
	lines    *bufio.Scanner
	warmedUp map[string]bool
}

func (g *processGenerator) needsWarmUp(workload string) bool { return g.isJVM && !g.warmedUp[workload] }

func (g *processGenerator) run(ctx context.Context, o loadtest.Options, begin, end func()) (report loadtest.Report, err error) {
	o, err = withDefaults(o)
	if err != nil {
		return report, err
	}
	if err := g.start(); err != nil {
		return report, err
	}
	process := g.cmd.Process
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()
	report, err = g.runJob(o, begin, end)
	if err != nil {
		g.stop()
		return report, cmp.Or(context.Cause(ctx), err)
	}
	g.warmedUp[o.Workload] = true
	return report, nil
}

func (g *processGenerator) runJob(o loadtest.Options, begin, end func()) (report loadtest.Report, err error) {
	_, err = fmt.Fprintf(g.jobs,
		"workload=%s brokers=%s destination=%s size=%d connections=%d consumers=%d depth=%d pause=%d warmup=%d duration=%d\n",
		o.Workload, strings.Join(o.Brokers, ","), o.Destination, o.Size, o.Connections, o.Consumers, o.Depth,
		o.Pause.Milliseconds(), o.WarmUp.Milliseconds(), o.Duration.Milliseconds())
	for err == nil && g.lines.Scan() {
		switch word, rest, _ := strings.Cut(g.lines.Text(), " "); word {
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
	return report, cmp.Or(err, g.lines.Err(), fmt.Errorf("the client ended; see %s", g.log))
}

func (g *processGenerator) start() error {
	if g.cmd != nil {
		return nil
	}
	cmd, err := g.command()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(g.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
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
	g.cmd = cmd
	g.jobs = jobs
	g.lines = bufio.NewScanner(lines)
	g.warmedUp = map[string]bool{}
	return nil
}

func (g *processGenerator) stop() {
	if g.cmd != nil {
		_ = g.cmd.Process.Kill() // fails only if it has ended
		_ = g.cmd.Wait()
		g.cmd = nil
		g.warmedUp = nil
	}
}
