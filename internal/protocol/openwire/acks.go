package openwire

import (
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/openwire"
)

const (
	// After streamAcks acks in a row, reads are batched. The next other command is then read up to a millisecond late.
	streamAcks = 256
	// amplePrefetch is the least with which a consumer does not run out of messages while its acks wait.
	amplePrefetch = 500
)

// An ackStream notices a connection that sends nothing but acks that nobody waits
// for, as a busy consumer's does. The Java client writes each on its own, and
// waking for each costs more than the delivery did, so they are read in batches.
type ackStream struct {
	run           int  // how many such acks in a row were read singly
	smallPrefetch bool // a consumer has had less than amplePrefetch
}

func (s *ackStream) note(stream *transport.Conn, command openwire.Command) {
	ack, ok := command.(*openwire.MessageAck)
	switch {
	case !ok || ack.ResponseRequired || ack.TransactionID != nil:
		s.run = 0
		stream.SetBatching(false)
	case s.smallPrefetch || stream.Batching():
	case s.run < streamAcks:
		s.run++
	default:
		s.run = 0
		stream.SetBatching(true)
	}
}

func (s *ackStream) notePrefetch(n int32) { s.smallPrefetch = s.smallPrefetch || n < amplePrefetch }

// gatherAck reports whether command has joined the run of acks. The last frame that has
// arrived never does, so the run is finished before the reader waits.
func (c *conn) gatherAck(command openwire.Command) bool {
	ack, ok := command.(*openwire.MessageAck)
	return ok && c.client != nil && c.wire.Reader.Buffered() && c.ackRun.Add(ack)
}

func (c *conn) finishAckRun() {
	if !c.ackRun.Empty() {
		c.noResponse(c.work, c.client.AckAll(&c.ackRun))
	}
}
