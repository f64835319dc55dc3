package replica

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/amqd/amqd/internal/store"
)

// churn passes some segments' worth of messages through the queue.
func (g *group) churn(segments int) {
	g.t.Helper()
	for range segments {
		g.send(testSegment / messageBytes)
		g.consume(testSegment / messageBytes)
		time.Sleep(500 * time.Millisecond) // a survey
	}
}

func TestLogStaysBoundedAndALaggardGetsASnapshot(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *group) {
		leader := g.form()
		laggard := g.others(leader)[0]
		g.send(10)
		g.settle()
		g.kill(laggard)
		j := g.nodes[leader].core.Load().journal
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

// Raft goes on believing in a longer, stale log after it has installed a snapshot.
func TestSnapshotOverALongerStaleLog(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *group) {
		old := g.form()
		g.send(3)
		g.settle()
		_, term := g.leader()
		g.isolate(old)
		for range 25 {
			entry, err := g.next().MoveTo(nil)
			g.check(err)
			term.core.replicate(term.number, entry)
		}
		leader, successor := g.leader(old)
		g.check(g.try(successor, 2))
		c := g.nodes[leader].core.Load()
		g.check(c.raft.Snapshot().Error())
		index := c.journal.latestSnapshot().Index
		g.check(c.journal.trim(index))
		if stale := term.core.raft.LastIndex(); stale <= index {
			t.Fatalf("the stale log ends at %d and the snapshot at %d", stale, index)
		}
		g.lan.heal()
		g.await("the snapshot", func() bool { return term.core.journal.latestSnapshot().Index == index })
		g.send(2)
		g.wantExactly()
		g.kill(old)
		g.start(old)
		g.wantExactly()
	})
}

func TestLateSnapshotIsNotInstalled(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *group) {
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
	inGroup(t, "abc", func(t *testing.T, g *group) {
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
	for name, discover := range map[string]func(g *group, leader string){
		"by a read": func(g *group, _ string) {
			_, term := g.leader()
			g.wantError(term.Store().Scan(wholeQueue, func(store.Item) bool { return true }), nil)
			var giveUp store.Batch
			giveUp.Remove(ref(5))
			g.wantError(commit(term, &giveUp), nil)
		},
		"by a snapshot": func(g *group, leader string) {
			wiped := g.others(leader)[0]
			g.wipe(wiped)
			g.start(wiped)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, "abcde", func(_ *testing.T, g *group) {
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
	inGroup(t, "abc", func(_ *testing.T, g *group) {
		victim := g.others(g.form())[0]
		g.send(3)
		g.settle()
		g.nodes[victim].fail(errKilled) // the process, and not the power
		running := g.disks[victim]
		f, err := running.OpenReadWrite(testDir+"/"+witnessFile, "")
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
		g.disks[victim] = crashed
		g.start(victim)
		g.wantExactly()
	})
}
