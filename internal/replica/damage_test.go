package replica

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/engine"
)

// The others could not rebuild such a node, so it must not be told to empty its directory.
func TestDamagedSingleBrokerFoundsNoGroup(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*testGroup){
		"store": func(g *testGroup) { g.check(g.disks["b"].RemoveAll(testDir + "/store")) },
		"log":   func(g *testGroup) { g.corrupt("b", "store", g.sent) },
		"body": func(g *testGroup) {
			s, err := store.Open(g.dir("b"))
			g.check(err)
			g.check(s.Close())
			g.corrupt("b", "store", g.sent)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, "abc", func(t *testing.T, g *testGroup) {
				g.single("b", 20)
				damage(g)
				g.start("a", "c")
				g.wantRefusal("b", asIs, "is damaged", "amqd accept-loss")

				report, _, err := store.AcceptLoss(t.Context(), g.dir("b"))
				g.check(err)
				g.start("b")
				if held := g.messages(g.store(g.settle())); int64(len(held)) != report.Messages {
					t.Errorf("the group has %d messages, want the %d that were sound", len(held), report.Messages)
				}
			})
		})
	}
}

func TestDetachedNodeMissesItsStore(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		g.send(3)
		g.kill(g.running()...)
		_, err := g.detach(leader)
		g.check(err)
		g.check(g.disks[leader].RemoveAll(testDir + "/store"))
		s, err := store.Open(g.dir(leader))
		if err == nil {
			g.check(s.Close())
		}
		if _, damaged := errors.AsType[*engine.DamageError](err); !damaged {
			t.Errorf("opening the directory without its store: %v", err)
		}
	})
}

func TestVerifyFindsWhatKeepsANodeFromStarting(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		g.send(3)
		g.check(g.stop(leader))
		sound := g.disks[leader]
		for _, c := range []struct {
			want   string
			damage func()
		}{
			{"[] []", func() {}},
			{"store is damaged", func() { g.check(g.disks[leader].RemoveAll(testDir + "/store")) }},
			{"log is damaged", func() { g.check(g.disks[leader].RemoveAll(testDir + "/log")) }},
			{"NODE file", func() { g.check(removeFile(g.dir(leader), identityFile)) }},
			{"synced up to 1000", func() {
				w, _, err := openSyncMark(g.dir(leader))
				g.check(err)
				g.check(errors.Join(w.record(1000), w.file.Close()))
			}},
		} {
			g.disks[leader] = sound.LosePower(0)
			c.damage()
			before := g.files(g.disks[leader], testDir)
			report, err := Verify(t.Context(), g.dir(leader))
			g.check(err)
			if got := fmt.Sprint(report.Damage, report.Losses); !strings.Contains(got, c.want) {
				t.Errorf("verify found %s, want %q", got, c.want)
			}
			if !maps.Equal(before, g.files(g.disks[leader], testDir)) {
				t.Errorf("verify changed the disk, where it was to find %q", c.want)
			}
		}
	})
}
