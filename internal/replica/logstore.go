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
	ownerValue    = "owner" // tells the log from a new one in its place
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
// Raft panics at most errors here. So they stop the node, which silences it,
// and are then hidden from Raft where need be.
type logStore struct {
	node     *Node
	log      *diskLog
	syncMark syncMark
	watchdog writeWatchdog

	latest       atomic.Pointer[pendingAppend]
	voteTerm     []byte      // waits for its candidate; belongs to Raft's main loop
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

// change records the snapshot, and if it came from elsewhere, lets the log begin with it.
func (m snapshotMeta) change(restart bool) logChange {
	text, _ := json.Marshal(m) // only numbers and strings
	c := logChange{Values: map[string][]byte{snapshotValue: text}}
	if restart {
		c.DeleteTo, c.First = m.Index, m.Index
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
	j := &logStore{node: n}
	var syncedTo uint64
	if j.syncMark, syncedTo, err = openSyncMark(n.opts.Store); err != nil {
		return nil, err
	}
	if j.log, err = openLog(n.opts.Store); err != nil {
		return nil, errors.Join(err, j.syncMark.file.Close())
	}
	if err := j.load(owner, syncedTo); err != nil {
		return nil, errors.Join(err, j.close())
	}
	return j, nil
}

func (j *logStore) load(owner member, syncedTo uint64) (err error) {
	if j.first, j.last, err = j.log.Bounds(); err != nil {
		return err
	}
	name, err1 := j.log.Value(ownerValue)
	snapshot, err2 := j.log.Value(snapshotValue)
	switch err := errors.Join(err1, err2); {
	case err != nil:
		return err
	case raft.ServerID(name) != owner.serverID():
		return j.node.damaged("its log is missing, or is another node's")
	case j.last < syncedTo:
		return j.node.damaged(fmt.Sprintf("its log ends at entry %d, but was synced up to %d", j.last, syncedTo))
	case snapshot != nil:
		return json.Unmarshal(snapshot, &j.snapshot)
	}
	return nil
}

func (j *logStore) close() error {
	_ = j.waitSynced(anyIndex) // a failure is the node's already
	return errors.Join(j.log.Close(), j.syncMark.file.Close())
}

// stopOnError stops the node at an error, and returns it.
func (j *logStore) stopOnError(err error) error {
	if err != nil {
		j.node.fail(err)
	}
	return err
}

func (j *logStore) bounds() (first, last uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.first, j.last
}

// FirstIndex implements [raft.LogStore].
func (j *logStore) FirstIndex() (uint64, error) {
	first, _ := j.bounds()
	return first, nil
}

// LastIndex implements [raft.LogStore].
func (j *logStore) LastIndex() (uint64, error) {
	_, last := j.bounds()
	return last, nil
}

// GetLog implements [raft.LogStore].
func (j *logStore) GetLog(index uint64, l *raft.Log) error {
	if recent := j.findRecent(index); recent != nil {
		*l = *recent
		return nil
	}
	if !j.holds(index) {
		return raft.ErrLogNotFound
	}
	stored, err := j.log.Entry(index)
	var ok bool
	*l, ok = decodeEntry(index, stored)
	switch {
	case ok:
		return nil
	case err == nil && stored == nil && !j.holds(index):
		return raft.ErrLogNotFound // deleted meanwhile
	case err == nil:
		err = j.node.damaged(fmt.Sprintf("entry %d of its log is missing or corrupt", index))
	}
	j.node.fail(err)
	*l = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

func (j *logStore) holds(index uint64) bool {
	first, last := j.bounds()
	return index > 0 && first <= index && index <= last
}

func (j *logStore) findRecent(index uint64) *raft.Log {
	j.mu.Lock()
	defer j.mu.Unlock()
	if back := j.last - index; j.first <= index && index <= j.last && back < uint64(len(j.recent)) {
		return j.recent[len(j.recent)-1-int(back)]
	}
	return nil
}

// StoreLog implements [raft.LogStore].
func (j *logStore) StoreLog(l *raft.Log) error { return j.StoreLogs([]*raft.Log{l}) }

// StoreLogs implements [raft.LogStore]. It begins the one sync that a message gets.
func (j *logStore) StoreLogs(logs []*raft.Log) error {
	if err := j.waitSynced(anyIndex); err != nil {
		return err
	}
	c := logChange{First: logs[0].Index, Entries: make([]logEntry, len(logs))}
	for i, l := range logs {
		c.Entries[i] = encodeEntry(l)
	}
	wasCleared := j.staleCleared.Swap(true)
	if !wasCleared {
		c.Values = map[string][]byte{staleValue: nil}
	}
	j.watchdog.beat()
	a := &pendingAppend{first: c.First, last: logs[len(logs)-1].Index, finish: make(chan func() error, 1), done: make(chan struct{})}
	a.finish <- j.log.Begin(c)
	j.watchdog.beat()
	j.latest.Store(a)
	j.cacheEntries(logs)
	if logs[0].Type != raft.LogCommand {
		return j.waitSynced(anyIndex) // Raft acts on these by itself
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
func (j *logStore) waitSynced(index uint64) error {
	if a := j.latest.Load(); a != nil && index >= a.first {
		select {
		case <-a.done:
		case finish := <-a.finish:
			j.watchdog.beat()
			err := finish()
			if err == nil {
				err = j.syncMark.record(a.last)
			}
			j.watchdog.beat()
			_ = j.stopOnError(err)
			close(a.done)
		}
	}
	return j.node.Err()
}

// cacheEntries keeps the last two entries whatever their size, since Raft reads the
// one before in every call.
func (j *logStore) cacheEntries(logs []*raft.Log) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last = logs[len(logs)-1].Index
	for _, l := range logs {
		kept := *l // on the leader, l is part of a future
		j.recent = append(j.recent, &kept)
		j.recentSize += len(l.Data)
	}
	for len(j.recent) > recentEntries || len(j.recent) > 2 && j.recentSize-len(j.recent[0].Data) > recentBytes {
		j.recentSize -= len(j.recent[0].Data)
		j.recent[0] = nil
		j.recent = j.recent[1:]
	}
}

// DeleteRange implements [raft.LogStore]. With unlimited TrailingLogs, Raft
// calls it only to cut off the end, where that conflicts with the leader's.
func (j *logStore) DeleteRange(from, to uint64) error {
	if err := j.waitSynced(anyIndex); err != nil {
		return err
	}
	j.mu.Lock()
	j.last = from - 1
	j.recent, j.recentSize = nil, 0
	j.mu.Unlock()
	if err := j.stopOnError(j.syncMark.lower(from - 1)); err != nil {
		return err
	}
	return j.stopOnError(j.log.Write(logChange{DeleteFrom: from, DeleteTo: to + 1}))
}

// trim deletes the entries before an index, which must not be past the snapshot's.
func (j *logStore) trim(before uint64) error {
	j.mu.Lock()
	first := j.first
	j.first = max(first, before)
	j.mu.Unlock()
	if before <= first {
		return nil
	}
	return j.stopOnError(j.log.Write(logChange{DeleteFrom: first, DeleteTo: before}))
}

// markStale comes before a snapshot is installed. Until the next StoreLogs it
// tells Detach that the entries past that index belong to another history.
func (j *logStore) markStale(index uint64) error {
	j.staleCleared.Store(false)
	return j.log.Write(logChange{Values: map[string][]byte{staleValue: binary.AppendUvarint(nil, index)}})
}

// setSnapshot keeps the entries after a snapshot that was received, although
// they may be stale: Raft still believes in them, and will cut them off itself.
func (j *logStore) setSnapshot(m snapshotMeta, received bool) error {
	if received {
		j.mu.Lock()
		j.first = m.Index
		j.recent, j.recentSize = nil, 0
		j.mu.Unlock()
	}
	if err := j.stopOnError(j.log.Write(m.change(received))); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.snapshot = m
	j.last = max(j.last, m.Index)
	return nil
}

func (j *logStore) latestSnapshot() snapshotMeta {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.snapshot
}
