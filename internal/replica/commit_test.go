package replica

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

func TestGroupFormsOnlyWhenAllAreThere(t *testing.T) {
	t.Parallel()
	inGroup(t, "abcde", func(t *testing.T, g *testGroup) {
		g.start("a", "b", "c", "d")
		time.Sleep(2 * time.Second)
		if status := g.nodes["a"].Status(); status.Role != Joining || status.Members[4].Role != Unreachable {
			t.Fatalf("without its last node the group is at %+v", status)
		}
		g.start("e")
		leader, _ := g.leader()
		if voters := slices.DeleteFunc(g.nodes[leader].core.Load().members(), func(m member) bool { return !m.Voter }); len(voters) != 5 {
			t.Fatalf("the first term began with the voters %v", voters)
		}
		g.send(20)
		g.kill(leader, g.others(leader)[0])
		g.consume(5)
		g.wantExactly()
	})
}

func TestCommitsShareEntriesAndOneSyncOnEachNode(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		g.tweak = func(o *Options) { o.segmentBytes, o.Store.MemTableBytes = 1<<20, 1<<20 }
		leader := g.form()
		_, term := g.leader()
		syncs := map[string]int{}
		for id, disk := range g.disks {
			syncs[id] = disk.Syncs()
		}
		for range 10 {
			g.send(1)
			g.settle()
		}
		for id, disk := range g.disks {
			if got := disk.Syncs() - syncs[id]; got != 10 {
				t.Errorf("node %s synced %d times for 10 commits", id, got)
			}
		}

		before := term.core.raft.LastIndex()
		g.isolate(leader)
		var order []int
		for i := range 100 {
			term.Commit(g.next(), func(err error) {
				if order = append(order, i); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		if len(order) > 0 || term.Store().Backlog() < 100*messageBytes {
			t.Fatalf("with no follower, %d commits are done and the backlog is %d", len(order), term.Store().Backlog())
		}
		g.lan.heal()
		g.check(commit(term, new(store.Batch)))
		if entries := term.core.raft.LastIndex() - before; entries > 2 || len(order) != 100 || !slices.IsSorted(order) {
			t.Errorf("100 commits took %d entries, and were done in the order %v", entries, order)
		}
		if backlog := term.Store().Backlog(); backlog != 0 {
			t.Errorf("the backlog stays at %d", backlog)
		}
	})
}

func TestLeaderWithoutMajorityConfirmsNothing(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(g *testGroup, leader, other string){
		"deaf":     func(g *testGroup, leader, other string) { g.lan.stall(other, leader) },
		"mute":     func(g *testGroup, leader, other string) { g.lan.stall(leader, other) },
		"isolated": func(g *testGroup, leader, _ string) { g.isolate(leader) },
	} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, "abc", func(t *testing.T, g *testGroup) {
				old := g.form()
				_, term := g.leader()
				g.send(3)
				for _, other := range g.others(old) {
					cut(g, old, other)
				}
				g.wantError(g.try(term, 8), ErrDeposed)
				if len(g.confirmed) != 3 || !isClosed(term.Done()) {
					t.Fatalf("confirmed %v; the term is over: %v", g.confirmed, isClosed(term.Done()))
				}
				_, successor := g.leader(old)
				g.check(g.try(successor, 3))
				g.lan.heal()
				g.wantAll()
				g.wantError(commit(term, g.next()), nil)
				g.wantExactly()
			})
		})
	}
}

// Raft reads a call's entries first and its commit index last, and may step down in between.
func TestDeposedLeaderCommitsNothingOnItsLastFollower(t *testing.T) {
	t.Parallel()
	inGroup(t, "abcde", func(_ *testing.T, g *testGroup) {
		old := g.form()
		_, term := g.leader()
		loyal := g.nodes[g.others(old)[0]].core.Load()
		for _, other := range g.others(old, loyal.self.ID) {
			for _, id := range []string{old, loyal.self.ID} {
				g.lan.stall(id, other)
				g.lan.stall(other, id)
			}
		}
		g.wantError(g.try(term, 1), ErrDeposed)
		_, successor := g.leader(old)
		g.check(g.try(successor, 1))

		late := raft.AppendEntriesRequest{
			Term: term.number, PrevLogEntry: term.core.raft.LastIndex(), PrevLogTerm: term.number,
			LeaderCommitIndex: successor.core.raft.CommitIndex(),
		}
		err := term.core.transport.AppendEntries(loyal.self.serverID(), loyal.self.serverAddress(), &late, new(raft.AppendEntriesResponse))
		g.lan.heal()
		g.wantExactly()
		g.wantError(err, ErrDeposed)
	})
}

func TestOneBrokenLinkChangesNothing(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		_, term := g.leader()
		g.lan.stall(leader, g.others(leader)[0])
		time.Sleep(10 * time.Second)
		g.check(g.try(term, 3))
		g.lan.heal()
		healed := time.Now()
		g.wantExactly()
		if took := time.Since(healed); took > time.Second || isClosed(term.Done()) {
			t.Errorf("catching up took %v; the term is over: %v", took, isClosed(term.Done()))
		}
	})
}

func TestCleanStopHandsOver(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		g.send(3)
		began := time.Now()
		g.check(g.stop(leader))
		g.leader(leader)
		if took := time.Since(began); took >= 500*time.Millisecond {
			t.Errorf("the next term began after %v, as if by a timeout", took)
		}
		g.wantExactly()
	})
}

func TestEntryOfAnOlderTermHasNoEffect(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		g.form()
		_, term := g.leader()
		entry, err := g.next().MoveTo(nil)
		g.check(err)
		g.wantError(<-term.core.replicate(term.number-1, entry), ErrDeposed)
		g.wantExactly()
	})
}

// A node that wins leadership back can log its old broker's entry, whose answer
// then waits for the machine while the machine waits for that broker.
func TestEvictionEndsCommitsInFlight(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		g.form()
		_, term := g.leader()
		old := newTerm(term.core, term.number-1)
		term.core.fsm.activeTerm.Store(old)
		result := make(chan error, 1)
		old.Commit(g.next(), func(err error) { result <- err })
		go old.Close()
		select {
		case err := <-result:
			g.wantError(err, ErrDeposed)
		case <-time.After(time.Second):
			t.Fatal("the commit hangs")
		}
		g.send(1)
		g.wantExactly()
	})
}

func TestVoteIsRecordedWhole(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		c, key := g.nodes[leader].core.Load(), []byte("LastVoteTerm")
		won := c.leading()
		g.check(c.logStore.SetUint64(key, won+1)) // half of the next vote
		g.kill(g.running()...)
		g.start(leader)
		if term, err := g.nodes[leader].core.Load().logStore.GetUint64(key); term != won || err != nil {
			t.Errorf("its vote for itself in term %d now stands for term %d (%v)", won, term, err)
		}
	})
}

func TestStagedMessagesFollowTheLeader(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		_, term := g.leader()
		const open, prepared, abandoned = 100, 101, 102
		b := g.next()
		for _, id := range []store.BodyID{open, prepared, abandoned} {
			b.Stage(id, message(uint64(id)))
		}
		b.PutBranch(store.Branch{XID: openwire.XATransactionID{GlobalID: "x"}, Sends: []store.StagedSend{{Body: prepared}}})
		b.Remember(store.Fingerprint{1})
		g.check(commit(term, b))
		g.settle()

		// A follower's restart must not drop what the leader's transaction will link.
		follower := g.others(leader)[0]
		g.check(g.stop(follower))
		g.start(follower)
		b.Link(open, ref(open))
		g.check(commit(term, b))
		g.confirmed = []uint64{1, open}
		g.wantExactly()

		g.kill(leader)
		_, term = g.leader(leader)
		state, err := term.Store().Recover()
		g.check(err)
		left, err := term.Store().Abandoned()
		g.check(err)
		if len(state.Branches) != 1 || len(state.Fingerprints) != 1 || !left.Empty() {
			t.Fatalf("the next leader has %+v; it freed the abandoned message: %v", state, left.Empty())
		}
		b.Link(prepared, ref(prepared))
		g.check(commit(term, b))
		g.confirmed = append(g.confirmed, prepared)
		g.wantExactly()
	})
}

// Raft reads the entry before in every call, even while it is idle.
func TestLargeEntryIsNotReadBack(t *testing.T) {
	t.Parallel()
	var j logStore
	for index := uint64(1); index <= 3; index++ {
		j.cacheEntries([]*raft.Log{{Index: index, Data: make([]byte, recentBytes+1)}})
		if j.findRecent(index) == nil || index > 1 && j.findRecent(index-1) == nil || len(j.recent) > 2 {
			t.Fatalf("after %d large entries, %d are in memory", index, len(j.recent))
		}
	}
}

func TestCallsAreFilledByBytes(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		g.tweak = func(o *Options) { o.segmentBytes = defaultSegmentBytes }
		g.form()
		_, term := g.leader()
		first := term.core.raft.LastIndex()
		b := g.next()
		for g.confirmed = []uint64{1}; b.Len() <= 2*appendBufferBytes; g.confirmed = append(g.confirmed, g.sent) {
			g.sent++
			b.Add(message(g.sent), ref(g.sent))
		}
		g.check(commit(term, b))
		g.send(1)
		g.wantExactly()
		for size, want := range map[int]int{0: 3, callBytes - 1: 2, callBytes: 1} {
			req := raft.AppendEntriesRequest{Term: term.number, Entries: []*raft.Log{{Index: first, Data: make([]byte, size)}}}
			if term.core.transport.addEntries(&req); len(req.Entries) != want {
				t.Errorf("a call that began with %d bytes has %d entries, want %d", size, len(req.Entries), want)
			}
		}
	})
}

func TestWaitingClientsShareAnEntry(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		g.form()
		_, term := g.leader()
		const clients, sends = 8, 10
		for _, id := range g.running() {
			g.syncs[id].slow.Store(true)
			defer g.syncs[id].slow.Store(false) // Pebble closes under a mutex, which holds the clock
		}
		before := term.core.raft.LastIndex()
		var all sync.WaitGroup
		for client := range clients {
			all.Go(func() {
				for range sends {
					time.Sleep(time.Duration(client) * slowSync / clients / 2)
					var b store.Batch
					b.SetFloor(testQueue, 0)
					if err := commit(term, &b); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		if entries := term.core.raft.LastIndex() - before; entries > sends+2 {
			t.Errorf("%d sends of each of %d clients took %d entries", sends, clients, entries)
		}
	})
}

// Raft counts an entry as soon as it is written, on the leader and on the followers.
func TestConfirmationWaitsForSyncsThatOverlap(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		_, term := g.leader()
		for _, held := range [][]string{{leader}, g.others(leader)} {
			release := make(chan struct{})
			for _, id := range held {
				g.syncs[id].held.Store(&release)
			}
			done := make(chan error, 1)
			term.Commit(g.next(), func(err error) { done <- err })
			g.confirmed = append(g.confirmed, g.sent)
			time.Sleep(time.Second)
			index := term.core.raft.LastIndex()
			for id, n := range g.nodes {
				if r := n.core.Load().raft; r.LastIndex() != index || r.CommitIndex() >= index || len(done) > 0 {
					t.Errorf("while %v sync entry %d, node %s has logged %d and committed %d; confirmed: %v",
						held, index, id, r.LastIndex(), r.CommitIndex(), len(done) > 0)
				}
			}
			close(release)
			g.check(<-done)
			g.wantExactly()
		}
	})
}

func TestImpossibleBatchEndsOnlyItsTerm(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		g.form()
		g.send(2)
		_, term := g.leader()
		b := g.next()
		b.Link(7, ref(7))
		g.wantError(commit(term, b), store.ErrImpossible)
		g.wantError(commit(term, g.next()), nil)
		g.send(1)
		g.wantExactly()
		for id, n := range g.nodes {
			if n.Err() != nil {
				t.Errorf("node %s has stopped: %v", id, n.Err())
			}
		}
	})
}

func TestStopAnswersEveryFuture(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		leader := g.form()
		_, term := g.leader()
		release := make(chan struct{})
		g.syncs[leader].held.Store(&release)
		var outcomes []<-chan error
		for range 3 { // one is being synced, one waits for that, and one is still in Raft's queue
			outcomes = append(outcomes, term.core.replicate(term.number, nil))
			synctest.Wait()
		}
		g.nodes[leader].fail(errKilled)
		synctest.Wait()
		close(release)
		g.kill(leader)
		for _, outcome := range append(outcomes, term.core.replicate(term.number, nil)) {
			g.wantError(<-outcome, nil)
		}
	})
}

func TestFullFollowerHoldsBackNewMessages(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		g.tweak = func(o *Options) { o.Store.ReserveBytes = 8 << 20 }
		leader := g.form()
		full := g.others(leader)[0]
		_, term := g.leader()
		g.send(3)
		isFull := func() bool { return term.Store().Full() != nil }
		hasRoom := func() bool { return !isFull() }

		g.disks[full].SetCapacity(g.disks[full].Used() + 6<<20)
		g.await("a refusal", isFull)
		g.wantError(term.Store().Full(), store.ErrDiskFull, fmt.Sprintf("on node %q", full))
		for _, m := range g.nodes[leader].Status().Members {
			if strings.Contains(m.Problem, "disk is full") != (m.ID == full) {
				t.Errorf("the leader sees %+v", m)
			}
		}
		g.consume(2)
		g.wantExactly()
		g.disks[full].SetCapacity(1 << 30)
		g.await("room", hasRoom)

		g.disks[full].SetCapacity(g.disks[full].Used() + 6<<20)
		g.await("a refusal", isFull)
		g.check(g.stop(full))
		g.await("room without that node", hasRoom)
	})
}

func TestStalledDiskIsNoticed(t *testing.T) {
	t.Parallel()
	var p writeWatchdog
	stalledWithin := func(d time.Duration) (stalled bool) {
		for range d / time.Second {
			p.observe(time.Second)
			stalled = p.stalled()
		}
		return stalled
	}
	if stalledWithin(2 * diskTimeout) {
		t.Error("an idle disk counts as stalled")
	}
	p.begin()
	if stalledWithin(diskTimeout/2) || !stalledWithin(diskTimeout) {
		t.Error("a write is not given exactly its time")
	}
	p.end()
	p.begin()
	if stalledWithin(diskTimeout / 2) {
		t.Error("the next write is not given its own time")
	}
}
