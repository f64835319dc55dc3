package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/amqd/amqd/loadtest"
)

// A comparison runs every workload against every broker. It keeps a broker from one row to the next, to keep it warm.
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

func (c *comparison) stopCluster() {
	if c.cluster != nil {
		c.cluster.stop()
		c.crowd.close()
		c.cluster = nil
		c.crowd = nil
	}
}

func (c *comparison) ensureCluster(ctx context.Context, product string, l layout) (err error) {
	if c.cluster != nil && c.cluster.layout == l {
		return nil
	}
	c.stopCluster()
	c.warmedUp = map[warmUpKey]bool{}
	c.filled = false
	c.cluster, err = c.rig.start(ctx, product, l)
	return err
}

func (c *comparison) runWorkload(ctx context.Context, product, workload string) error {
	clients := c.clientsOf(product, workload)
	if len(clients) == 0 {
		return nil
	}
	if workload == idle {
		return c.runRow(ctx, &row{Broker: product, Workload: idle}, c.runIdle)
	}
	if c.Fresh && len(c.warmedUp) > 0 {
		c.stopCluster()
	}
	for _, client := range clients {
		if err := c.runRow(ctx, &row{Broker: product, Workload: workload, Client: client}, c.runLoad); err != nil {
			return err
		}
	}
	if c.crowd != nil {
		c.crowd.close()
		c.crowd = nil
		c.cluster.awaitIdle(ctx)
	}
	return nil
}

// runRow repeats one measurement and publishes it. A broker's failure ends only its row.
func (c *comparison) runRow(ctx context.Context, r *row, once func(context.Context, *row) (figures, error)) error {
	for range c.Runs {
		f, err := once(ctx, r)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			r.Failure = err.Error()
			c.stopCluster()
			break
		}
		r.Runs = append(r.Runs, f)
	}
	fmt.Println(r)
	c.results.add(r)
	return c.results.save(c.rig.Out)
}

func (c *comparison) runIdle(ctx context.Context, r *row) (figures, error) {
	c.stopCluster()
	if err := c.ensureCluster(ctx, r.Broker, layout{}); err != nil {
		return nil, err
	}
	// An open port proves nothing: Classic binds its own long before it serves it.
	p := c.cluster.processes[0]
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	first, err := connect(ctx, p.address, 1)
	if err != nil {
		return nil, err
	}
	took := time.Since(p.launched)
	first.close()
	sleep(ctx, settleTime)
	u, err := c.cluster.usage()
	return figures{start: took.Seconds(), memory: u.resident}, err
}

func (c *comparison) runLoad(ctx context.Context, r *row) (figures, error) {
	o, err := c.prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	gen := c.generators[r.Client]
	p := warmUpKey{o.Workload, r.Client}
	coldJVM := (r.Broker == classic || r.Broker == artemis) && !c.warmedUp[p]
	if coldJVM || gen.needsWarmUp(o.Workload) {
		o.WarmUp = c.Warmup
	}
	c.warmedUp[p] = true

	limit := o.WarmUp + o.Duration + c.Patience
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("did not finish in %v", limit))
	defer cancel()
	var profile profiler
	if c.Profile && r.Broker == amqd && len(r.Runs) == 0 {
		profile = profiler{from: c.cluster.nodes[0].pprof, to: filepath.Join(c.rig.Out, r.Workload+"-"+r.Client), length: o.Duration}
	}
	f, faults, err := measure(ctx, c.cluster, gen, o, func() { profile.begin(ctx) })
	if err := profile.wait(); err != nil {
		fmt.Fprintln(os.Stderr, "bench: no profile:", err)
	}
	r.addFaults(faults)
	if err == nil && c.crowd != nil {
		err = c.crowd[0].Err() // or the figures are those of a broker without it
	}
	return f, err
}

// prepare readies a broker for one run of a row, and returns what to play. A crowd or a deep queue
// takes longer to build than a run lasts, so all the runs of all the clients share one.
func (c *comparison) prepare(ctx context.Context, r *row) (o loadtest.Options, err error) {
	churns := r.Workload == churn || r.Workload == crowded || r.Workload == "amq-4853"
	if err := c.ensureCluster(ctx, r.Broker, layout{bridged: churns && c.Bridged, tls: r.Workload == overTLS}); err != nil {
		return o, err
	}
	o = loadtest.Options{
		Workload: r.Workload, Brokers: c.cluster.addresses(),
		WarmUp: min(c.Warmup, settleTime), Duration: c.Duration, Timeout: c.Patience / 2,
	}
	switch {
	case r.Workload == deepBrowse:
		o.Destination = orders.Name
		o.Depth = c.Depth
		o.Filled = true
		if !c.filled {
			c.filled = true
			err = loadtest.Fill(ctx, o)
			c.cluster.awaitIdle(ctx)
		}
	case r.Workload == crowded:
		o.Workload = churn
		if c.crowd == nil {
			c.crowd, err = gatherCrowd(ctx, o.Brokers[0], c.Crowd)
			c.cluster.awaitIdle(ctx)
		}
	case !churns:
		c.flows++
		o.Destination = fmt.Sprintf("bench.flow.%d", c.flows)
	}
	return o, err
}
