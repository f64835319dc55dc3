package storetest

import (
	"flag"
	"fmt"
	"testing"
	"testing/synctest"
)

// The defaults keep a test run short; `make crash-model` tries every step of many workloads.
var (
	seeds  = flag.Uint64("crash.seeds", 1, "how many workloads the model tests play")
	stride = flag.Int("crash.stride", 37, "the model tests fail the disk at one step in so many")
)

// Seeds returns how many workloads a model test should play.
func Seeds() uint64 { return *seeds }

// A Trial plays a seeded workload on a disk that is set to fail, and checks what recovers.
type Trial func(t *testing.T, seed uint64, disk *Disk, afterwards func() *Disk)

// AtEveryStep runs a trial, on a fake clock, for step after step of each
// workload: once with the power cut there, and once with that step alone failing.
// When the workload has ended, afterwards returns the disk to recover from.
func AtEveryStep(t *testing.T, trial Trial) {
	t.Run("power loss", func(t *testing.T) {
		eachStep(t, func(t *testing.T, seed uint64, step int, disk *Disk) {
			disk.FailFrom(step)
			trial(t, seed, disk, func() *Disk { return disk.LosePower(seed<<32 + uint64(step)) })
		})
	})
	t.Run("write error", func(t *testing.T) {
		eachStep(t, func(t *testing.T, seed uint64, step int, disk *Disk) {
			disk.FailOnly(step)
			trial(t, seed, disk, func() *Disk {
				disk.Heal()
				return disk
			})
		})
	})
}

func eachStep(t *testing.T, try func(t *testing.T, seed uint64, step int, disk *Disk)) {
	const fewest, most = 100, 5000
	for seed := range *seeds {
		for step, failed := 0, true; failed; step += *stride {
			ok := t.Run(fmt.Sprintf("seed=%d/step=%d", seed, step), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					disk := NewDisk()
					try(t, seed, step, disk)
					failed = disk.Failed()
				})
			})
			if !ok {
				t.FailNow()
			}
			if step > most || !failed && step < fewest {
				t.Fatalf("the workload is at step %d; it should take from %d to %d", step, fewest, most)
			}
		}
	}
}
