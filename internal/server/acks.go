package server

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
	run     int  // how many commands in a row were such acks
	hurried bool // a consumer has had less than amplePrefetch
	batched bool // the socket is muted
	more    bool // the last read filled its buffer
}

func (c *conversation) noteCommand(command openwire.Command) {
	ack, ok := command.(*openwire.MessageAck)
	switch s := &c.acks; {
	case !ok || ack.ResponseRequired || ack.TransactionID != nil:
		c.endAckStream()
	case s.run < streamAcks:
		if s.run++; s.run == streamAcks && !s.hurried && c.socket != nil {
			s.batched = c.socket.mute(true)
		}
	}
}

func (s *ackStream) notePrefetch(n int32) { s.hurried = s.hurried || n < amplePrefetch }

// readAcks reads what a stream of acks has brought within a pause. If that is nothing, the stream has ended.
func (c *conversation) readAcks(p []byte) int {
	s := &c.acks
	if !s.batched {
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
	if s.more = n == len(p); n == 0 {
		c.endAckStream()
	}
	return n
}

func (c *conversation) endAckStream() {
	if c.acks.batched {
		c.socket.mute(false)
	}
	c.acks = ackStream{hurried: c.acks.hurried}
}
