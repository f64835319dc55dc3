package replica

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"

	"github.com/hashicorp/raft"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/engine"
)

// The ids of the only two snapshots that there ever are.
const (
	ownSnapshot      = "own"
	receivedSnapshot = "received"
)

// snapshots is Raft's snapshot store, which keeps no files. Taking a snapshot
// flushes the store and notes its index. Sending one streams a checkpoint of the
// store as it is by then, with a CRC-32C at the end.
type snapshots struct {
	node *Node
	core *core
}

func (m snapshotMeta) keepOpen(id string, size int64) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: id, Size: size,
		Index: m.Index, Term: m.Term, Configuration: m.Members, ConfigurationIndex: m.MembersIndex,
	}
}

// List implements [raft.SnapshotStore].
func (s snapshots) List() ([]*raft.SnapshotMeta, error) {
	if m := s.core.logStore.latestSnapshot(); m.Index > 0 {
		return []*raft.SnapshotMeta{m.keepOpen(ownSnapshot, 0)}, nil
	}
	return nil, nil
}

// Open implements [raft.SnapshotStore].
func (s snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if id == receivedSnapshot {
		return s.core.fsm.received.Load().keepOpen(id, 0), io.NopCloser(new(bytes.Reader)), nil
	}
	meta := s.core.logStore.latestSnapshot() // first, so that the checkpoint is not behind it
	checkpoint, err := s.checkpoint()
	if err != nil {
		if s.node.Err() == nil {
			s.node.log.WithError(err).Warn("A snapshot could not be sent")
		}
		sleep(s.node.ctx, s.node.opts.ElectionTimeout) // Raft would try again at once
		return nil, nil, err
	}
	r, w := io.Pipe()
	stream := &snapshotReader{PipeReader: r, done: make(chan error, 1)}
	go func() {
		sum := crc32.New(castagnoli)
		err := checkpoint.WriteTar(io.MultiWriter(w, sum))
		if err == nil {
			_, err = w.Write(sum.Sum(nil))
		}
		w.CloseWithError(err)
		stream.done <- checkpoint.Close()
	}()
	return meta.keepOpen(id, checkpoint.Size()+crc32.Size), stream, nil
}

// checkpoint returns one that has been read in full, so that damage never spreads.
func (s snapshots) checkpoint() (*store.Checkpoint, error) {
	source := s.core.fsm.store.Load()
	c, err := source.Checkpoint()
	if err != nil {
		return nil, err
	}
	err = c.Verify(s.node.ctx)
	if err == nil {
		return c, nil
	}
	// A store that was replaced meanwhile has lost its checkpoints, which is no damage. The flush shows that it is closed.
	if _, damaged := errors.AsType[*engine.DamageError](err); damaged {
		flushErr := source.Flush()
		if !errors.Is(flushErr, engine.ErrClosed) {
			s.node.fail(err)
		}
	}
	return nil, errors.Join(err, c.Close())
}

type snapshotReader struct {
	*io.PipeReader
	done chan error
}

func (r *snapshotReader) Close() error { return errors.Join(r.PipeReader.Close(), <-r.done) }

// Create implements [raft.SnapshotStore].
func (s snapshots) Create(
	_ raft.SnapshotVersion, index, term uint64, c raft.Configuration, membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &sink{snapshots: s, meta: snapshotMeta{index, term, c, membersIndex}}, nil
}

// A localSnapshot is a snapshot of this node's own store, which only needs a flush.
type localSnapshot struct{ store *store.Store }

func (s localSnapshot) Persist(to raft.SnapshotSink) error {
	to.(*sink).own = true
	return s.store.Flush()
}

func (localSnapshot) Release() {}

// A sink takes either a localSnapshot or the bytes of the leader's checkpoint.
type sink struct {
	snapshots
	meta     snapshotMeta
	own      bool
	pipe     *io.PipeWriter // nil before the first Write
	unpacked chan error
}

var errSnapshotGarbled = errors.New("the snapshot was garbled on its way")

func (s *sink) ID() string {
	if s.own {
		return ownSnapshot
	}
	return receivedSnapshot
}

func (s *sink) Write(p []byte) (int, error) {
	if s.pipe == nil {
		r, w := io.Pipe()
		s.pipe = w
		s.unpacked = make(chan error, 1)
		go func() {
			err := unpack(s.node.opts.Store, r)
			r.CloseWithError(err)
			s.unpacked <- err
		}()
	}
	return s.pipe.Write(p)
}

func unpack(dir store.Options, r io.Reader) error {
	sum := crc32.New(castagnoli)
	if err := store.Receive(dir, io.TeeReader(r, sum)); err != nil {
		return err
	}
	claimed := make([]byte, crc32.Size)
	if _, err := io.ReadFull(r, claimed); err != nil || !bytes.Equal(claimed, sum.Sum(nil)) {
		return errSnapshotGarbled
	}
	return nil
}

func (s *sink) Close() error {
	if s.own {
		return s.core.logStore.setSnapshot(s.meta, false)
	}
	if err := s.finish(); err != nil {
		return err
	}
	s.core.fsm.received.Store(&s.meta)
	return nil
}

func (s *sink) Cancel() error {
	_ = s.finish() // logged; without Close, nothing is installed
	return nil
}

func (s *sink) finish() error {
	if s.pipe == nil {
		return errSnapshotGarbled
	}
	_ = s.pipe.Close() // always nil
	err := <-s.unpacked
	if err != nil && s.node.Err() == nil {
		s.node.log.WithError(err).Warn("A snapshot could not be received")
	}
	return err
}
