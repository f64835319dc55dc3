package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

const (
	testDir      = "data"
	testQueue    = store.QueueID(1)
	testSegment  = 32 << 10
	messageBytes = 1024
)

var errKilled = errors.New("killed")

// A testGroup is some nodes on a lan and on disks in memory, under a fake clock.
// Each node that leads holds a term until that ends, as a broker would.
type testGroup struct {
	t     *testing.T
	lan   *lan
	peers map[string]string
	disks map[string]*storetest.Disk
	syncs map[string]*syncControl // of each node since its last start
	nodes map[string]*Node
	tweak func(*Options)

	leadLoops sync.WaitGroup
	mu        sync.Mutex
	terms     map[string]*Term

	sent      uint64   // the last message's number
	confirmed []uint64 // and not consumed
}

func inGroup(t *testing.T, ids string, test func(*testing.T, *testGroup)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newGroup(t, ids)) })
}

func newGroup(t *testing.T, ids string) *testGroup {
	g := &testGroup{
		t: t, lan: newLAN(), peers: peersOf(ids),
		disks: map[string]*storetest.Disk{}, syncs: map[string]*syncControl{}, nodes: map[string]*Node{}, terms: map[string]*Term{},
	}
	t.Cleanup(func() {
		g.kill(g.running()...)
		g.lan.heal()
		g.leadLoops.Wait()
		time.Sleep(time.Minute) // for Raft's listener to notice
	})
	return g
}

// peersOf makes a node of each letter.
func peersOf(ids string) map[string]string {
	peers := map[string]string{}
	for id := range strings.SplitSeq(ids, "") {
		peers[id] = id + ":7001"
	}
	return peers
}

func (g *testGroup) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *testGroup) dir(id string) store.Options {
	if g.disks[id] == nil {
		g.disks[id] = storetest.NewDisk()
	}
	log := logrus.New()
	log.SetOutput(g.t.Output())
	return store.Options{Dir: testDir, FS: g.disks[id], MemTableBytes: 128 << 10, Logger: log.WithField("node", id)}
}

func (g *testGroup) options(id string) Options {
	dir := g.dir(id)
	opts := Options{
		ID: id, Peers: maps.Clone(g.peers), Store: dir, Logger: dir.Logger, segmentBytes: testSegment,
		listen: func(address string) (net.Listener, error) { return g.lan.listen(id, address) },
		dial:   func(ctx context.Context, address string) (net.Conn, error) { return g.lan.dial(ctx, id, address) },
	}
	if g.tweak != nil {
		g.tweak(&opts)
	}
	return opts
}

func (g *testGroup) launch(id string, opts Options) error {
	g.syncs[id] = &syncControl{FS: opts.Store.FS}
	opts.Store.FS = g.syncs[id]
	n, err := Start(opts)
	if err != nil {
		return err
	}
	g.nodes[id] = n
	g.leadLoops.Go(func() {
		for {
			term, err := n.Lead(context.Background())
			if err != nil {
				return
			}
			g.setTerm(id, term)
			<-term.Done()
			g.setTerm(id, nil)
			term.Close()
		}
	})
	return nil
}

func (g *testGroup) setTerm(id string, term *Term) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.terms[id] = term; term == nil {
		delete(g.terms, id)
	}
}

func (g *testGroup) serving() map[string]*Term {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.terms)
}

func (g *testGroup) start(ids ...string) {
	g.t.Helper()
	for _, id := range ids {
		g.check(g.launch(id, g.options(id)))
	}
}

// form starts every node, and returns the leader once all are in step.
func (g *testGroup) form() string {
	g.t.Helper()
	g.start(sortedIDs(g.peers)...)
	return g.settle()
}

func (g *testGroup) running() []string { return sortedIDs(g.nodes) }

func (g *testGroup) others(ids ...string) []string {
	return slices.DeleteFunc(g.running(), func(id string) bool { return slices.Contains(ids, id) })
}

// kill cuts the power of some nodes.
func (g *testGroup) kill(ids ...string) {
	for _, id := range ids {
		g.nodes[id].fail(errKilled)
	}
	for _, id := range ids {
		g.disks[id] = g.disks[id].LosePower(g.sent)
	}
	for _, id := range ids {
		_ = g.stop(id) // errKilled, or what the test has seen already
	}
}

func (g *testGroup) stop(id string) error {
	n := g.nodes[id]
	delete(g.nodes, id)
	return n.Close()
}

func (g *testGroup) wipe(id string) {
	g.kill(id)
	delete(g.disks, id)
}

func (g *testGroup) isolate(id string) {
	for other := range g.peers {
		g.lan.stall(id, other)
		g.lan.stall(other, id)
	}
}

func (g *testGroup) await(what string, holds func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			for id, n := range g.nodes {
				g.t.Logf("%s: %+v, %v", id, n.Status(), n.Err())
			}
			g.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// leader waits for a node other than those named to serve.
func (g *testGroup) leader(except ...string) (id string, term *Term) {
	g.t.Helper()
	g.await("a leader", func() bool {
		for id, term = range g.serving() {
			if !slices.Contains(except, id) && g.nodes[id] != nil && !isClosed(term.Done()) {
				return true
			}
		}
		return false
	})
	return id, term
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// settle waits until every running node has its vote and all entries, and returns the leader.
func (g *testGroup) settle() (leader string) {
	g.t.Helper()
	g.await("all nodes to be in step", func() bool {
		leader, _ = g.leader()
		synctest.Wait()
		last := g.nodes[leader].core.Load().raft.LastIndex()
		for _, n := range g.nodes {
			if r := n.report(); r.Leader != leader || r.Role == Learner || r.Applied != last {
				return false
			}
		}
		return true
	})
	return leader
}

// stopped waits for a node to stop by itself, and returns why.
func (g *testGroup) stopped(id string) error {
	g.t.Helper()
	g.await("node "+id+" to stop", func() bool { return g.nodes[id].Err() != nil })
	return g.stop(id)
}

func (g *testGroup) wantError(err, kind error, mentions ...string) {
	g.t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		g.t.Fatalf("got error %v, want %v with %q", err, kind, mentions)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			g.t.Fatalf("got error %q, want one that mentions %q", err, text)
		}
	}
}

func body(n uint64) []byte { return bytes.Repeat(fmt.Appendf(nil, "body%04d", n%1e4), messageBytes/8) }

func message(n uint64) *openwire.Message {
	m := &openwire.Message{Kind: openwire.BytesMessage, Destination: openwire.Queue("q"), Content: body(n)}
	m.MessageID = openwire.MessageID{ProducerID: openwire.ProducerID{ConnectionID: "ID:test-1"}, ProducerSequenceID: int64(n)}
	return m
}

func ref(n uint64) store.Ref { return store.Ref{Queue: testQueue, Sequence: n, Size: messageBytes} }

// next returns a batch that sends the next message.
func (g *testGroup) next() *store.Batch {
	g.sent++
	b := new(store.Batch)
	b.PutQueue(store.Queue{ID: testQueue, Destination: openwire.Queue("q")})
	b.Add(message(g.sent), ref(g.sent))
	return b
}

func commit(c store.Committer, b *store.Batch) error {
	result := make(chan error, 1)
	c.Commit(b, func(err error) { result <- err })
	return <-result
}

// try sends messages, eight at a time, until one fails.
func (g *testGroup) try(c store.Committer, count int) (err error) {
	for ; count > 0 && err == nil; count -= 8 {
		for range min(count, 8) {
			b, n := g.next(), g.sent
			c.Commit(b, func(err error) {
				if err == nil {
					g.confirmed = append(g.confirmed, n)
				}
			})
		}
		err = commit(c, new(store.Batch))
	}
	return err
}

func (g *testGroup) send(count int) {
	g.t.Helper()
	_, term := g.leader()
	g.check(g.try(term, count))
}

// consume removes the oldest confirmed messages.
func (g *testGroup) consume(count int) {
	g.t.Helper()
	b := &store.Batch{Lazy: true}
	for _, n := range g.confirmed[:count] {
		b.Remove(ref(n))
	}
	_, term := g.leader()
	g.check(commit(term, b))
	g.confirmed = g.confirmed[count:]
}

func (g *testGroup) store(id string) *store.Store {
	return g.nodes[id].core.Load().fsm.store.Load()
}

var wholeQueue = store.Range{Queue: testQueue, Priorities: store.AllPriorities, UpTo: math.MaxUint64}

// messages also checks their bodies, and the store's count of them.
func (g *testGroup) messages(s *store.Store) (numbers []uint64) {
	g.t.Helper()
	g.check(s.Scan(wholeQueue, func(item store.Item) bool {
		if !bytes.Equal(item.Message.Content, body(item.Ref.Sequence)) {
			g.t.Errorf("message %d has the wrong body", item.Ref.Sequence)
		}
		numbers = append(numbers, item.Ref.Sequence)
		return true
	}))
	state, err := s.Recover()
	g.check(err)
	if len(state.Queues) > 0 && state.Queues[0].Counts[0] != int64(len(numbers)) {
		g.t.Errorf("the store counts %d messages and holds %d", state.Queues[0].Counts[0], len(numbers))
	}
	return numbers
}

// wantAll checks that all running nodes hold the same messages, the confirmed
// ones among them and no consumed one, and takes those as confirmed from now on.
func (g *testGroup) wantAll() {
	g.t.Helper()
	held := g.messages(g.store(g.settle()))
	for _, n := range g.confirmed {
		if _, found := slices.BinarySearch(held, n); !found {
			g.t.Fatalf("message %d was confirmed and is lost", n)
		}
	}
	for id := range g.nodes {
		if got := g.messages(g.store(id)); !slices.Equal(got, held) {
			g.t.Fatalf("node %s holds %v and the leader %v", id, got, held)
		}
	}
	g.confirmed = held
}

// wantExactly is wantAll for when no commit was in doubt.
func (g *testGroup) wantExactly() {
	g.t.Helper()
	want := g.confirmed
	if g.wantAll(); !slices.Equal(g.confirmed, want) {
		g.t.Fatalf("the nodes hold %v, want %v", g.confirmed, want)
	}
}

// files returns the content of everything on a disk, by path.
func (g *testGroup) files(disk vfs.FS, dir string) map[string]string {
	all := map[string]string{}
	names, _ := disk.List(dir) // a missing directory holds nothing
	for _, name := range names {
		path := disk.PathJoin(dir, name)
		info, err := disk.Stat(path)
		if err != nil {
			continue // a running node has deleted it
		}
		if info.IsDir() {
			maps.Copy(all, g.files(disk, path))
		} else if f, err := disk.Open(path); err == nil {
			content, err := io.ReadAll(f)
			g.check(errors.Join(err, f.Close()))
			all[path] = string(content)
		}
	}
	return all
}

// corrupt flips a bit of a message's body, in every file of a folder that holds it.
func (g *testGroup) corrupt(id, folder string, n uint64) {
	g.t.Helper()
	hits := 0
	for path, content := range g.files(g.disks[id], testDir+"/"+folder) {
		if at := strings.Index(content, string(body(n)[:64])); at >= 0 {
			g.check(g.disks[id].Corrupt(path, int64(at)))
			hits++
		}
	}
	if hits == 0 {
		g.t.Fatalf("no file in %s holds message %d", folder, n)
	}
}
