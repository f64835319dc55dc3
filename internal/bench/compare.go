package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/loadtest"
)

const (
	idle       = "idle"
	deepBrowse = "deep-browse"

	// settleTime is the warm-up of a run whose broker and client are warm already.
	settleTime = 500 * time.Millisecond
)

type compareCommand struct {
	// amqd comes last: the Java client then warms up beside a JVM broker, which takes that time anyway.
	Brokers   []string      `default:"classic,artemis,amqd" enum:"amqd,classic,artemis" help:"Which to run, in this order."`
	Workloads []string      `default:"idle,transient,persistent,fanout,round-trip,churn,churn-crowded,deep-browse" help:"Which to run, in this order."`
	Clients   []string      `default:"java,loadtest" enum:"java,loadtest" help:"What plays the workloads."`
	Runs      int           `default:"3" help:"Measurements of each row."`
	Warmup    time.Duration `default:"12s" help:"Load before measuring, when a JVM meets a workload."`
	Duration  time.Duration `default:"2.5s" help:"The measured time of one run."`
	Patience  time.Duration `default:"45s" help:"How long a run may overrun before its row fails."`
	Depth     int           `help:"Messages for deep-browse."`
	Crowd     int           `help:"Idle consumers for churn-crowded."`
	Bridged   bool          `help:"Run the churn workloads on two brokers with a duplex bridge."`
	Fresh     bool          `help:"Start a new broker for each workload."`
	Profile   bool          `help:"Save a CPU profile of each amqd row; --amqd must be internal/bench/profiled."`
}

func (cc *compareCommand) Validate() error {
	known := append(loadtest.Workloads(), idle)
	for _, w := range cc.Workloads {
		if !slices.Contains(known, w) {
			return fmt.Errorf("no workload is named %q; choose from %s", w, strings.Join(known, ", "))
		}
	}
	if cc.Runs < 1 || cc.Duration <= 0 {
		return errors.New("runs and duration must be positive")
	}
	return nil
}

func (cc *compareCommand) Run(ctx context.Context, r *rig) error {
	java := &javaGenerator{rig: r}
	defer java.stop()
	m := &matrix{
		compareCommand: cc, rig: r, results: newResults(r, cc),
		generators: map[string]generator{javaClient: java, goClient: goGenerator{}},
	}
	defer m.discard()
	fmt.Println(m.results.Method)
	for _, product := range cc.Brokers {
		for _, workload := range cc.Workloads {
			if err := m.runWorkload(ctx, product, workload); err != nil {
				return err
			}
		}
		m.discard()
	}
	fmt.Print("\n", verdictTable(m.results.Verdicts), "Results are in ", r.Out, ".\n")
	for _, row := range m.results.Rows {
		if row.Broker == amqd && !row.sound() {
			return fmt.Errorf("amqd failed %s: %s", row.Workload, row.trouble())
		}
	}
	return nil
}

// A matrix is a comparison under way. It keeps a broker from one row to the next, to keep it warm.
type matrix struct {
	*compareCommand
	rig        *rig
	generators map[string]generator
	results    *results

	cluster *cluster        // nil when none runs
	played  map[string]bool // the workloads that the cluster has served
	flows   int
}

func (m *matrix) discard() {
	if m.cluster != nil {
		m.cluster.stop()
		m.cluster = nil
	}
}

func (m *matrix) need(ctx context.Context, product string, bridged bool) (err error) {
	if m.cluster != nil && bridged == (len(m.cluster.nodes) > 1) {
		return nil
	}
	m.discard()
	m.played = map[string]bool{}
	m.cluster, err = m.rig.start(ctx, product, bridged)
	return err
}

func (m *matrix) runWorkload(ctx context.Context, product, workload string) error {
	if workload == idle {
		return m.runRow(ctx, &row{Broker: product, Workload: idle}, m.runIdle)
	}
	if m.Fresh && len(m.played) > 0 {
		m.discard()
	}
	for _, client := range m.Clients {
		if err := m.runRow(ctx, &row{Broker: product, Workload: workload, Client: client}, m.runLoad); err != nil {
			return err
		}
	}
	return nil
}

// runRow repeats one measurement and publishes it. A broker's failure ends only its row.
func (m *matrix) runRow(ctx context.Context, r *row, once func(context.Context, *row) (figures, error)) error {
	for range m.Runs {
		f, err := once(ctx, r)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			r.Failure = err.Error()
			m.discard()
			break
		}
		r.Runs = append(r.Runs, f)
	}
	fmt.Println(r)
	m.results.add(r)
	return m.results.save(m.rig.Out)
}

func (m *matrix) runIdle(ctx context.Context, r *row) (figures, error) {
	m.discard()
	if err := m.need(ctx, r.Broker, false); err != nil {
		return nil, err
	}
	pause(ctx, settleTime)
	u, err := m.cluster.usage()
	return figures{start: m.cluster.processes[0].startup.Seconds(), memory: u.resident}, err
}

func (m *matrix) runLoad(ctx context.Context, r *row) (figures, error) {
	churns := strings.HasPrefix(r.Workload, "churn") || r.Workload == "amq-4853"
	if err := m.need(ctx, r.Broker, churns && m.Bridged); err != nil {
		return nil, err
	}
	gen, o := m.generators[r.Client], m.options(r.Workload, churns)
	if gen.cold(r.Workload) || r.Broker != amqd && !m.played[r.Workload] {
		o.WarmUp = m.Warmup
	}
	if r.Workload == deepBrowse && !m.played[deepBrowse] {
		if err := loadtest.Fill(ctx, o); err != nil {
			return nil, fmt.Errorf("fill the queue: %w", err)
		}
		o.WarmUp = max(o.WarmUp, min(m.Warmup, 2*time.Second)) // the store is still busy with the fill
	}
	m.played[r.Workload] = true

	limit := o.WarmUp + o.Duration + m.Patience
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("did not finish in %v", limit))
	defer cancel()
	var profile profiler
	if m.Profile && r.Broker == amqd && len(r.Runs) == 0 {
		profile = profiler{from: m.cluster.nodes[0].pprof, to: filepath.Join(m.rig.Out, r.Workload+"-"+r.Client), length: o.Duration}
	}
	f, faults, err := measure(ctx, m.cluster, gen, o, func() { profile.begin(ctx) })
	if err := profile.wait(); err != nil {
		fmt.Fprintln(os.Stderr, "bench: no profile:", err)
	}
	r.addFaults(faults)
	return f, err
}

func (m *matrix) options(workload string, churns bool) loadtest.Options {
	o := loadtest.Options{
		Workload: workload, Brokers: m.cluster.addresses(),
		WarmUp: min(m.Warmup, settleTime), Duration: m.Duration, Timeout: m.Patience / 2,
	}
	switch {
	case workload == deepBrowse:
		o.Destination, o.Depth, o.Filled = "bench.orders", m.Depth, true
	case workload == "churn-crowded":
		o.Consumers = m.Crowd
	case !churns:
		m.flows++
		o.Destination = fmt.Sprintf("bench.flow.%d", m.flows)
	}
	return o
}
