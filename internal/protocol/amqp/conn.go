// Package amqp lets AMQP 1.0 clients use a broker, with Classic's addresses and its mapping to JMS.
//
// A link on which the client sends is a producer, and one on which it receives is a consumer, so
// logins, limits and policies are those of every protocol. A frame that is wrong costs its
// connection; a link that is refused costs only that link, and a message only itself.
// The connection is run by package frontend.
//
// The reader handles frames, and tells the writer what follows from them through the outbox. So
// each of them owns its half of a session or a link, and they share little but the unsettled deliveries.
package amqp

import (
	"fmt"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp/mapping"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

// What one connection may have at once.
const (
	maxSessions = 4096
	maxLinks    = 16384
)

// Protocol returns AMQP 1.0, for a frontend.Server. name and release are the broker's, as told to clients.
func Protocol(name, release string) frontend.Protocol {
	return frontend.Protocol{
		Name:         config.ProtocolAMQP,
		Greeting:     "open frame",
		Match:        func(prefix []byte) bool { return prefix[0] == wire.AMQPHeader[0] },
		Subprotocols: []string{"amqp", "AMQPWSB10"},
		Binary:       true,
		New:          func(front *frontend.Conn) frontend.Handler { return newConn(front, name, release) },
		MarksWritten: true,
	}
}

// A conn is one AMQP connection. Its reader's goroutine owns the fields, but for writer.
type conn struct {
	front         *frontend.Conn
	name, release string
	settings      config.AMQP

	work   *broker.Deferred
	reader *wire.Reader
	readAt int64 // when the current frame arrived, in epoch milliseconds

	settlements settlementStream

	// These are set by the login.
	client       *broker.Connection
	principal    *auth.Principal
	decoder      mapping.Decoder
	messageLimit int // of one message, and of the parts of all that are arriving

	serial       int64 // numbers the sessions, links, temporary destinations and transactions
	sessions     map[uint16]*session
	links        int
	partBytes    int // of the messages that are arriving in several frames
	transactions map[int64]*transaction

	writer
}

func newConn(front *frontend.Conn, name, release string) *conn {
	c := &conn{
		front: front, name: name, release: release, settings: front.Port().Endpoint().AMQP, work: front.Work(),
		sessions: map[uint16]*session{}, transactions: map[int64]*transaction{},
	}
	c.reader = wire.NewReader(c)
	c.writer = newWriter(front, name)
	return c
}

// Read is the frame reader's source.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.front.Read(p)
	c.readAt = time.Now().UnixMilli()
	return n, err
}

func (c *conn) nextSerial() int64 {
	c.serial++
	return c.serial
}

// ReadAndHandle implements frontend.Handler.
func (c *conn) ReadAndHandle() error {
	if c.client == nil {
		return c.greet()
	}
	f, err := c.reader.Frame()
	if err == nil {
		err = c.handle(f)
		c.settlements.noteFrame(c.front.Stream())
	}
	return err
}

func (c *conn) handle(f *wire.Frame) error {
	switch {
	case f.SASL:
		return unexpected(f)
	case f.Descriptor == wire.Unknown:
		return nil // a sign of life
	case f.Descriptor == wire.Close:
		return frontend.ErrGoodbye
	case f.Descriptor == wire.Begin:
		return c.begin(f)
	}
	s := c.sessions[f.Channel]
	if s == nil {
		return failure(illegalState, "%v came on channel %d, which has no session", f.Descriptor, f.Channel)
	}
	switch f.Descriptor {
	case wire.Transfer:
		return c.transfer(s, f)
	case wire.Disposition:
		return c.disposition(s, f)
	case wire.Flow:
		return c.flow(s, f)
	case wire.Attach:
		return c.attach(s, f)
	case wire.Detach:
		return c.detach(s, f)
	case wire.End:
		c.end(s)
		return nil
	}
	return unexpected(f)
}

func unexpected(f *wire.Frame) error {
	return &conditionError{illegalState, fmt.Errorf("%v was not expected", f.Descriptor)}
}
