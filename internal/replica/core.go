package replica

import (
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
)

// A core is the Raft instance, with its log, its state machine and its transport.
type core struct {
	self      member
	raft      *raft.Raft
	logStore  *logStore
	fsm       *stateMachine
	transport *transport
	// snapshotLock keeps taking a snapshot apart from installing
	// one. Raft would let the older of the two win.
	snapshotLock chan struct{}

	callMu  sync.Mutex // guards closing, so that Raft gets no call once shutdown waits for futures
	closing bool
	futures sync.WaitGroup
}

func (n *Node) openCore() (err error) {
	c := &core{self: n.identity.Load().member(), snapshotLock: make(chan struct{}, 1)}
	c.self.Address = n.opts.Peers[c.self.ID]
	c.logStore, err = openLogStore(n, c.self)
	if err != nil {
		return err
	}
	c.fsm, err = openStateMachine(n, c.logStore)
	if err != nil {
		return errors.Join(err, c.logStore.close())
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
		MaxAppendEntries:   1, // the transport adds more, by their size
		BatchApplyCh:       true,
		NoLegacyTelemetry:  true,
		// The store is its own snapshot, and compact bounds the log, in bytes.
		NoSnapshotRestoreOnStart: true,
		SnapshotInterval:         time.Hour,
		SnapshotThreshold:        math.MaxUint64,
		TrailingLogs:             math.MaxUint64,
	}, c.fsm, c.logStore, c.logStore, snapshots{n, c}, c.transport)
	if err != nil {
		n.fail(err) // ends the listener, for which the transport waits
		return errors.Join(err, c.transport.Close(), c.fsm.close(), c.logStore.close())
	}
	c.transport.start()
	n.core.Store(c)
	n.work.Go(func() {
		<-n.Done()
		c.shutdown()
	})
	return n.Err()
}

// close needs Raft to have shut down.
func (c *core) close() error { return errors.Join(c.fsm.close(), c.logStore.close()) }

// shutdown needs the node to have stopped. Raft would never answer the futures
// that it has queued, so they come first: cut off, a leader fails them within its lease.
func (c *core) shutdown() {
	c.callMu.Lock()
	c.closing = true
	c.callMu.Unlock()
	c.futures.Wait()
	_ = c.raft.Shutdown().Error() // always nil
}

// callRaft calls Raft, and delivers the future's error or else the state machine's.
func (c *core) callRaft(call func() raft.Future) <-chan error {
	outcome := make(chan error, 1)
	c.callMu.Lock()
	if c.closing {
		c.callMu.Unlock()
		outcome <- ErrClosed
		return outcome
	}
	c.futures.Add(1)
	c.callMu.Unlock()
	future := call()
	go func() {
		defer c.futures.Done()
		err := future.Error()
		if applied, ok := future.(raft.ApplyFuture); ok && err == nil {
			err, _ = applied.Response().(error)
		}
		outcome <- err
	}()
	return outcome
}

// replicate proposes an entry. Its outcome comes once a majority has synced the
// entry and this node has applied it.
func (c *core) replicate(term uint64, entry []byte) <-chan error {
	return c.callRaft(func() raft.Future { return c.raft.ApplyLog(newCommand(term, entry), 0) })
}

// change adds a member, gives it its vote or removes it.
func (c *core) change(how raft.ConfigurationChangeCommand, m member) error {
	return <-c.callRaft(func() raft.Future {
		switch how {
		case raft.AddNonvoter:
			return c.raft.AddNonvoter(m.serverID(), m.serverAddress(), 0, 0)
		case raft.AddVoter:
			return c.raft.AddVoter(m.serverID(), m.serverAddress(), 0, 0)
		default:
			return c.raft.RemoveServer(m.serverID(), 0, 0)
		}
	})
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

// debugWriter takes Raft's log, which has a line for every failed call.
type debugWriter struct{ log logrus.FieldLogger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}
