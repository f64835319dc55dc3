package replica

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/hashicorp/raft"

	"github.com/amqd/amqd/internal/store"
)

const (
	// Entries stop joining a call at callBytes, or when they are maxCallEntries.
	callBytes      = 4 << 20
	maxCallEntries = 1024

	appendBufferBytes = 64 << 10
)

// A appendConn is a connection that carries a leader's entries to one follower. Raft's
// own codec would take reflection for each call, and quadratic time for a large entry.
//
//	call:   term | index and term of the entry before | commit index | count | entries
//	entry:  length | the entry as it is stored
//	answer: term | the log's last index | flags
//
// Each number is eight bytes, big-endian.
type appendConn struct {
	conn net.Conn
	r    *bufio.Reader
	w    *bufio.Writer
}

// The flags of an answer.
const (
	flagSuccess = 1 << iota
	flagNoBackoff
)

var errGarbled = errors.New("garbled on its way from the leader")

func newAppendConn(conn net.Conn) *appendConn {
	return &appendConn{conn, bufio.NewReaderSize(conn, appendBufferBytes), bufio.NewWriterSize(conn, appendBufferBytes)}
}

// write leaves an error for Flush to report.
func (f *appendConn) write(p []byte) { _, _ = f.w.Write(p) }

func (f *appendConn) writeNumbers(numbers ...uint64) {
	for _, n := range numbers {
		f.write(binary.BigEndian.AppendUint64(f.w.AvailableBuffer(), n))
	}
}

func (f *appendConn) readNumbers(numbers ...*uint64) error {
	for _, n := range numbers {
		b, err := f.r.Peek(8)
		if err != nil {
			return err
		}
		*n = binary.BigEndian.Uint64(b)
		_, _ = f.r.Discard(8) // they are buffered
	}
	return nil
}

func (f *appendConn) writeCall(req *raft.AppendEntriesRequest) error {
	f.writeNumbers(req.Term, req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex, uint64(len(req.Entries)))
	for _, l := range req.Entries {
		e := encodeEntry(l)
		f.writeNumbers(uint64(len(e.Head) + len(e.Data)))
		f.write(e.Head)
		f.write(e.Data)
	}
	return f.w.Flush()
}

func (f *appendConn) readCall(req *raft.AppendEntriesRequest) error {
	var count uint64
	if err := f.readNumbers(&req.Term, &req.PrevLogEntry, &req.PrevLogTerm, &req.LeaderCommitIndex, &count); err != nil {
		return err
	}
	if count > maxCallEntries {
		return fmt.Errorf("a call was %w", errGarbled)
	}
	for i := range count {
		l, err := f.readEntry(req.PrevLogEntry + 1 + i)
		if err != nil {
			return fmt.Errorf("entry %d: %w", req.PrevLogEntry+1+i, err)
		}
		req.Entries = append(req.Entries, l)
	}
	return nil
}

func (f *appendConn) readEntry(index uint64) (*raft.Log, error) {
	var length uint64
	if err := f.readNumbers(&length); err != nil {
		return nil, err
	}
	if length > entryHeadBytes+extensionsBytes+store.MaxEntryBytes {
		return nil, errGarbled
	}
	stored := make([]byte, length)
	if _, err := io.ReadFull(f.r, stored); err != nil {
		return nil, err
	}
	l, ok := decodeEntry(index, stored)
	if !ok {
		return nil, errGarbled
	}
	return &l, nil
}

func (f *appendConn) writeAnswer(resp *raft.AppendEntriesResponse) error {
	var flags uint64
	if resp.Success {
		flags |= flagSuccess
	}
	if resp.NoRetryBackoff {
		flags |= flagNoBackoff
	}
	f.writeNumbers(resp.Term, resp.LastLog, flags)
	return f.w.Flush()
}

func (f *appendConn) readAnswer(resp *raft.AppendEntriesResponse) error {
	var flags uint64
	err := f.readNumbers(&resp.Term, &resp.LastLog, &flags)
	resp.Success, resp.NoRetryBackoff = flags&flagSuccess != 0, flags&flagNoBackoff != 0
	return err
}
