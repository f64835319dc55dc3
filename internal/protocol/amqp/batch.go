package amqp

import "github.com/amqd/amqd/internal/transport"

const (
	// After streamFrames such frames in a row, reads are batched. The next other frame is then read up to a millisecond late.
	streamFrames = 256
	// ampleCredit is the least credit, and window, with which a consumer does not run out of messages while its frames wait.
	ampleCredit = 500
)

// A settlementStream notices a connection that sends nothing that it waits for, as a busy consumer's does.
// Qpid JMS writes each disposition on its own, and waking for each costs more than the delivery did.
type settlementStream struct {
	run      int  // how many such frames in a row were read singly
	canDefer bool // the current frame is one
}

// noteFrame follows the handling of each frame.
func (s *settlementStream) noteFrame(stream *transport.Conn) {
	switch {
	case !s.canDefer:
		s.run = 0
		stream.SetBatching(false)
	case stream.Batching():
	case s.run < streamFrames:
		s.run++
	default:
		s.run = 0
		stream.SetBatching(true)
	}
	s.canDefer = false
}
