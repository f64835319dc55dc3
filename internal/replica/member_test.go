package replica

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/store"
)

func TestWipedNodeRejoinsWithoutAVote(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		behind, wiped := g.others(leader)[0], g.others(leader)[1]
		group := g.nodes[leader].Status().Group
		g.kill(behind)
		g.send(5)

		// Of the two that had those messages, one forgets and one is away.
		g.wipe(wiped)
		g.kill(leader)
		g.start(behind, wiped)
		time.Sleep(10 * time.Second)
		if serving := g.serving(); len(serving) > 0 {
			t.Fatalf("%v serves without the confirmed messages", serving)
		}

		g.start(leader)
		var roles []Role
		g.await("the vote", func() bool {
			roles = slices.Compact(append(roles, g.nodes[wiped].Status().Role))
			return roles[len(roles)-1] == Follower
		})
		if status := g.nodes[wiped].Status(); !slices.Equal(roles, []Role{Joining, Learner, Follower}) || status.Group != group {
			t.Errorf("it went through %v to %+v", roles, status)
		}
		g.wantExactly()
		g.kill(leader)
		g.send(1)
		g.wantExactly()
	})
}

func TestNodeRestartedJustAfterItsAdmissionGetsItsVote(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		leader := g.form()
		wiped := g.others(leader)[0]
		g.send(5)
		g.wipe(wiped)

		// It had named its new disk, and died before it heard that the leader took it in.
		g.check(writeIdentity(g.dir(wiped), &identity{ID: wiped, Disk: "new"}))
		n := g.nodes[leader]
		g.check(n.addNonvoter(n.core.Load(), member{ID: wiped, Disk: "new", Address: g.peers[wiped]}))

		g.start(wiped)
		g.await("the vote", func() bool { return g.nodes[wiped].Status().Role == Follower })
		g.wantExactly()
	})
}

func TestWipedMajorityFoundsNoSecondGroup(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		g.form()
		g.send(40)
		g.consume(3)
		g.settle()
		g.kill("c")
		g.wipe("a")
		g.wipe("b")
		wantNoGroup := func() {
			time.Sleep(3 * time.Second)
			if role := g.nodes["a"].Status().Role; role != Joining || len(g.serving()) > 0 {
				t.Fatalf("node a is %s, and %v serves", role, g.serving())
			}
		}
		g.start("a", "b")
		wantNoGroup()
		g.start("c")
		wantNoGroup()
		for id, n := range g.nodes { // the empty ones too must point to the survivor
			for _, m := range n.Status().Members {
				if survivor := m.ID == "c"; m.Voter != survivor || (m.Lag == 0) != survivor {
					t.Errorf("node %s sees %+v", id, m)
				}
			}
		}

		// The repair: the survivor leaves its group, and founds another with its messages.
		g.kill("c")
		g.wantError(CheckSingle(g.dir("c")), nil, `node "c" of group`, "amqd cluster detach")
		g.wantDetached("c")
		g.check(CheckSingle(g.dir("c")))
		_, err := g.detach("c")
		g.wantError(err, nil, "not in a group")
		g.start("c")
		g.wantExactly()
	})
}

func TestDetachSavesWhatComesBeforeABadEntry(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		for range 3 {
			g.send(1)
		}
		g.settle()
		rotten := g.others(leader)[0]
		g.check(g.stop(rotten)) // flushes its store
		g.start(rotten)
		g.send(1)
		g.settle()
		g.kill(rotten)
		log, err := openLog(g.dir(rotten)) // moves the last entry to where damage is no torn write
		g.check(err)
		g.check(log.Close())
		g.corrupt(rotten, "log", 4)

		var impossible store.Batch
		impossible.Link(7, ref(7))
		_, term := g.leader()
		entry, err := impossible.MoveTo(nil)
		g.check(err)
		g.wantError(<-term.core.replicate(term.number, entry), nil) // past the term, which would refuse it
		g.wantError(g.stopped(leader), store.ErrImpossible)

		for id, saved := range map[string][]uint64{rotten: g.confirmed[:3], leader: g.confirmed} {
			lost, err := g.detach(id)
			g.check(err)
			s, err := store.Open(g.dir(id))
			g.check(err)
			if held := g.messages(s); lost == "" || !slices.Equal(held, saved) {
				t.Errorf("node %s holds %v, and lost %q", id, held, lost)
			}
			g.check(s.Close())
		}
	})
}

func TestDetachTellsWhatIsMissing(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		victim := g.others(g.form())[0]
		g.send(3)
		g.settle()
		g.kill(victim)
		crashed := g.disks[victim]
		without := func(names ...string) {
			g.disks[victim] = crashed.LosePower(0)
			for _, name := range names {
				g.check(g.disks[victim].RemoveAll(testDir + "/" + name))
			}
		}
		wantWarning := func(mention string) {
			t.Helper()
			_, err := Detach(g.dir(victim), func(lacks []string) error { return fmt.Errorf("no, as it lacks %q", lacks) })
			g.wantError(err, nil, mention)
			g.wantError(CheckSingle(g.dir(victim)), nil, "belongs to node")
		}

		without("store")
		wantWarning("no copy of the group's store")
		g.check(seedStore(g.dir(victim), 0)) // as before its first snapshot
		wantWarning("no copy of the group's store")
		without("log", syncMarkFile)
		wantWarning("its log is damaged or incomplete")
		for mention, change := range map[string]func(*identity){
			"it had no vote":   func(id *identity) { id.Members = nil },
			"7.sst is corrupt": func(id *identity) { id.Damage = "7.sst is corrupt" },
		} {
			without()
			id, err := readIdentity(g.dir(victim))
			g.check(err)
			change(id)
			g.check(writeIdentity(g.dir(victim), id))
			wantWarning(mention)
		}

		// Without consent, the node can still go back.
		without()
		wantWarning("lacks []")
		g.start(victim)
		g.wantExactly()
	})
}

// single gives a node the store of a single broker.
func (g *testGroup) single(id string, messages int) {
	s, err := store.Open(g.dir(id))
	g.check(err)
	g.check(g.try(s, messages))
	time.Sleep(2 * time.Second) // for the record of what was confirmed to be synced
	crashed := g.disks[id].LosePower(0)
	g.check(s.Close())
	g.disks[id] = crashed
}

func TestSingleBrokerBecomesTheFirstNode(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		g.single("b", 20)
		g.form()
		g.consume(2)
		g.kill("b")
		g.send(2)
		g.wantExactly()
	})
}

func TestOperatorsCommands(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		ctx := t.Context()
		leader := g.form()
		follower := g.others(leader)[0]
		g.send(5)
		g.check(g.nodes[follower].Transfer(ctx, follower))
		if got := g.settle(); got != follower {
			t.Fatalf("node %s leads, not %s", got, follower)
		}
		a := g.nodes["a"]
		g.wantError(a.Transfer(ctx, "x"), nil, `no node "x"`)
		g.wantError(a.Remove(ctx, "x"), nil, `no node "x"`)
		g.wantError(a.Add(ctx, "b", "x:1"), nil, `"b" is in the group already`)
		g.wantError(a.Add(ctx, "x", "b:7001"), nil, `"b" is in the group already`)
		g.wantError(a.Add(ctx, "d", "d:7001"), nil, `start node "d"`)

		g.peers = peersOf("abcde")
		g.start("d", "e")
		time.Sleep(time.Second)
		for _, m := range g.nodes["d"].Status().Members {
			if member := m.ID < "d"; m.Voter != member || (m.Lag == 0) != member {
				t.Errorf("a node that is yet to be added sees %+v", m)
			}
		}
		g.wantError(a.Add(ctx, "x", "d:7001"), nil, `has the id "d"`)
		g.check(a.Add(ctx, "d", "d:7001"))
		g.check(a.Add(ctx, "e", "e:7001"))
		g.wantExactly()

		// A node starts with the settings it had, or with the group's new ones.
		for _, ids := range []string{"abc", "abcde"} {
			g.check(g.stop("a"))
			g.peers = peersOf(ids)
			g.start("a")
			g.settle()
		}

		leader = g.settle()
		g.check(g.nodes[leader].Remove(ctx, leader))
		g.wantError(g.stopped(leader), ErrRemoved)
		leader = g.settle()
		down, up := g.others(leader)[0], g.others(leader)[1]
		g.kill(down)
		time.Sleep(time.Second)
		n := g.nodes[leader]
		g.wantError(n.Transfer(ctx, down), nil, "cannot lead")
		g.check(n.Remove(ctx, up))
		g.wantError(g.stopped(up), ErrRemoved)
		g.wantError(n.Remove(ctx, g.others(leader)[0]), nil, "no majority")
		g.check(n.Remove(ctx, down))
		g.wantError(n.Remove(ctx, g.others(leader)[0]), nil, "one voter")
		g.send(1)
		g.wantExactly()
	})
}

func TestStatusShowsLagAndSilence(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		leader := g.form()
		slow := g.others(leader)[0]
		member := func() Member {
			time.Sleep(3 * time.Second)
			members := g.nodes[leader].Status().Members
			return members[slices.IndexFunc(members, func(m Member) bool { return m.ID == slow })]
		}
		c := g.nodes[slow].core.Load()
		g.lan.setTamper(func(to string, chunk []byte) {
			if at := bytes.Index(chunk, []byte("body0001")); to == slow && at >= 0 {
				chunk[at] ^= 1 // so that it can take no entry
			}
		})
		g.send(1)
		if m := member(); m.Lag != 1 || !m.Voter || c.role() != Follower || g.nodes[slow].Status().Lag != 1 {
			t.Errorf("the leader sees %+v, and the follower %+v", m, g.nodes[slow].Status())
		}
		g.kill(slow)
		if m := member(); m.Role != Unreachable || m.Problem != errConnectionRefused.Error() || !m.Voter {
			t.Errorf("the leader sees %+v", m)
		}
	})
}

// After a lost majority, lag is what tells the operator which survivor to keep.
func TestLagWithoutALeaderComparesLogs(t *testing.T) {
	t.Parallel()
	inGroup(t, "abcde", func(t *testing.T, g *testGroup) {
		g.form()
		g.kill("e")
		g.settle()
		g.send(3)
		g.settle()
		g.kill(g.running()...)
		g.start("d", "e")
		time.Sleep(2 * time.Second)
		for id, n := range g.nodes {
			if members := n.Status().Members; members[3].Lag != 0 || members[4].Lag == 0 {
				t.Errorf("node %s sees %+v", id, members[3:])
			}
		}
		g.kill("d")
		g.wantDetached("d")
	})
}

// wantRefusal starts a node, which must stop by itself and leave its disk as it was.
func (g *testGroup) wantRefusal(id string, change func(*Options), mentions ...string) {
	g.t.Helper()
	opts := g.options(id)
	change(&opts)
	before := g.files(opts.Store.FS, testDir)
	err := g.launch(id, opts)
	if err == nil {
		err = g.stopped(id)
	}
	g.wantError(err, ErrRefused, mentions...)
	if !maps.Equal(before, g.files(opts.Store.FS, testDir)) {
		g.t.Errorf("the disk has changed, though %v", err)
	}
}

func asIs(*Options) {}

func TestRefusalsBeforeThereIsAGroup(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		g.single("a", 3)
		g.start("a", "b")
		g.wantRefusal("c", func(o *Options) { o.Peers["c"] = "c:7002"; o.Listen = "c:7001" }, "c: c:7002", "c: c:7001")
		g.wantRefusal("c", func(o *Options) { o.ID, o.Listen = "b", "c:7001" }, `node "b"`)
		opts := g.options("c")
		opts.ID = "b"
		g.wantError(g.launch("c", opts), nil, `node "b"`, "same id")

		confirmed := g.confirmed
		g.single("c", 1)
		g.confirmed = confirmed
		g.check(g.launch("c", g.options("c")))
		g.wantError(g.stopped("c"), ErrRefused, "a and c each hold")
		g.kill("a")
		delete(g.disks, "c")
		g.start("a", "c")
		g.wantExactly()
	})
}

func TestRefusalsByAGroup(t *testing.T) {
	t.Parallel()
	inGroup(t, "abc", func(_ *testing.T, g *testGroup) {
		g.form()
		g.kill(g.running()...)
		foreign := g.disks["c"]
		clear(g.disks)
		g.form()
		g.send(3)
		g.check(g.stop("c"))
		own := g.disks["c"]
		g.settle()

		g.wantRefusal("c", func(o *Options) { o.Peers["d"] = "d:7001" }, "d: d:7001", "make them the same")
		g.wantRefusal("c", func(o *Options) { o.ID = "b" }, `belongs to node "c"`)
		g.disks["c"] = foreign
		g.wantRefusal("c", asIs, "but its peers are group "+g.nodes["a"].Status().Group)
		delete(g.disks, "c")
		g.wantRefusal("c", func(o *Options) { o.Peers["d"] = "d:7001" }, "d: d:7001")
		g.wantRefusal("c", func(o *Options) { o.Peers["b"] = "b:7002" }, "b: b:7002")
		g.wantRefusal("c", func(o *Options) { o.ID, o.Listen = "b", "x:1" }, `the id "b" is taken`)
		confirmed := g.confirmed
		g.single("c", 1)
		g.confirmed = confirmed
		g.wantRefusal("c", asIs, "store of a single broker")

		g.disks["c"] = own
		g.start("c")
		g.wantExactly()
	})
}
