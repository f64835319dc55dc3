package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/amqd/amqd/loadtest"
)

// A comparison is a comparison under way. It keeps a broker from one row to the next, to keep it warm.
type comparison struct {
	*compareCommand
	rig        *rig
	generators map[string]generator
	results    *results

	cluster  *cluster           // nil when none runs
	warmedUp map[warmUpKey]bool // what the cluster has served
	filled   bool               // the cluster holds the queue of deep-browse
	crowd    connections        // of idle consumers, during churn-crowded
	flows    int
}

// A warmUpKey is what a JVM warms up to: each client takes its own paths through a broker.
type warmUpKey struct{ workload, client string }

func (m *comparison) stopCluster() {
	if m.cluster != nil {
		m.cluster.stop()
		m.crowd.close()
		m.cluster, m.crowd = nil, nil
	}
}

func (m *comparison) ensureCluster(ctx context.Context, product string, bridged bool) (err error) {
	if m.cluster != nil && bridged == (len(m.cluster.nodes) > 1) {
		return nil
	}
	m.stopCluster()
	m.warmedUp, m.filled = map[warmUpKey]bool{}, false
	m.cluster, err = m.rig.start(ctx, product, bridged)
	return err
}

func (m *comparison) runWorkload(ctx context.Context, product, workload string) error {
	if workload == idle {
		return m.runRow(ctx, &row{Broker: product, Workload: idle}, m.runIdle)
	}
	clients := m.Clients
	if workload == stomp {
		if product == artemis {
			return nil // it runs with OpenWire alone
		}
		clients = []string{goClient} // Java's speaks no STOMP
	}
	if m.Fresh && len(m.warmedUp) > 0 {
		m.stopCluster()
	}
	for _, client := range clients {
		if err := m.runRow(ctx, &row{Broker: product, Workload: workload, Client: client}, m.runLoad); err != nil {
			return err
		}
	}
	if m.crowd != nil {
		m.crowd.close()
		m.crowd = nil
		m.cluster.awaitIdle(ctx)
	}
	return nil
}

// runRow repeats one measurement and publishes it. A broker's failure ends only its row.
func (m *comparison) runRow(ctx context.Context, r *row, once func(context.Context, *row) (figures, error)) error {
	for range m.Runs {
		f, err := once(ctx, r)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			r.Failure = err.Error()
			m.stopCluster()
			break
		}
		r.Runs = append(r.Runs, f)
	}
	fmt.Println(r)
	m.results.add(r)
	return m.results.save(m.rig.Out)
}

func (m *comparison) runIdle(ctx context.Context, r *row) (figures, error) {
	m.stopCluster()
	if err := m.ensureCluster(ctx, r.Broker, false); err != nil {
		return nil, err
	}
	sleep(ctx, settleTime)
	u, err := m.cluster.usage()
	return figures{start: m.cluster.processes[0].startup.Seconds(), memory: u.resident}, err
}

func (m *comparison) runLoad(ctx context.Context, r *row) (figures, error) {
	o, err := m.prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	gen, p := m.generators[r.Client], warmUpKey{o.Workload, r.Client}
	if gen.needsWarmUp(o.Workload) || r.Broker != amqd && !m.warmedUp[p] {
		o.WarmUp = m.Warmup
	}
	m.warmedUp[p] = true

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
	if err == nil && m.crowd != nil {
		err = m.crowd[0].Err() // or the figures are those of a broker without it
	}
	return f, err
}

// prepare readies a broker for one run of a row, and returns what to play. A crowd or a deep queue
// takes longer to build than a run lasts, so all the runs of all the clients share one.
func (m *comparison) prepare(ctx context.Context, r *row) (o loadtest.Options, err error) {
	churns := r.Workload == churn || r.Workload == crowded || r.Workload == "amq-4853"
	if err := m.ensureCluster(ctx, r.Broker, churns && m.Bridged); err != nil {
		return o, err
	}
	o = loadtest.Options{
		Workload: r.Workload, Brokers: m.cluster.addresses(),
		WarmUp: min(m.Warmup, settleTime), Duration: m.Duration, Timeout: m.Patience / 2,
	}
	switch {
	case r.Workload == deepBrowse:
		o.Destination, o.Depth, o.Filled = orders.Name, m.Depth, true
		if !m.filled {
			m.filled = true
			err = loadtest.Fill(ctx, o)
			m.cluster.awaitIdle(ctx)
		}
	case r.Workload == crowded:
		o.Workload = churn
		if m.crowd == nil {
			m.crowd, err = gatherCrowd(ctx, o.Brokers[0], m.Crowd)
			m.cluster.awaitIdle(ctx)
		}
	case !churns:
		m.flows++
		o.Destination = fmt.Sprintf("bench.flow.%d", m.flows)
	}
	return o, err
}
