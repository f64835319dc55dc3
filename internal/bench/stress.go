package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/internal/bench/soak"
	"github.com/amqd/amqd/internal/config"
)

type stressCommand struct {
	Seed     *uint64     `help:"The seed of the first mix; the others count up from it. By default it is random."`
	Mixes    uint64      `default:"10" help:"How many mixes to play."`
	Nodes    []int       `default:"1,3" help:"Play each mix against so many nodes: 1 for a lone broker, 3 for a group."`
	Memory   config.Size `default:"64MiB" help:"The broker's limits.memory."`
	Disk     config.Size `default:"512MiB" help:"The size of each node's disk, which is a tmpfs."`
	Launcher []string    `sep:" " help:"A command that each node is started through, and that becomes it, such as one that puts it in a cgroup."`
}

func (sc *stressCommand) Validate() error {
	for _, nodes := range sc.Nodes {
		if nodes != 1 && nodes != 3 {
			return fmt.Errorf("nodes must be 1 or 3, not %d", nodes)
		}
	}
	if sc.Mixes == 0 || len(sc.Nodes) == 0 || sc.Memory.Bytes() < 1<<20 || sc.Disk.Bytes() < 64<<20 {
		return errors.New("it takes at least one mix, one node, 1 MiB of memory and 64 MiB of disk")
	}
	return nil
}

// Run gives each mix a new broker, so that its seed is all that is needed to play it again.
func (sc *stressCommand) Run(ctx context.Context, r *rig) error {
	first := rand.Uint64N(1_000_000)
	if sc.Seed != nil {
		first = *sc.Seed
	}
	limits := soak.Limits{Memory: sc.Memory.Bytes(), Disk: sc.Disk.Bytes()}
	var failures []error
	for seed := first; seed-first < sc.Mixes; seed++ {
		for _, nodes := range sc.Nodes {
			mix := soak.DrawMix(seed, limits)
			fmt.Printf("\nSEED=%d NODES=%d: %v\n", seed, nodes, mix)
			log := filepath.Join(r.Out, fmt.Sprintf("stress-%d-%d.log", seed, nodes))
			err := playMix(ctx, &cappedGroup{rig: r, launcher: sc.Launcher, limits: limits, log: log}, nodes, mix)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err == nil {
				fmt.Println("ok")
				_ = os.Remove(log) // it is only in the way
				continue
			}
			fmt.Printf("FAILED: %v\nThe broker's log is %s\n", err, log)
			failures = append(failures, fmt.Errorf("failed: make stress SEED=%d MIXES=1 NODES=%d MEMORY=%d DISK=%d",
				seed, nodes, limits.Memory, limits.Disk))
		}
	}
	return errors.Join(failures...)
}

func playMix(ctx context.Context, g *cappedGroup, nodes int, mix *soak.Mix) (err error) {
	defer func() { err = errors.Join(err, g.close()) }()
	if err := g.create(nodes); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	watched := make(chan extremes)
	go func() { watched <- g.watch(ctx, abort) }()
	err = g.Start(ctx)
	if err == nil {
		err = soak.Stress(ctx, g, mix, os.Stdout)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	abort(nil)
	seen := <-watched
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	fmt.Printf("%8s resident at most, of %s allowed\n%8s free at least, of a reserve of %s\n",
		size(seen.mostResident), size(g.limits.MaxResident()), size(seen.leastFree), size(g.limits.Reserve()))
	if seen.leastFree < g.limits.Reserve() {
		err = errors.Join(err, fmt.Errorf("free space fell to %d bytes, below the reserve of %d", seen.leastFree, g.limits.Reserve()))
	}
	return err
}
