package replica

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/amqd/amqd/internal/store"
)

// The log's named values.
const (
	ownerValue    = "owner" // the member that created the log, by which a replaced log is noticed
	snapshotValue = "snapshot"
	staleValue    = "stale" // see markStale
)

// The latest entries stay in memory, for the leader to send and followers to apply.
const (
	recentBytes   = 8 << 20
	recentEntries = 256
)

// A logStore is Raft's log and stable store. It has no gaps, and always keeps
// the entry at the snapshot's index, by which Raft checks the next.
//
// StoreLogs returns before its sync, so that a leader and its followers sync at
// the same time. Raft takes the entries for durable at once. So nothing that
// depends on that may happen before waitSynced has returned: a follower's answer,
// the leader's counting of that answer, or a change to the store.
//
// Raft panics at most errors from its log store. So an error stops the node, after which nothing
// leaves it, and Raft is then told that the call succeeded where need be.
type logStore struct {
	node     *Node
	log      *diskLog
	syncMark syncMark
	watchdog writeWatchdog

	latest       atomic.Pointer[pendingAppend]
	voteTerm     []byte      // held back until Set has the vote's candidate; belongs to Raft's main loop
	staleCleared atomic.Bool // staleValue is known to be clear

	// mu guards the fields below, and is never held over I/O.
	mu          sync.Mutex
	first, last uint64
	snapshot    snapshotMeta
	recent      []*raft.Log // ends at last, if not empty
	recentSize  int
}

// A snapshotMeta says that the store on disk has every entry up to Index.
type snapshotMeta struct {
	Index, Term  uint64
	Members      raft.Configuration
	MembersIndex uint64
}

// change returns the change that records the snapshot. With restart, as for one from the leader, the log begins again at its index.
func (m snapshotMeta) change(restart bool) logChange {
	text, _ := json.Marshal(m) // only numbers and strings
	c := logChange{Values: map[string][]byte{snapshotValue: text}}
	if restart {
		c.DeleteTo = m.Index
		c.First = m.Index
		c.Entries = []logEntry{encodeEntry(&raft.Log{Term: m.Term, Type: raft.LogNoop})}
	}
	return c
}

func removeLogStore(dir store.Options) error {
	return errors.Join(removeFile(dir, syncMarkFile), removeLog(dir))
}

// createLogStore replaces whatever an interrupted attempt left.
func createLogStore(dir store.Options, owner member, first *snapshotMeta) error {
	if err := removeLogStore(dir); err != nil {
		return err
	}
	log, err := openLog(dir)
	if err != nil {
		return err
	}
	c := logChange{Values: map[string][]byte{}}
	if first != nil {
		c = first.change(true)
	}
	c.Values[ownerValue] = []byte(owner.serverID())
	return errors.Join(log.Write(c), log.Close())
}

func openLogStore(n *Node, owner member) (_ *logStore, err error) {
	s := &logStore{node: n}
	var syncedTo uint64
	s.syncMark, syncedTo, err = openSyncMark(n.opts.Store)
	if err != nil {
		return nil, err
	}
	s.log, err = openLog(n.opts.Store)
	if err != nil {
		return nil, errors.Join(err, s.syncMark.file.Close())
	}
	if err := s.load(owner, syncedTo); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *logStore) load(owner member, syncedTo uint64) (err error) {
	s.first, s.last, err = s.log.Bounds()
	if err != nil {
		return err
	}
	name, err1 := s.log.Value(ownerValue)
	snapshot, err2 := s.log.Value(snapshotValue)
	switch err := errors.Join(err1, err2); {
	case err != nil:
		return err
	case raft.ServerID(name) != owner.serverID():
		return s.node.damaged("its log is missing, or is another node's")
	case s.last < syncedTo:
		return s.node.damaged(fmt.Sprintf("its log ends at entry %d, but was synced up to %d", s.last, syncedTo))
	case snapshot != nil:
		return json.Unmarshal(snapshot, &s.snapshot)
	}
	return nil
}

func (s *logStore) close() error {
	_ = s.waitSynced(anyIndex) // a failure is the node's already
	return errors.Join(s.log.Close(), s.syncMark.file.Close())
}

// stopOnError stops the node at an error, and returns it.
func (s *logStore) stopOnError(err error) error {
	if err != nil {
		s.node.fail(err)
	}
	return err
}

func (s *logStore) bounds() (first, last uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.first, s.last
}

// FirstIndex implements [raft.LogStore].
func (s *logStore) FirstIndex() (uint64, error) {
	first, _ := s.bounds()
	return first, nil
}

// LastIndex implements [raft.LogStore].
func (s *logStore) LastIndex() (uint64, error) {
	_, last := s.bounds()
	return last, nil
}

// GetLog implements [raft.LogStore].
func (s *logStore) GetLog(index uint64, l *raft.Log) error {
	if recent := s.findRecent(index); recent != nil {
		*l = *recent
		return nil
	}
	if !s.holds(index) {
		return raft.ErrLogNotFound
	}
	stored, err := s.log.Entry(index)
	var ok bool
	*l, ok = decodeEntry(index, stored)
	switch {
	case ok:
		return nil
	case err == nil && stored == nil && !s.holds(index):
		return raft.ErrLogNotFound // deleted meanwhile
	case err == nil:
		err = s.node.damaged(fmt.Sprintf("entry %d of its log is missing or corrupt", index))
	}
	s.node.fail(err)
	*l = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

func (s *logStore) holds(index uint64) bool {
	first, last := s.bounds()
	return index > 0 && first <= index && index <= last
}

// reaches reports whether the snapshot or the log already has the entry of this index and term.
func (s *logStore) reaches(index, term uint64) bool {
	if index <= s.latestSnapshot().Index {
		return true
	}
	var own raft.Log
	err := s.GetLog(index, &own)
	return err == nil && own.Term == term
}

func (s *logStore) findRecent(index uint64) *raft.Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if back := s.last - index; s.first <= index && index <= s.last && back < uint64(len(s.recent)) {
		return s.recent[len(s.recent)-1-int(back)]
	}
	return nil
}

// StoreLog implements [raft.LogStore].
func (s *logStore) StoreLog(l *raft.Log) error { return s.StoreLogs([]*raft.Log{l}) }

// StoreLogs implements [raft.LogStore]. It begins the only sync that a message needs on this node.
func (s *logStore) StoreLogs(logs []*raft.Log) error {
	if err := s.waitSynced(anyIndex); err != nil {
		return err
	}
	c := logChange{First: logs[0].Index, Entries: make([]logEntry, len(logs))}
	for i, l := range logs {
		c.Entries[i] = encodeEntry(l)
	}
	wasCleared := s.staleCleared.Swap(true)
	if !wasCleared {
		c.Values = map[string][]byte{staleValue: nil}
	}
	s.watchdog.begin()
	a := &pendingAppend{
		first:  c.First,
		last:   logs[len(logs)-1].Index,
		finish: make(chan func() error, 1),
		done:   make(chan struct{}),
	}
	a.finish <- s.log.Begin(c)
	s.watchdog.end()
	s.latest.Store(a)
	s.cacheEntries(logs)
	if logs[0].Type != raft.LogCommand {
		return s.waitSynced(anyIndex) // Raft acts on these by itself
	}
	return nil
}

// A pendingAppend is the write of one StoreLogs. The next begins once it is done.
type pendingAppend struct {
	first, last uint64
	finish      chan func() error // for whoever waits first
	done        chan struct{}
}

const anyIndex = math.MaxUint64

// waitSynced waits until the entries up to an index, as far as they have been stored, are durable.
func (s *logStore) waitSynced(index uint64) error {
	if a := s.latest.Load(); a != nil && index >= a.first {
		select {
		case <-a.done:
		case finish := <-a.finish:
			s.watchdog.begin()
			err := finish()
			if err == nil {
				err = s.syncMark.record(a.last)
			}
			s.watchdog.end()
			_ = s.stopOnError(err)
			close(a.done)
		}
	}
	return s.node.Err()
}

// cacheEntries adds entries at the end of the log, and keeps the latest in memory.
func (s *logStore) cacheEntries(logs []*raft.Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = logs[len(logs)-1].Index
	for _, l := range logs {
		kept := *l // on the leader, l is part of a future
		s.recent = append(s.recent, &kept)
		s.recentSize += len(l.Data)
	}
	for s.cacheIsTooLargeLocked() {
		s.recentSize -= len(s.recent[0].Data)
		s.recent[0] = nil
		s.recent = s.recent[1:]
	}
}

// cacheIsTooLargeLocked is false for the last two entries, whatever their size, since in every
// call Raft reads the one before.
func (s *logStore) cacheIsTooLargeLocked() bool {
	if len(s.recent) <= 2 {
		return false
	}
	return len(s.recent) > recentEntries || s.recentSize-len(s.recent[0].Data) > recentBytes
}

// DeleteRange implements [raft.LogStore]. With unlimited TrailingLogs, Raft
// calls it only to cut off the end, where that conflicts with the leader's.
func (s *logStore) DeleteRange(from, to uint64) error {
	if err := s.waitSynced(anyIndex); err != nil {
		return err
	}
	s.mu.Lock()
	s.last = from - 1
	s.recent = nil
	s.recentSize = 0
	s.mu.Unlock()
	if err := s.stopOnError(s.syncMark.lower(from - 1)); err != nil {
		return err
	}
	return s.stopOnError(s.log.Write(logChange{DeleteFrom: from, DeleteTo: to + 1}))
}

// trim deletes the entries before an index, which must not be past the snapshot's.
func (s *logStore) trim(before uint64) error {
	s.mu.Lock()
	first := s.first
	s.first = max(first, before)
	s.mu.Unlock()
	if before <= first {
		return nil
	}
	return s.stopOnError(s.log.Write(logChange{DeleteFrom: first, DeleteTo: before}))
}

// markStale comes before a snapshot is installed. Until the next StoreLogs it
// tells Detach that the entries past that index belong to another history.
func (s *logStore) markStale(index uint64) error {
	s.staleCleared.Store(false)
	return s.log.Write(logChange{Values: map[string][]byte{staleValue: binary.AppendUvarint(nil, index)}})
}

// setSnapshot keeps the entries after a snapshot that was received, although
// they may be stale: Raft still believes in them, and will cut them off itself.
func (s *logStore) setSnapshot(m snapshotMeta, received bool) error {
	if received {
		s.mu.Lock()
		s.first = m.Index
		s.recent = nil
		s.recentSize = 0
		s.mu.Unlock()
	}
	if err := s.stopOnError(s.log.Write(m.change(received))); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshot = m
	s.last = max(s.last, m.Index)
	return nil
}

func (s *logStore) latestSnapshot() snapshotMeta {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot
}
