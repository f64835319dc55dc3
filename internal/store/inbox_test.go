package store

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestASyncWaitsBrieflyForClientsToSendAgain(t *testing.T) {
	const sync = 100 * time.Microsecond
	for _, c := range []struct {
		name           string
		took           time.Duration
		told, returned int // one a microsecond
		wantGroup      int
		wantWait       time.Duration
	}{
		{"a lone client", sync, 1, 1, 1, time.Microsecond},
		{"too few to wait for", sync, minGatherClients - 1, minGatherClients - 1, 1, time.Microsecond},
		{"all return", sync, 16, 16, 16, 16 * time.Microsecond},
		{"one stays away", sync, 16, 15, 15, gatherSyncs * sync},
		{"one stays away from a slow disk", time.Second, 16, 15, 15, maxGather},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := &inbox{wake: make(chan struct{}, 1)}
				for range c.told {
					in.add(commit{}, false)
				}
				in.take(nil, false)
				in.planGather(c.took)
				began := time.Now()
				go func() {
					for range c.returned {
						time.Sleep(time.Microsecond)
						in.add(commit{}, false)
					}
				}()
				group, _ := in.take(nil, false)
				if waited := time.Since(began); len(group) != c.wantGroup || waited != c.wantWait {
					t.Errorf("a group of %d after %v, want %d after %v", len(group), waited, c.wantGroup, c.wantWait)
				}
				time.Sleep(time.Second)
			})
		})
	}
}
