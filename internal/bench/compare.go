package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/loadtest"
)

const (
	idle       = "idle"
	stomp      = "stomp"
	amqp       = "amqp"
	mqtt       = "mqtt"
	churn      = "churn"
	crowded    = "churn-crowded"
	deepBrowse = "deep-browse"
	overTLS    = "tls"

	// settleTime is the warm-up of a run whose broker and client are warm already.
	settleTime = 500 * time.Millisecond
)

type compareCommand struct {
	Brokers   []string      `default:"classic,artemis,nats,amqd" enum:"amqd,classic,artemis,nats" help:"Which to run, in this order."`
	Workloads []string      `default:"idle,transient,persistent,fanout,round-trip,stomp,amqp,mqtt,one-producer,transacted,request-reply,unpooled,durable,virtual-topic,large,churn,churn-crowded,deep-browse,tls" help:"Which to run, in this order."`
	Clients   []string      `default:"java,loadtest" enum:"java,loadtest" help:"What plays the workloads."`
	Runs      int           `default:"3" help:"Measurements of each row."`
	Warmup    time.Duration `default:"12s" help:"Load before measuring, when a JVM meets a workload."`
	Duration  time.Duration `default:"2.5s" help:"The measured time of one run."`
	Patience  time.Duration `default:"45s" help:"How long a run may overrun before its row fails."`
	Depth     int           `default:"100000" help:"Messages for deep-browse."`
	Crowd     int           `default:"20000" help:"Idle consumers for churn-crowded."`
	Bridged   bool          `help:"Run the churn workloads on two brokers with a duplex bridge."`
	Fresh     bool          `help:"Start a new broker for each workload."`
	Profile   bool          `help:"Save a CPU profile of each amqd row; --amqd must be internal/bench/profiled."`
}

func (cc *compareCommand) Validate() error {
	known := slices.Concat([]string{idle}, loadtest.Workloads(), slices.Sorted(maps.Keys(javaWorkloads)))
	for _, w := range cc.Workloads {
		if !slices.Contains(known, w) {
			return fmt.Errorf("no workload is named %q; choose from %s", w, strings.Join(known, ", "))
		}
	}
	if min(cc.Runs, cc.Depth, cc.Crowd) < 1 || cc.Duration <= 0 {
		return errors.New("runs, depth, crowd and duration must be positive")
	}
	return nil
}

func (cc *compareCommand) Run(ctx context.Context, r *rig) error {
	if slices.Contains(cc.Workloads, overTLS) {
		if err := r.makeKeyStore(ctx); err != nil {
			return err
		}
	}
	java, natsGo := r.javaGenerator(), r.natsGenerator()
	defer java.stop()
	defer natsGo.stop()
	m := &comparison{
		compareCommand: cc, rig: r, results: newResults(r, cc),
		generators: map[string]generator{javaClient: java, goClient: goGenerator{}, natsClient: natsGo},
	}
	defer m.stopCluster()
	fmt.Println(m.results.Method)
	for _, product := range cc.Brokers {
		for _, workload := range cc.Workloads {
			if err := m.runWorkload(ctx, product, workload); err != nil {
				return err
			}
		}
		m.stopCluster()
		java.stop() // or a later broker would meet a warmer client
	}
	fmt.Print("\n", verdictTable(m.results.Verdicts), "Results are in ", r.Out, ".\n")
	for _, row := range m.results.Rows {
		if row.Broker == amqd && !row.faultless() {
			return fmt.Errorf("amqd failed %s: %s", row.Workload, row.problem())
		}
	}
	return nil
}
