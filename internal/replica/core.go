package replica

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
)

// maxEntriesPerCall bounds one call to a follower, at about 16 MiB.
const maxEntriesPerCall = 32

// diskPatience is how long one write may take. A leader's heartbeats go on while
// its disk hangs, so without a limit nobody would replace it.
const diskPatience = 30 * time.Second

// A core is Raft with what it stands on.
type core struct {
	self      member
	raft      *raft.Raft
	journal   *journal
	machine   *machine
	transport *transport
	stopped   chan struct{} // closed when the node stops
	// snapshotting is a lock that keeps taking a snapshot apart from installing
	// one. Raft would let the older of the two win.
	snapshotting chan struct{}
}

func (n *Node) openCore() (err error) {
	c := &core{self: n.identity.Load().member(), stopped: make(chan struct{}), snapshotting: make(chan struct{}, 1)}
	c.self.Address = n.opts.Peers[c.self.ID]
	if c.journal, err = openJournal(n, c.self); err != nil {
		return err
	}
	if c.machine, err = openMachine(n, c.journal); err != nil {
		return errors.Join(err, c.journal.close())
	}
	logger := hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Info, DisableTime: true, Output: debugWriter{n.log}})
	c.transport = newTransport(n, c, logger)
	timeout := n.opts.ElectionTimeout
	c.raft, err = raft.NewRaft(&raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            c.self.serverID(),
		Logger:             logger,
		HeartbeatTimeout:   timeout,
		ElectionTimeout:    timeout,
		LeaderLeaseTimeout: timeout,
		CommitTimeout:      timeout / 5,
		MaxAppendEntries:   maxEntriesPerCall,
		BatchApplyCh:       true,
		NoLegacyTelemetry:  true,
		// The store is its own snapshot, and compact bounds the log, in bytes.
		NoSnapshotRestoreOnStart: true,
		SnapshotInterval:         time.Hour,
		SnapshotThreshold:        math.MaxUint64,
		TrailingLogs:             math.MaxUint64,
	}, c.machine, c.journal, c.journal, snapshots{n, c}, c.transport)
	if err != nil {
		n.fail(err) // ends the listener, for which the transport waits
		return errors.Join(err, c.transport.Close(), c.machine.close(), c.journal.close())
	}
	c.transport.start()
	n.core.Store(c)
	n.work.Go(func() {
		<-n.Done()
		close(c.stopped)
		_ = c.raft.Shutdown().Error() // always nil
	})
	return n.Err()
}

// close needs Raft to have shut down.
func (c *core) close() error { return errors.Join(c.machine.close(), c.journal.close()) }

// await waits for a future, or for the node to stop. Raft never answers a future
// that is queued when it shuts down, and leaves this field, which would, unset.
func (c *core) await(f raft.Future) error {
	if v := reflect.ValueOf(f); v.Kind() == reflect.Pointer {
		v.Elem().FieldByName("ShutdownCh").Set(reflect.ValueOf(c.stopped))
	}
	return f.Error()
}

// leading returns the Raft term in which this node leads, or 0.
func (c *core) leading() uint64 {
	if term := c.raft.CurrentTerm(); c.raft.State() == raft.Leader && c.raft.CurrentTerm() == term {
		return term
	}
	return 0
}

// leader returns the zero member if none is known.
func (c *core) leader() member {
	address, _ := c.raft.LeaderWithID()
	return parseServerAddress(address)
}

// members is empty until a new node has received its first snapshot.
func (c *core) members() members { return membersOf(c.raft.GetConfiguration().Configuration()) }

func (c *core) role() Role {
	switch self, _ := c.members().find(c.self); {
	case c.raft.State() == raft.Leader:
		return Leader
	case !self.Voter:
		return Learner
	case c.raft.State() == raft.Follower:
		return Follower
	default:
		return Candidate
	}
}

// checkDisk is called once in every interval.
func (c *core) checkDisk(interval time.Duration) error {
	if c.journal.pulse.stalled(interval) || c.machine.pulse.stalled(interval) {
		return fmt.Errorf("the disk of node %q has not finished a write in %v", c.self.ID, diskPatience)
	}
	return cmp.Or(c.journal.log.Err(), c.machine.store.Load().Err())
}

// A pulse shows whether one writer is stuck.
type pulse struct {
	beats atomic.Uint64 // odd during a write

	// The rest belongs to the caller of stalled.
	seen  uint64
	still time.Duration
}

func (p *pulse) beat() { p.beats.Add(1) }

// stalled adds up intervals rather than read the clock, which also runs while
// the process is suspended.
func (p *pulse) stalled(interval time.Duration) bool {
	if beats := p.beats.Load(); beats != p.seen || beats%2 == 0 {
		p.seen, p.still = beats, 0
	} else {
		p.still += interval
	}
	return p.still >= diskPatience
}

// debugWriter takes Raft's log, which has a line for every failed call.
type debugWriter struct{ log logrus.FieldLogger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}
