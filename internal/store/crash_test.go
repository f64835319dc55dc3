package store

import (
	"errors"
	"flag"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/storetest"
)

var seeds = flag.Uint64("store.seeds", 1, "how many workloads the model tests play")

// A history holds the model after each batch that was committed.
type history struct {
	states    []model
	confirmed int // index of the last state that is known to be durable
}

// play runs a workload, with a restart and a sweep, until it ends or the store fails.
func play(t *testing.T, disk vfs.FS, seed uint64) history {
	w := newWorkload(seed)
	h := history{states: []model{w.clone()}}
	opts := small(disk)
	opts.MemTableBytes = 32 << 10
	for range 2 {
		s, err := Open(opts)
		if err == nil {
			h.playRounds(t, s, w)
			err = s.Close()
		}
		if err != nil {
			if !errors.Is(err, syscall.EIO) {
				t.Fatalf("failed with %v, want the disk's error", err)
			}
			break
		}
		w.open = nil
	}
	return h
}

func (h *history) playRounds(t *testing.T, s *Store, w *workload) {
	var failed bool
	for round := 0; round < 8 && !failed; round++ {
		for range 3 {
			b := Batch{Lazy: true} // so that the three make one group
			w.fill(&b)
			h.states = append(h.states, w.clone())
			state := len(h.states) - 1
			s.Commit(&b, func(err error) {
				if failed && err == nil {
					t.Error("a commit succeeded after one had failed")
				}
				if failed = err != nil; !failed {
					h.confirmed = state
				}
			})
		}
		time.Sleep(10 * time.Millisecond)
		if round == 6 {
			time.Sleep(2 * sweepInterval)
		}
		synctest.Wait()
	}
}

// verify expects the disk to hold exactly some whole number of batches, and all
// the confirmed ones.
func (h history) verify(t *testing.T, disk vfs.FS) {
	s := open(t, small(disk))
	batches := len(recovered(t, s).Fingerprints)
	if batches < h.confirmed || batches >= len(h.states) {
		t.Fatalf("recovered %d batches; %d were confirmed and %d committed", batches, h.confirmed, len(h.states)-1)
	}
	h.states[batches].verify(t, s)
	h.states[batches].verifyNoLeaks(t, s)
	check(t, s.Close())
}

// atEveryStep runs a trial for step after step, until one finds no step left to fail.
func atEveryStep(t *testing.T, trial func(t *testing.T, seed uint64, step int) (failed bool)) {
	t.Parallel()
	for seed := range *seeds {
		for step, failed := 0, true; failed; step++ {
			ok := t.Run(fmt.Sprintf("seed=%d/step=%d", seed, step), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { failed = trial(t, seed, step) })
			})
			if !ok || step > 5000 {
				t.FailNow()
			}
			if !failed && step < 100 {
				t.Fatalf("the workload took only %d steps", step)
			}
		}
	}
}

func TestPowerLossAtEveryStep(t *testing.T) {
	atEveryStep(t, func(t *testing.T, seed uint64, step int) bool {
		disk := storetest.NewDisk()
		disk.FailFrom(step)
		play(t, disk, seed).verify(t, disk.LosePower(seed<<32+uint64(step)))
		return disk.Failed()
	})
}

func TestWriteErrorAtEveryStep(t *testing.T) {
	atEveryStep(t, func(t *testing.T, seed uint64, step int) bool {
		disk := storetest.NewDisk()
		disk.FailOnly(step)
		h := play(t, disk, seed)
		disk.Heal()
		h.verify(t, disk)
		return disk.Failed()
	})
}

func TestLongWorkloadMatchesTheModel(t *testing.T) {
	for name, openStore := range map[string]func(Options) (*Store, error){"durable": Open, "scratch": OpenScratch} {
		t.Run(name, func(t *testing.T) {
			for seed := range *seeds {
				synctest.Test(t, func(t *testing.T) {
					s, err := openStore(small(vfs.NewMem()))
					check(t, err)
					defer s.Close()
					w := newWorkload(seed)
					for i := range 600 {
						if do(t, s, w.fill); i%40 == 0 {
							time.Sleep(sweepInterval)
							w.verify(t, s)
						}
					}
					do(t, s, func(b *Batch) { w.commitOrRollBack(b, w.open) })
					w.verify(t, s)
					w.verifyNoLeaks(t, s)
					check(t, s.Close())
				})
			}
		})
	}
}
