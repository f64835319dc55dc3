package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/amqd/amqd/loadtest"
)

type groupCommand struct {
	Runs     int           `default:"3" help:"Measurements with 16 producers."`
	Warmup   time.Duration `default:"12s" help:"Load before the first measurement on each broker."`
	Duration time.Duration `default:"3s" help:"The measured time of one run."`
}

func (gc *groupCommand) Validate() error {
	if gc.Runs < 1 || gc.Duration <= 0 {
		return errors.New("runs and duration must be positive")
	}
	return nil
}

// Run plays the persistent workload through the Java client, with its usual 16 producers, and once with one.
func (gc *groupCommand) Run(ctx context.Context, r *rig) error {
	java := r.javaGenerator()
	defer java.stop()
	classicRates := map[int]float64{}
	for _, product := range []struct {
		name  string
		start func() (*cluster, error)
	}{
		{"one Classic", func() (*cluster, error) { return r.start(ctx, classic, layout{}) }},
		{"one amqd", func() (*cluster, error) { return r.start(ctx, amqd, layout{}) }},
		{"three amqd nodes", func() (*cluster, error) { return r.startGroup(ctx) }},
	} {
		c, err := product.start()
		if err != nil {
			return err
		}
		warmUp := gc.Warmup
		for _, producers := range []int{16, 1} {
			var rates, cpus []float64
			for run := range min(gc.Runs, producers) {
				f, faults, err := measure(ctx, c, java, loadtest.Options{
					Workload: "persistent", Connections: producers, Destination: fmt.Sprintf("bench.group.%d.%d", producers, run),
					WarmUp: warmUp, Duration: gc.Duration,
				}, nil)
				if err == nil && faults != (loadtest.Faults{}) {
					err = fmt.Errorf("%v", faults)
				}
				if err != nil {
					c.stop()
					return fmt.Errorf("%s: %w", product.name, err)
				}
				rates = append(rates, f[rate])
				cpus = append(cpus, f[cpu])
				warmUp = min(warmUp, settleTime)
			}
			if c.product == classic {
				classicRates[producers] = median(rates)
			}
			fmt.Printf("%-16s  %2d producers  %9s ±%2.0f%%  %.2f× Classic  CPU %s a message\n", product.name, producers,
				rate.format(median(rates)), 100*spread(rates), median(rates)/classicRates[producers], cpu.format(median(cpus)))
		}
		c.stop()
		java.stop() // or a later broker would meet a warmer client
	}
	return nil
}

// startGroup launches three replicating nodes. Its address is the leader's, and its usage that of all.
func (r *rig) startGroup(ctx context.Context) (*cluster, error) {
	dir, err := os.MkdirTemp(r.Out, "data-")
	if err != nil {
		return nil, err
	}
	c := &cluster{rig: r, product: amqd, dir: dir}
	if err := c.launchGroup(ctx, "a", "b", "c"); err != nil {
		c.stop()
		return nil, fmt.Errorf("start a group: %w", err)
	}
	return c, nil
}

func (c *cluster) launchGroup(ctx context.Context, ids ...string) error {
	var peers, peerAddresses, addresses []string
	for _, id := range ids {
		peer, err1 := freeAddress()
		address, err2 := freeAddress()
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		peers = append(peers, id+": "+peer)
		peerAddresses = append(peerAddresses, peer)
		addresses = append(addresses, address)
	}
	for i, id := range ids {
		file := filepath.Join(c.dir, id+".yaml")
		config := fmt.Sprintf("listen: {openwire: %q}\nreplication: {id: %s, peers: {%s}}\n", addresses[i], id, strings.Join(peers, ", "))
		if err := os.WriteFile(file, []byte(config), 0o644); err != nil {
			return err
		}
		args := append([]string{"serve", "--config", file, "--data", filepath.Join(c.dir, id)}, c.rig.AmqdArgs...)
		p, err := launch(ctx, exec.Command(c.rig.Amqd, args...), peerAddresses[i], filepath.Join(c.rig.Out, "group.log"))
		if err != nil {
			return err
		}
		c.processes = append(c.processes, p)
	}
	leader, err := awaitLeader(ctx, addresses)
	c.nodes = []node{{address: addresses[leader]}}
	return err
}

// awaitLeader returns which of the nodes' OpenWire addresses is open, as only a leader's is.
func awaitLeader(ctx context.Context, addresses []string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for ; ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
		for i, address := range addresses {
			if conn, err := net.Dial("tcp", address); err == nil {
				return i, conn.Close()
			}
		}
	}
	return 0, fmt.Errorf("wait for a leader: %w", ctx.Err())
}
