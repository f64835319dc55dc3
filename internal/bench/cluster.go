package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// A layout is how a cluster differs from one broker with a plain port.
type layout struct{ bridged, tls bool }

// A cluster is one broker, or two on a duplex bridge, with data of their own.
type cluster struct {
	rig       *rig
	product   string
	layout    layout
	dir       string
	nodes     []node
	processes []*process
}

// start launches new, empty brokers.
func (r *rig) start(ctx context.Context, product string, l layout) (*cluster, error) {
	// Not the system's temporary directory, which is often memory, where a sync is free.
	dir, err := os.MkdirTemp(r.Out, "data-")
	if err != nil {
		return nil, err
	}
	c := &cluster{rig: r, product: product, layout: l, dir: dir}
	err = c.add(ctx, "east", "")
	if err == nil && l.bridged {
		err = c.add(ctx, "west", c.nodes[0].address)
		if err == nil {
			err = awaitBridge(ctx, c.nodes[0].address, c.nodes[1].address)
		}
	}
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("start %s: %w", product, err)
	}
	return c, nil
}

// withAmqd calls use with a new, empty amqd, and then removes it.
func (r *rig) withAmqd(ctx context.Context, use func(*cluster) error) error {
	c, err := r.start(ctx, amqd, layout{})
	if err != nil {
		return err
	}
	defer c.stop()
	return use(c)
}

func (c *cluster) add(ctx context.Context, name, bridgeTo string) error {
	address, err1 := freeAddress()
	pprof, err2 := freeAddress()
	stomp, err3 := freeAddress()
	amqp, err4 := freeAddress()
	mqtt, err5 := freeAddress()
	n := node{dir: filepath.Join(c.dir, name), address: address, tls: c.layout.tls, stomp: stomp, amqp: amqp, mqtt: mqtt, bridgeTo: bridgeTo, pprof: pprof}
	if err := errors.Join(err1, err2, err3, err4, err5, os.Mkdir(n.dir, 0o755)); err != nil {
		return err
	}
	c.nodes = append(c.nodes, n)
	return c.launch(ctx, n)
}

func (c *cluster) launch(ctx context.Context, n node) error {
	cmd, err := c.rig.command(c.product, n)
	if err != nil {
		return err
	}
	p, err := launch(ctx, cmd, n.address, filepath.Join(c.rig.Out, c.product+".log"))
	if err == nil {
		c.processes = append(c.processes, p)
	}
	return err
}

// killAndRestart kills the brokers and launches them again on the same data.
func (c *cluster) killAndRestart(ctx context.Context) error {
	c.kill()
	for _, n := range c.nodes {
		if err := c.launch(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) kill() {
	for _, p := range c.processes {
		p.kill()
	}
	c.processes = nil
}

// stop kills the brokers and removes their data.
func (c *cluster) stop() {
	c.kill()
	if err := os.RemoveAll(c.dir); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
	}
}

func (c *cluster) addresses() []string {
	var all []string
	for _, n := range c.nodes {
		all = append(all, n.address)
	}
	return all
}

// usage adds up the brokers' usage.
func (c *cluster) usage() (sum usage, err error) {
	for _, p := range c.processes {
		u, err := p.usage()
		if err != nil {
			return usage{}, err
		}
		sum = usage{cpu: sum.cpu + u.cpu, resident: sum.resident + u.resident, peak: sum.peak + u.peak}
	}
	return sum, nil
}

// awaitIdle lets the brokers finish work that would count against the next measurement.
func (c *cluster) awaitIdle(ctx context.Context) {
	const look, limit = 200 * time.Millisecond, 10 * time.Second
	for range limit / look {
		before, _ := c.usage() // the next measurement reports a broker that has ended
		sleep(ctx, look)
		if after, _ := c.usage(); after.cpu-before.cpu <= look/10 {
			return
		}
	}
}

// A usageMeter takes the brokers' usage over one stretch of time. It remembers its first error, so
// that callbacks can drive it.
type usageMeter struct {
	cluster       *cluster
	before, after usage
	err           error
}

func (m *usageMeter) begin() {
	for _, p := range m.cluster.processes {
		m.err = cmp.Or(m.err, p.resetPeak())
	}
	m.read(&m.before)
}

func (m *usageMeter) end() { m.read(&m.after) }

func (m *usageMeter) read(into *usage) {
	u, err := m.cluster.usage()
	*into = u
	m.err = cmp.Or(m.err, err)
}

// cpuEach returns the seconds of CPU that each of count operations took.
func (m *usageMeter) cpuEach(count int64) float64 {
	return (m.after.cpu - m.before.cpu).Seconds() / float64(count)
}

// memoryEach returns the resident bytes that each of count things added.
func (m *usageMeter) memoryEach(count int) float64 {
	return (m.after.resident - m.before.resident) / float64(count)
}

// measureUsage takes the brokers' usage while work runs.
func (c *cluster) measureUsage(work func() error) (*usageMeter, error) {
	g := &usageMeter{cluster: c}
	g.begin()
	err := work()
	g.end()
	return g, cmp.Or(err, g.err)
}
