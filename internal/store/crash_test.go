package store

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/storetest"
)

// A timeline holds the model after each batch that was committed.
type timeline struct {
	states    []model
	confirmed int // index of the last state that is known to be durable
}

// play runs a workload, with a restart and a sweep, until it ends or the store fails.
func play(t *testing.T, disk vfs.FS, seed uint64) timeline {
	w := newWorkload(seed)
	h := timeline{states: []model{w.clone()}}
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

func (h *timeline) playRounds(t *testing.T, s *Store, w *workload) {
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
func (h timeline) verify(t *testing.T, disk vfs.FS) {
	s := open(t, small(disk))
	batches := len(recovered(t, s).Fingerprints)
	if batches < h.confirmed || batches >= len(h.states) {
		t.Fatalf("recovered %d batches; %d were confirmed and %d committed", batches, h.confirmed, len(h.states)-1)
	}
	h.states[batches].verify(t, s)
	h.states[batches].verifyNoLeaks(t, s)
	check(t, s.Close())
}

func TestConfirmedBatchesSurviveAFaultAtEveryStep(t *testing.T) {
	storetest.AtEveryStep(t, func(t *testing.T, seed uint64, disk *storetest.Disk, afterwards func() *storetest.Disk) {
		h := play(t, disk, seed)
		h.verify(t, afterwards())
	})
}

func TestLongWorkloadMatchesTheModel(t *testing.T) {
	for name, openStore := range map[string]func(Options) (*Store, error){"durable": Open, "scratch": OpenScratch} {
		t.Run(name, func(t *testing.T) {
			for seed := range storetest.Seeds() {
				synctest.Test(t, func(t *testing.T) {
					s, err := openStore(small(vfs.NewMem()))
					check(t, err)
					defer s.Close()
					w := newWorkload(seed)
					for i := range 200 {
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
