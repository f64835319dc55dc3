// Package stomp lets STOMP 1.0, 1.1 and 1.2 clients use a broker, in Classic's dialect.
//
// Frames become the calls that OpenWire commands become, so logins, limits and
// policies are the same for both. A frame that cannot be read costs its connection;
// a command that is refused costs only an ERROR frame, as in Classic. The connection
// itself is run by package frontend.
package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

// anonymousFrameSize bounds the frame that comes before the login.
const anonymousFrameSize = 64 << 10

// Protocol returns STOMP, for a frontend.Server. release is amqd's version, as told to clients.
func Protocol(release string) frontend.Protocol {
	return frontend.Protocol{
		Name:         config.ProtocolSTOMP,
		Greeting:     "CONNECT",
		Match:        func(prefix []byte) bool { return prefix[0] != 0 }, // it can tell any other client what is wrong
		Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"},
		New:          func(front *frontend.Conn) frontend.Handler { return newConn(front, release) },
		MarksWritten: true,
	}
}

// A conn is one STOMP connection. Its reader's goroutine owns the
// fields, but for those that say otherwise.
type conn struct {
	front   *frontend.Conn
	release string

	work    *broker.Deferred
	reader  *frame.Reader
	readAt  int64 // when the current frame arrived, in epoch milliseconds
	replies replies

	// These are set by the login.
	client   *broker.Connection
	producer openwire.ProducerID

	serial       int64 // numbers the consumers and transactions
	sent         int64
	lastNamed    namedDestination
	properties   map[string]any // scratch space
	transactions map[string]*transaction

	// The writer shares these.
	subscriptions subscriptions
	temporaries   temporaries

	writer
}

func newConn(front *frontend.Conn, release string) *conn {
	c := &conn{front: front, release: release, work: front.Work()}
	c.reader = frame.NewReader(c)
	c.reader.Limit = anonymousFrameSize
	c.reader.Reserve = c.reserveFrame
	c.replies.init(front)
	c.writer = writer{c: c, out: front.Writer()}
	return c
}

// Read is the frame reader's source.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.front.Read(p)
	c.readAt = time.Now().UnixMilli()
	return n, err
}

// ReadAndHandle implements frontend.Handler.
func (c *conn) ReadAndHandle() error {
	f, err := c.reader.Read()
	if errors.Is(err, io.EOF) {
		return frontend.ErrGoodbye // a script may write its frames and close
	} else if err != nil {
		return err
	}
	c.replies.begin(f)
	if err := c.handle(f); err != nil {
		return &lastFrameError{cause: err, reply: c.replies.claim()}
	}
	return nil
}

// handle carries out one frame. An error ends the connection.
func (c *conn) handle(f *frame.Frame) error {
	command := commands[f.Command]
	switch isLogin := f.Command == "CONNECT" || f.Command == "STOMP"; {
	case isLogin && c.client == nil:
		return c.connect(f)
	case isLogin:
		return errors.New("the client is connected already")
	case command == nil && f.Command != "DISCONNECT":
		return fmt.Errorf("%.40q is no command of a STOMP client", f.Command)
	case c.client == nil:
		return fmt.Errorf("%s came before CONNECT", f.Command)
	case command == nil:
		return frontend.ErrGoodbye
	}
	c.replies.finish(c.client, command(c, f))
	return nil
}

// reserveFrame reserves memory for a large frame. If the frame states no size, it
// reserves a medium size first, and the limit once the frame outgrows that.
func (c *conn) reserveFrame(buffer, stated int) error {
	switch {
	case stated > 0:
		return c.front.ReserveFrame(stated)
	case buffer <= broker.MediumFrameBytes:
		return c.front.ReserveFrame(broker.MediumFrameBytes)
	}
	return c.front.ReserveFrame(int(min(cmp.Or(c.reader.Limit, math.MaxInt32), math.MaxInt32)))
}

// commands are what a client may do between CONNECT and DISCONNECT.
var commands = map[string]func(*conn, *frame.Frame) error{
	"SEND":        (*conn).send,
	"SUBSCRIBE":   (*conn).subscribe,
	"SUB":         (*conn).subscribe,
	"UNSUBSCRIBE": (*conn).unsubscribe,
	"UNSUB":       (*conn).unsubscribe,
	"ACK":         (*conn).ack,
	"NACK":        (*conn).nack,
	"BEGIN":       (*conn).begin,
	"COMMIT":      (*conn).commit,
	"ABORT":       (*conn).abort,
}
