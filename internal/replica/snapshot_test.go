package replica

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/amqd/amqd/internal/store"
)

// churn passes some segments' worth of messages through the queue.
func (g *testGroup) churn(segments int) {
	g.t.Helper()
	for range segments {
		g.send(testSegment / messageBytes)
		g.consume(testSegment / messageBytes)
		time.Sleep(500 * time.Millisecond) // a survey
	}
}

func TestLogStaysBoundedAndALaggardGetsASnapshot(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		laggard := g.others(leader)[0]
		g.send(10)
		g.settle()
		g.kill(laggard)
		j := g.nodes[leader].core.Load().logStore
		_, missed := j.bounds()
		logged := func() (size int) {
			synctest.Wait()
			first, last := j.bounds()
			for index := first; index <= last; index++ {
				var l raft.Log
				g.check(j.GetLog(index, &l))
				size += len(l.Data)
			}
			return size
		}

		g.churn(2)
		if !j.holds(missed) {
			t.Error("the log was cut although little had been missed")
		}
		for i := 0; j.holds(missed); i++ {
			if g.churn(1); i > 20 {
				t.Fatalf("the log has grown to %d bytes", logged())
			}
		}
		g.start(laggard)
		g.wantExactly()
		g.churn(3)
		if size := logged(); size > 3*testSegment {
			t.Errorf("with all nodes in step the log holds %d bytes", size)
		}
		if left := g.files(g.disks[leader], testDir+"/amqd-checkpoints"); len(left) > 0 {
			t.Errorf("%d files of checkpoints are left", len(left))
		}
		g.check(g.nodes[leader].Transfer(t.Context(), laggard))
		g.send(1)
		g.wantExactly()
	})
}

func TestLogIsTrimmedAcrossRestarts(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		restless := g.others(g.form())[0]
		for range 6 {
			g.send(testSegment / messageBytes / 2)
			g.settle()
			g.check(g.stop(restless))
			g.start(restless)
		}
		g.wantExactly()
		if first, last := g.nodes[restless].core.Load().logStore.bounds(); first == foundingIndex {
			t.Errorf("after three segments the log still holds the entries from %d to %d", first, last)
		}
	})
}

// diverge stops a node whose log ends in entries that were never committed, and
// leaves the leader with only a snapshot for it, so many entries short of that end.
func (g *testGroup) diverge(short uint64) (stale string, snapshot uint64) {
	g.t.Helper()
	stale = g.form()
	g.send(3)
	g.settle()
	_, term := g.leader()
	g.isolate(stale)
	for range 12 {
		entry, err := g.next().MoveTo(nil)
		g.check(err)
		term.core.replicate(term.number, entry)
	}
	synctest.Wait()
	snapshot = term.core.raft.LastIndex() - short
	g.kill(stale)
	g.leader(stale) // who refuses what is still on its way
	g.lan.heal()

	// The next leader keeps trying a call that would cut those entries off. The one after it has none.
	g.check(g.nodes[g.settle()].Transfer(g.t.Context(), ""))
	c := g.nodes[g.settle()].core.Load()
	for c.raft.LastIndex() < snapshot {
		g.send(1)
	}
	g.check(c.raft.Snapshot().Error())
	if got := c.logStore.latestSnapshot().Index; got != snapshot {
		g.t.Fatalf("the snapshot is at %d, not %d", got, snapshot)
	}
	g.check(c.logStore.trim(snapshot))
	return stale, snapshot
}

// Raft goes on believing in a stale log after it has installed a snapshot.
func TestSnapshotOverAStaleLog(t *testing.T) {
	t.Parallel()
	for name, short := range map[string]uint64{"longer": 4, "as long": 0} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
				stale, snapshot := g.diverge(short)
				g.start(stale)
				j := g.nodes[stale].core.Load().logStore
				g.await("the snapshot", func() bool { return j.latestSnapshot().Index == snapshot })
				g.send(2)
				g.wantExactly()
				g.kill(stale)
				g.wantDetached(stale)
			})
		})
	}
}

func TestDetachIgnoresAStaleLog(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		stale, snapshot := g.diverge(4)
		g.send(1) // so that the checkpoint reaches into the stale entries
		g.isolate(stale)
		g.start(stale)
		j, last := g.nodes[stale].core.Load().logStore, body(g.sent)[:16]
		installed := func() bool { return j.latestSnapshot().Index == snapshot }
		g.lan.setTamper(func(to string, chunk []byte) {
			if at := bytes.Index(chunk, last); at >= 0 && to == stale && installed() {
				chunk[at] ^= 1 // so that no entry follows
			}
		})
		g.lan.heal()
		g.await("the snapshot", installed)
		g.kill(stale)
		g.wantDetached(stale)
	})
}

// detach returns all that it is told of as lacking or lost.
func (g *testGroup) detach(id string) (string, error) {
	var lacks string
	lost, err := Detach(g.dir(id), func(all []string) error {
		lacks = strings.Join(all, "; ")
		return nil
	})
	return lacks + lost, err
}

// wantDetached detaches a node, which must hold the confirmed messages and no others.
func (g *testGroup) wantDetached(id string) {
	g.t.Helper()
	lost, err := g.detach(id)
	g.check(err)
	s, err := store.Open(g.dir(id))
	g.check(err)
	if held := g.messages(s); lost != "" || !slices.Equal(held, g.confirmed) {
		g.t.Errorf("node %s holds %v, want %v; it lost %q", id, held, g.confirmed, lost)
	}
	g.check(s.Close())
}

func TestLateSnapshotIsNotInstalled(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		c := g.nodes[leader].core.Load()
		meta, data, err := snapshots{g.nodes[leader], c}.Open(ownSnapshot)
		g.check(err)
		defer data.Close()
		g.send(3)
		g.settle()

		to := g.nodes[g.others(leader)[0]].core.Load().self
		var resp raft.InstallSnapshotResponse
		g.check(c.transport.InstallSnapshot(to.serverID(), to.serverAddress(), &raft.InstallSnapshotRequest{
			RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax},
			SnapshotVersion: meta.Version, Term: c.leading(), LastLogIndex: meta.Index, LastLogTerm: meta.Term,
			Configuration: raft.EncodeConfiguration(meta.Configuration), Size: meta.Size,
		}, &resp, data))
		if held := g.messages(g.store(to.ID)); !resp.Success || len(held) != 3 {
			t.Errorf("the follower answered %+v and holds %v", resp, held)
		}
	})
}

func TestWhatIsGarbledOnTheWayIsSentAgain(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		victim := g.others(leader)[0]
		garbleOnce := func(act func()) {
			hit := make(chan struct{})
			g.lan.setTamper(func(to string, chunk []byte) {
				if at := bytes.Index(chunk, []byte("body0001body")); at >= 0 && to == victim && !isClosed(hit) {
					chunk[at] ^= 1
					close(hit)
				}
			})
			act()
			if g.wantExactly(); !isClosed(hit) {
				t.Fatal("nothing was garbled")
			}
		}
		garbleOnce(func() { g.send(1) })
		garbleOnce(func() {
			g.wipe(victim)
			g.start(victim)
		})
	})
}

func TestDamagedLeaderStopsAndSpreadsNothing(t *testing.T) {
	t.Parallel()
	for name, discover := range map[string]func(g *testGroup, leader string){
		"by a read": func(g *testGroup, _ string) {
			_, term := g.leader()
			g.wantError(term.Store().Scan(wholeQueue, func(store.Item) bool { return true }), nil)
			var giveUp store.Batch
			giveUp.Remove(ref(5))
			g.wantError(commit(term, &giveUp), nil)
		},
		"by a snapshot": func(g *testGroup, leader string) {
			wiped := g.others(leader)[0]
			g.wipe(wiped)
			g.start(wiped)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, "abcde", func(_ *testing.T, g *testGroup) {
				leader := g.form()
				g.send(10)
				g.settle()
				g.check(g.store(leader).Flush())
				g.corrupt(leader, "store", 5)
				discover(g, leader)
				g.wantError(g.stopped(leader), ErrDamaged, "data/store/", "empty data")
				g.wantExactly()

				g.wantError(g.launch(leader, g.options(leader)), ErrDamaged)
				delete(g.disks, leader)
				g.start(leader)
				g.wantExactly()
			})
		})
	}
}

func TestDamageIsFoundAtTheStart(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		victim := g.others(g.form())[0]
		g.send(3)
		g.settle()
		g.nodes[victim].fail(errKilled) // the process, and not the power
		running := g.disks[victim]
		f, err := running.OpenReadWrite(testDir+"/"+syncMarkFile, "")
		g.check(err)
		g.check(f.Sync())
		g.check(f.Close())
		crashed := running.LosePower(0)
		g.kill(victim)

		remove := func(name string) func() { return func() { g.check(g.disks[victim].RemoveAll(testDir + "/" + name)) } }
		for mention, damage := range map[string]func(){
			"was synced up to":  func() { g.corrupt(victim, "log", 3) }, // to Pebble, a torn write
			"log is missing":    remove("log"),
			"was flushed up to": remove("store"),
			"NODE file":         remove(identityFile),
		} {
			g.disks[victim] = crashed.LosePower(0)
			damage()
			g.wantError(g.launch(victim, g.options(victim)), ErrDamaged, mention)
		}
		g.disks[victim] = crashed.LosePower(0)
		g.corrupt(victim, "log", 3)
		if lost, err := g.detach(victim); lost == "" || err != nil {
			g.t.Errorf("detaching a log without its end reports the loss %q and the error %v", lost, err)
		}
		g.disks[victim] = crashed
		g.start(victim)
		g.wantExactly()
	})
}
