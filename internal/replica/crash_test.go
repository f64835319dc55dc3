package replica

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/store/storetest"
)

// The defaults keep a test run short; `make chaos-model` raises them.
var (
	seeds  = flag.Uint64("group.seeds", 1, "how many schedules of faults to play")
	stride = flag.Int("group.stride", 149, "fail a node's disk at one step in so many")
)

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// The power fails everywhere in the very instant of a confirmation, and at first
// only a majority comes back.
func TestPowerCutOnAllNodesLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
			g.form()
			for _, late := range []string{"a", "b", "c"} {
				g.send(1 + random.IntN(60))
				g.consume(random.IntN(len(g.confirmed)))
				_, term := g.leader()
				cut := map[string]*storetest.Disk{}
				done := make(chan error)
				term.Commit(g.next(), func(err error) {
					for _, id := range g.running() {
						cut[id] = g.disks[id].LosePower(random.Uint64())
					}
					done <- err
				})
				g.confirmed = append(g.confirmed, g.sent)
				g.check(<-done)
				back := g.others(late)
				g.kill(g.running()...)
				g.disks = cut
				g.start(back...)
				g.wantExactly()
				g.start(late)
				g.wantExactly()
			}
		})
	})
}

// One node founds the group and leads it, and another joins it and receives a
// snapshot, while the disk of either fails, and then loses power, at step after step.
func TestDiskFailureAtAnyStep(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"a", "b"} {
		for step, failed := 0, true; failed && !t.Failed(); step += *stride {
			t.Run(fmt.Sprintf("%s/step=%d", victim, step), func(t *testing.T) {
				inGroup(t, "abc", func(_ *testing.T, g *testGroup) { failed = failDisk(g, victim, step) })
			})
		}
	}
}

func failDisk(g *testGroup, victim string, step int) (failed bool) {
	g.single("a", 8)
	g.dir(victim)
	disk := g.disks[victim]
	disk.FailFrom(step)
	g.start("a", "b", "c")
	for deadline := time.Now().Add(time.Minute); !disk.Failed() && g.sent < 50; time.Sleep(200 * time.Millisecond) {
		for _, term := range g.serving() {
			_ = g.try(term, 8) // what was confirmed is on record
		}
		if time.Now().After(deadline) {
			g.t.Fatal("no progress on healthy disks")
		}
	}
	failed = disk.Failed()
	g.sent += uint64(step) // seeds the power cut
	g.kill(victim)
	g.start(victim)
	g.wantAll()
	return failed
}

func TestSeededFaults(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
			g.form()
			for range 5 {
				leader, term := g.leader()
				victim := append(g.running(), leader)[random.IntN(4)]
				busy := make(chan struct{})
				batch := g.next()
				term.Commit(batch, func(error) { close(busy) })
				switch random.IntN(5) {
				case 0:
					g.kill(victim)
				case 1:
					g.wipe(victim)
				case 2:
					g.isolate(victim)
				case 3:
					g.lan.stall(g.others(victim)[random.IntN(2)], victim)
				case 4:
					g.check(g.stop(victim))
				}
				for range random.IntN(8) {
					for _, term := range g.serving() {
						_ = g.try(term, random.IntN(50)) // what was confirmed is on record
					}
					time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
				}
				if g.lan.heal(); g.nodes[victim] == nil {
					g.start(victim)
				}
				<-busy
				g.wantAll()
				g.consume(random.IntN(len(g.confirmed) + 1))
				g.wantExactly()
			}
		})
	})
}
