package group

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errRefused = errors.New("refused")

// A recorder is a disk whose every write takes the same time.
type recorder struct {
	took   time.Duration
	groups [][]int
	began  []time.Time
}

func (r *recorder) start(t *testing.T, opts Options[int]) *Committer[int] {
	opts.Write = func(commits []Commit[int]) error {
		var batches []int
		for _, c := range commits {
			batches = append(batches, c.Batch)
		}
		r.groups = append(r.groups, batches)
		r.began = append(r.began, time.Now())
		time.Sleep(r.took)
		return nil
	}
	opts.Refuse = func([]Commit[int]) error { return errRefused }
	c := Start(opts)
	t.Cleanup(c.Close)
	return c
}

func TestAWriteWaitsBrieflyForClientsToSendAgain(t *testing.T) {
	const sync = 100 * time.Microsecond
	for _, c := range []struct {
		name           string
		took, factor   time.Duration
		told, returned int // one a microsecond
		wantGroup      int
		wantWait       time.Duration
	}{
		{"a lone client", sync, 3, 1, 1, 1, time.Microsecond},
		{"too few to wait for", sync, 3, minGatherClients - 1, minGatherClients - 1, 1, time.Microsecond},
		{"all return", sync, 3, 16, 16, 16, 16 * time.Microsecond},
		{"one stays away", sync, 3, 16, 15, 15, 3 * sync},
		{"one stays away from a slow disk", time.Second, 3, 16, 15, 15, maxGather},
		{"no gathering", sync, 0, 16, 16, 1, time.Microsecond},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk, ready := recorder{took: c.took}, make(chan struct{})
				holdBack := func() bool {
					<-ready
					return false
				}
				committer := disk.start(t, Options[int]{GatherFactor: c.factor, Background: holdBack})
				for range c.told {
					committer.Add(Commit[int]{})
				}
				close(ready)
				time.Sleep(c.took)
				answered := time.Now()
				for range c.returned {
					time.Sleep(time.Microsecond)
					committer.Add(Commit[int]{})
				}
				time.Sleep(time.Second)
				committer.Close()
				if got, waited := len(disk.groups[1]), disk.began[1].Sub(answered); got != c.wantGroup || waited != c.wantWait {
					t.Errorf("a group of %d after %v, want %d after %v", got, waited, c.wantGroup, c.wantWait)
				}
			})
		})
	}
}

func TestWhatEndsALazyCommitsWait(t *testing.T) {
	for name, c := range map[string]struct {
		next Commit[int]
		want time.Duration
	}{
		"another lazy one": {Commit[int]{Lazy: true}, lazyDelay},
		"an eager one":     {Commit[int]{}, time.Millisecond},
		"an urgent one":    {Commit[int]{Lazy: true, Urgent: true}, time.Millisecond},
		"a full group":     {Commit[int]{Lazy: true, Bytes: 9}, time.Millisecond},
		"a large one":      {Commit[int]{Lazy: true, Bytes: 10}, time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var disk recorder
				committer, added := disk.start(t, Options[int]{MaxBytes: 10}), time.Now()
				committer.Add(Commit[int]{Lazy: true, Bytes: 1})
				time.Sleep(time.Millisecond)
				committer.Add(c.next)
				time.Sleep(time.Second)
				committer.Close()
				if waited := disk.began[0].Sub(added); waited != c.want {
					t.Errorf("written after %v, want %v", waited, c.want)
				}
			})
		})
	}
}

func TestGroupsAreCutAtMaxBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := recorder{took: time.Second}
		committer := disk.start(t, Options[int]{MaxBytes: 10})
		for _, size := range []int{1, 4, 5, 6, 2, 10, 3} {
			committer.Add(Commit[int]{Batch: size, Bytes: size})
			synctest.Wait()
		}
		committer.Close()
		if got, want := fmt.Sprint(disk.groups), "[[1] [4 5 6] [2] [10] [3]]"; got != want {
			t.Errorf("wrote %s, want %s", got, want)
		}
	})
}

func TestCommitsAfterCloseAreRefusedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := recorder{took: time.Second}
		committer := disk.start(t, Options[int]{})
		var answers []string
		add := func(n int) {
			committer.Add(Commit[int]{Batch: n, Done: func(err error) { answers = append(answers, fmt.Sprint(n, err)) }})
			synctest.Wait()
		}
		add(1)
		add(2)
		go committer.Close()
		synctest.Wait()
		add(3)
		committer.Close()
		add(4)
		if want := []string{"1 <nil>", "2 <nil>", "3 refused", "4 refused"}; !slices.Equal(answers, want) {
			t.Errorf("answered %q, want %q", answers, want)
		}
		if got := fmt.Sprint(disk.groups); got != "[[1] [2]]" {
			t.Errorf("wrote %s, want only what came before Close", got)
		}
	})
}

func TestBackgroundWorkTakesTurnsWithGroupsUntilClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var disk recorder
		var steps int
		committer := disk.start(t, Options[int]{Background: func() bool {
			steps++
			time.Sleep(time.Second)
			return true
		}})
		began := time.Now()
		time.Sleep(1500 * time.Millisecond)
		committer.Add(Commit[int]{Lazy: true})
		time.Sleep(2 * time.Second)
		committer.Close()
		if waited := disk.began[0].Sub(began); waited != 2*time.Second || steps != 4 {
			t.Errorf("written after %v, and %d steps were taken; want 2s and 4", waited, steps)
		}
	})
}
