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
func (c *appendConn) write(p []byte) { _, _ = c.w.Write(p) }

func (c *appendConn) writeNumbers(numbers ...uint64) {
	for _, n := range numbers {
		c.write(binary.BigEndian.AppendUint64(c.w.AvailableBuffer(), n))
	}
}

func (c *appendConn) readNumbers(numbers ...*uint64) error {
	for _, n := range numbers {
		b, err := c.r.Peek(8)
		if err != nil {
			return err
		}
		*n = binary.BigEndian.Uint64(b)
		_, _ = c.r.Discard(8) // they are buffered
	}
	return nil
}

func (c *appendConn) writeCall(req *raft.AppendEntriesRequest) error {
	c.writeNumbers(req.Term, req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex, uint64(len(req.Entries)))
	for _, l := range req.Entries {
		e := encodeEntry(l)
		c.writeNumbers(uint64(len(e.Head) + len(e.Data)))
		c.write(e.Head)
		c.write(e.Data)
	}
	return c.w.Flush()
}

func (c *appendConn) readCall(req *raft.AppendEntriesRequest) error {
	var count uint64
	if err := c.readNumbers(&req.Term, &req.PrevLogEntry, &req.PrevLogTerm, &req.LeaderCommitIndex, &count); err != nil {
		return err
	}
	if count > maxCallEntries {
		return fmt.Errorf("a call was %w", errGarbled)
	}
	for i := range count {
		l, err := c.readEntry(req.PrevLogEntry + 1 + i)
		if err != nil {
			return fmt.Errorf("entry %d: %w", req.PrevLogEntry+1+i, err)
		}
		req.Entries = append(req.Entries, l)
	}
	return nil
}

func (c *appendConn) readEntry(index uint64) (*raft.Log, error) {
	var length uint64
	if err := c.readNumbers(&length); err != nil {
		return nil, err
	}
	if length > entryHeadBytes+extensionsBytes+store.MaxEntryBytes {
		return nil, errGarbled
	}
	stored := make([]byte, length)
	if _, err := io.ReadFull(c.r, stored); err != nil {
		return nil, err
	}
	l, ok := decodeEntry(index, stored)
	if !ok {
		return nil, errGarbled
	}
	return &l, nil
}

func (c *appendConn) writeAnswer(resp *raft.AppendEntriesResponse) error {
	var flags uint64
	if resp.Success {
		flags |= flagSuccess
	}
	if resp.NoRetryBackoff {
		flags |= flagNoBackoff
	}
	c.writeNumbers(resp.Term, resp.LastLog, flags)
	return c.w.Flush()
}

func (c *appendConn) readAnswer(resp *raft.AppendEntriesResponse) error {
	var flags uint64
	err := c.readNumbers(&resp.Term, &resp.LastLog, &flags)
	resp.Success = flags&flagSuccess != 0
	resp.NoRetryBackoff = flags&flagNoBackoff != 0
	return err
}
