package openwire

import (
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	// streamAcks in a row make a stream. Whatever ends it is read up to ackPause late.
	streamAcks = 256
	ackPause   = time.Millisecond
	// With amplePrefetch, a consumer has enough to go on with meanwhile.
	amplePrefetch = 500
)

// An ackStream is the state of a connection that sends nothing but acks that
// nobody waits for, as a busy consumer's does. The Java client writes each on its
// own, and waking for each costs more than the delivery did, so they are read in batches.
type ackStream struct {
	run           int  // how many commands in a row were such acks
	smallPrefetch bool // a consumer has had less than amplePrefetch
	batching      bool // small arrivals do not wake the reader; see socket.setBatching
	more          bool // the last read filled its buffer
}

func (c *conn) noteCommand(command openwire.Command) {
	ack, ok := command.(*openwire.MessageAck)
	switch s := &c.acks; {
	case !ok || ack.ResponseRequired || ack.TransactionID != nil:
		c.endAckStream()
	case s.run < streamAcks:
		s.run++
		if s.run == streamAcks && !s.smallPrefetch && c.socket != nil {
			s.batching = c.socket.setBatching(true)
		}
	}
}

func (s *ackStream) notePrefetch(n int32) { s.smallPrefetch = s.smallPrefetch || n < amplePrefetch }

// readAcks reads what a stream of acks has brought within a pause. If that is nothing, the stream has ended.
func (c *conn) readAcks(p []byte) int {
	s := &c.acks
	if !s.batching {
		return 0
	}
	n := 0
	if s.more {
		n = c.socket.tryRead(p)
	}
	if n == 0 {
		time.Sleep(ackPause)
		n = c.socket.tryRead(p)
	}
	s.more = n == len(p)
	if n == 0 {
		c.endAckStream()
	}
	return n
}

func (c *conn) endAckStream() {
	if c.acks.batching {
		c.socket.setBatching(false)
	}
	c.acks = ackStream{smallPrefetch: c.acks.smallPrefetch}
}
