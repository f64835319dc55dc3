package replica

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/amqd/amqd/internal/store"
)

// entryOverhead stands for what an entry costs beside its data, so that many
// small ones also make a segment.
const entryOverhead = 256

// A stateMachine applies committed entries to the store.
//
// The store may be ahead of what Raft thinks applied, after a restart or a
// snapshot. It knows its own index, and entries up to that are passed over.
type stateMachine struct {
	node           *Node
	logStore       *logStore
	store          atomic.Pointer[store.Store] // replaced by a snapshot
	activeTerm     atomic.Pointer[Term]        // the latest term whose broker has read the store
	watchdog       writeWatchdog
	segmentApplied chan struct{}                // another segment of the log has been applied
	received       atomic.Pointer[snapshotMeta] // describes the files that wait beside the store

	// The rest belongs to Raft's goroutine for the state machine.
	applied uint64
	segment int64 // bytes since segmentApplied was last signalled
}

var _ raft.BatchingFSM = (*stateMachine)(nil)

// seedStore makes the store, with whatever messages it holds, a group's first snapshot.
func seedStore(dir store.Options, index uint64) error {
	s, err := store.OpenReplica(dir)
	if err != nil {
		return err
	}
	return cmp.Or(s.Apply(index, nil), s.Close()) // which flushes
}

func openStateMachine(n *Node, j *logStore) (*stateMachine, error) {
	m := &stateMachine{node: n, logStore: j, segmentApplied: make(chan struct{}, 1)}
	if err := store.ResumeInstall(n.opts.Store); err != nil {
		return nil, err
	}
	return m, m.open(j.latestSnapshot().Index)
}

// open opens the store, which must have every entry up to an index.
func (m *stateMachine) open(index uint64) error {
	s, err := store.OpenReplica(m.node.opts.Store)
	if err != nil {
		return err
	}
	s.ShareDiskWithLog(m.logStore.log.db)
	m.applied, err = s.Applied()
	if err == nil && m.applied < index {
		err = m.node.damaged(fmt.Sprintf("its store ends at entry %d, but was flushed up to %d", m.applied, index))
	}
	if err != nil {
		return errors.Join(err, s.Close())
	}
	m.store.Store(s)
	return nil
}

func (m *stateMachine) close() error { return m.store.Load().Close() }

// Apply implements [raft.FSM].
func (m *stateMachine) Apply(l *raft.Log) any { return m.ApplyBatch([]*raft.Log{l})[0] }

// ApplyBatch implements [raft.BatchingFSM]. Each result is an error or nil.
func (m *stateMachine) ApplyBatch(logs []*raft.Log) []any {
	if t := m.activeTerm.Load(); t != nil && t.number < logs[len(logs)-1].Term {
		m.endActiveTerm()
	}
	err := m.logStore.waitSynced(logs[len(logs)-1].Index) // fails on a stopped node, where GetLog may return placeholders
	if err == nil {
		err = m.write(logs)
	}
	results := make([]any, len(logs))
	for i, l := range logs {
		if err != nil {
			results[i] = err
		} else if _, counts := storeEntryOf(l); !counts && l.Type == raft.LogCommand {
			results[i] = ErrDeposed
		}
		m.segment += int64(len(l.Data)) + entryOverhead
	}
	if m.segment >= m.node.opts.segmentBytes {
		m.segment = 0
		signal(m.segmentApplied)
	}
	return results
}

func (m *stateMachine) write(logs []*raft.Log) error {
	m.watchdog.begin()
	defer m.watchdog.end()
	s := m.store.Load()
	for _, l := range logs {
		if l.Index <= m.applied {
			continue
		}
		entry, _ := storeEntryOf(l)
		if err := m.logStore.stopOnError(s.Apply(l.Index, entry)); err != nil {
			return err
		}
		m.applied = l.Index
	}
	return nil
}

// endActiveTerm ends the active term and waits for its broker to close it, so that the broker never reads
// what another leader wrote.
func (m *stateMachine) endActiveTerm() {
	t := m.activeTerm.Swap(nil)
	if t == nil {
		return
	}
	_ = t.fail(ErrDeposed)
	close(t.superseded)
	select {
	case <-t.closed:
	case <-m.node.Done():
	}
}

// Snapshot implements [raft.FSM].
func (m *stateMachine) Snapshot() (raft.FSMSnapshot, error) {
	return localSnapshot{m.store.Load()}, m.node.Err()
}

// Restore implements [raft.FSM]. The snapshot's files are beside the store already. The log store
// records the snapshot last, since a store that is ahead of it does no harm.
func (m *stateMachine) Restore(io.ReadCloser) error {
	meta := *m.received.Load()
	m.endActiveTerm()
	err := errors.Join(m.logStore.markStale(meta.Index), m.close())
	if err == nil {
		err = store.Install(m.node.opts.Store)
	}
	if err == nil {
		err = m.open(meta.Index)
	}
	if err != nil {
		return m.logStore.stopOnError(err)
	}
	m.segment = 0
	m.node.log.Infof("Node %q has replaced its store with the leader's", m.node.opts.ID)
	return m.logStore.setSnapshot(meta, true)
}
