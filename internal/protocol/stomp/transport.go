package stomp

import (
	"io"
	"net"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	server "github.com/amqd/amqd/internal/protocol/openwire"
)

// pieceSize is how much of a large frame is written at a time, to see that it moves.
const pieceSize = 256 << 10

// A transport carries frames. The deadlines of the connection under it apply.
type transport interface {
	io.Reader
	// send writes whole frames of an outbox. Each has a line feed after its end.
	send(frames []byte, ends []int, from *broker.Outbox) error
	// sendParts writes one frame, whose body is not copied.
	sendParts(head, body []byte, from *broker.Outbox) error
	heartBeat() error
	// shutdown is called last. If graceful, the client gets to read all that was sent.
	shutdown(graceful bool)
}

// A stream is a transport over TCP, with or without TLS.
type stream struct{ net.Conn }

func (s stream) send(frames []byte, _ []int, from *broker.Outbox) error {
	return writePieces(s, frames, from)
}

func (s stream) sendParts(head, body []byte, from *broker.Outbox) error {
	return writeParts(s, from, head, body, []byte("\x00\n"))
}

func (s stream) heartBeat() error {
	_, err := io.WriteString(s, "\n")
	return err
}

// shutdown waits for the client to close. Closing over unread input would reset
// the connection, and the client might lose what it was last told.
func (s stream) shutdown(graceful bool) {
	if graceful && server.CloseWrite(s.Conn) == nil {
		_, _ = io.Copy(io.Discard, s.Conn)
	}
}

func writeParts(w io.Writer, from *broker.Outbox, parts ...[]byte) error {
	for _, p := range parts {
		if err := writePieces(w, p, from); err != nil {
			return err
		}
	}
	return nil
}

// writePieces reports the time spent writing a large frame, so that its consumer is not judged slow for it.
func writePieces(w io.Writer, p []byte, from *broker.Outbox) error {
	if len(p) <= pieceSize {
		_, err := w.Write(p)
		return err
	}
	for piece := range slices.Chunk(p, pieceSize) {
		began := time.Now()
		if _, err := w.Write(piece); err != nil {
			return err
		}
		from.Transferred(time.Since(began))
	}
	return nil
}
