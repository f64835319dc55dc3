package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/internal/bench/soak"
)

// A cappedGroup is one amqd or a group of them, each on a small disk of its own and under a cap on its memory.
type cappedGroup struct {
	rig      *rig
	launcher []string
	limits   soak.Limits
	log, dir string
	nodes    []*cappedNode

	mu     sync.Mutex // guards leader, and each node's process
	leader int
}

type cappedNode struct {
	id, disk string
	ports    soak.Ports
	peer     string   // its replication address
	process  *process // nil while it is meant to be down
}

func (g *cappedGroup) configOf(n *cappedNode) string { return filepath.Join(g.dir, n.id+".yaml") }

// create mounts the nodes' disks, and writes their settings.
func (g *cappedGroup) create(nodes int) (err error) {
	g.dir, err = os.MkdirTemp(g.rig.Out, "data-")
	if err != nil {
		return err
	}
	var peers []string
	for i := range nodes {
		id := string(rune('a' + i))
		n := &cappedNode{id: id, disk: filepath.Join(g.dir, id)}
		for _, address := range []*string{&n.ports.OpenWire, &n.ports.HTTP, &n.peer} {
			*address, err = freeAddress()
			if err != nil {
				return err
			}
		}
		if err := mountDisk(n.disk, g.limits.Disk); err != nil {
			return err
		}
		g.nodes = append(g.nodes, n)
		peers = append(peers, id+": "+n.peer)
	}
	for _, n := range g.nodes {
		// A client can be back before the broker has seen its socket close.
		settings := fmt.Sprintf("listeners: [{address: %q, link_stealing: true}, {protocol: http, address: %q}]\n",
			n.ports.OpenWire, n.ports.HTTP)
		if nodes > 1 { // three nodes and their clients on one machine are slow to answer
			settings += fmt.Sprintf("replication: {id: %s, peers: {%s}, election_timeout: 3s}\n", n.id, strings.Join(peers, ", "))
		}
		if err := os.WriteFile(g.configOf(n), []byte(settings+g.limits.Config()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func mountDisk(dir string, bytes int64) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", bytes), "stress", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("mount a small disk, which make stress does in a namespace of its own: %w: %s", err, out)
	}
	return nil
}

func (g *cappedGroup) close() error {
	var errs []error
	for i, n := range g.nodes {
		g.kill(i)
		errs = append(errs, exec.Command("umount", n.disk).Run())
	}
	return errors.Join(append(errs, os.RemoveAll(g.dir))...)
}

// takeProcess returns a node's process, if any, and stops watching it, so that its end is no error.
func (g *cappedGroup) takeProcess(node int) *process {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.nodes[node].process
	g.nodes[node].process = nil
	return p
}

// Start launches each node that is down, and waits until one serves.
func (g *cappedGroup) Start(ctx context.Context) error {
	var addresses []string
	for _, n := range g.nodes {
		addresses = append(addresses, n.ports.OpenWire)
		if n.process != nil {
			continue
		}
		serve := []string{g.rig.Amqd, "serve", "--config", g.configOf(n), "--data", filepath.Join(n.disk, "data")}
		args := slices.Concat(g.launcher, serve, g.rig.AmqdArgs)
		p, err := launch(ctx, exec.Command(args[0], args[1:]...), n.ports.HTTP, g.log)
		if err != nil {
			return fmt.Errorf("start node %s: %w", n.id, err)
		}
		g.mu.Lock()
		n.process = p
		g.mu.Unlock()
	}
	leader, err := awaitLeader(ctx, addresses)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leader = leader
	return err
}

func (g *cappedGroup) Kill() { g.kill(g.leader) }

func (g *cappedGroup) kill(node int) {
	if p := g.takeProcess(node); p != nil {
		p.kill()
	}
}

func (g *cappedGroup) Terminate() error { return g.takeProcess(g.leader).terminate() }

func (g *cappedGroup) RestartFollower(ctx context.Context) error {
	if len(g.nodes) == 1 {
		return nil
	}
	g.kill((g.leader + 1) % len(g.nodes))
	sleep(ctx, 2*time.Second) // so that it has much to catch up on
	return g.Start(ctx)
}

func (g *cappedGroup) Ports() soak.Ports {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.nodes[g.leader].ports
}

// extremes are the worst that any node has come to, in bytes.
type extremes struct{ mostResident, leastFree int64 }

// watch samples the nodes until ctx ends. It aborts at one that passes its cap, as a container's limit would, or that ends.
func (g *cappedGroup) watch(ctx context.Context, abort func(error)) extremes {
	seen := extremes{leastFree: g.limits.Disk}
	for ; ctx.Err() == nil; sleep(ctx, 10*time.Millisecond) {
		for _, n := range g.nodes {
			if err := g.sample(n, &seen); err != nil {
				abort(fmt.Errorf("node %s: %w", n.id, err))
			}
		}
	}
	return seen
}

func (g *cappedGroup) sample(n *cappedNode, seen *extremes) error {
	disk, err := vfs.Default.GetDiskUsage(n.disk)
	if err != nil {
		return err
	}
	seen.leastFree = min(seen.leastFree, int64(disk.AvailBytes))
	g.mu.Lock()
	defer g.mu.Unlock()
	if n.process == nil {
		return nil
	}
	used, err := n.process.usage()
	peak := int64(used.peak) // the kernel's record, so none is missed between samples
	seen.mostResident = max(seen.mostResident, peak)
	if peak > g.limits.MaxResident() {
		return fmt.Errorf("stopped at %s resident, past its cap of %s",
			humanize.IBytes(uint64(peak)), humanize.IBytes(uint64(g.limits.MaxResident())))
	}
	return err
}
