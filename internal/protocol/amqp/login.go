package amqp

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp/mapping"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

// minKeepAlive keeps a client from asking for a flood of empty frames.
const minKeepAlive = 25 * time.Millisecond

// The codes of a SASL outcome.
const (
	saslOK          = 0
	saslRefused     = 1
	saslFailed      = 2
	saslUnavailable = 4
)

// A phase is how far the writer has come with the greeting, and so how it can report an error.
type phase uint8

const (
	beforeHeader phase = iota
	inSASL
	afterSASL
	beforeOpen
	opened
)

// A greeting, in the outbox, is a step of the greeting, and the phase that follows it.
type greeting struct {
	bytes []byte
	next  phase
}

func (g greeting) write(w *writer) error {
	w.frames.Bytes = append(w.frames.Bytes, g.bytes...)
	w.phase = g.next
	return nil
}

// greet reads all up to the open frame.
func (c *conn) greet() error {
	header, err := c.reader.Header()
	if err == nil && header == wire.SASLHeader {
		if err = c.authenticate(); err == nil {
			header, err = c.reader.Header()
		}
	}
	switch {
	case err != nil:
		return err
	case header != wire.AMQPHeader:
		return fmt.Errorf("the client began with %q, which is no header of AMQP 1.0", header)
	case c.principal == nil && c.settings.RequireSASL:
		return errors.New("the client skipped SASL, which the listener's amqp.require_sasl forbids")
	}
	c.front.Send(greeting{[]byte(wire.AMQPHeader), beforeOpen})
	f, err := c.expect(wire.Open)
	if err != nil {
		return err
	}
	return c.open(f)
}

// expect reads the next frame that is not empty, which must be of one kind.
func (c *conn) expect(performative wire.Descriptor) (*wire.Frame, error) {
	for {
		switch f, err := c.reader.Frame(); {
		case err != nil:
			return nil, err
		case f.Descriptor == performative:
			return f, nil
		case f.Descriptor != wire.Unknown:
			return nil, failure(illegalState, "%v came before %v", f.Descriptor, performative)
		}
	}
}

// authenticate is the SASL exchange.
func (c *conn) authenticate() error {
	mechanisms := []string{"PLAIN", "ANONYMOUS"}
	// A client that has a certificate prefers EXTERNAL, and would keep its password to itself.
	if c.front.LogsInByCertificate() {
		mechanisms = slices.Insert(mechanisms, 0, "EXTERNAL")
	}
	b := wire.Builder{Bytes: []byte(wire.SASLHeader)}
	frame := b.Frame(0, wire.SASLMechanisms)
	b.Symbols(mechanisms...)
	b.EndFrame(frame, 0)
	c.front.Send(greeting{b.Bytes, inSASL})

	f, err := c.expect(wire.SASLInit)
	if err != nil {
		return err
	}
	mechanism, response := strings.ToUpper(f.Required(wire.Symbol).Text()), f.Optional(wire.Binary).Data()
	var user, password string
	switch {
	case f.Err() != nil:
		err = f.Err()
	case !slices.Contains(mechanisms, mechanism):
		err = fmt.Errorf("the client chose the SASL mechanism %.40q, and was offered %v", mechanism, mechanisms)
	case mechanism == "PLAIN":
		user, password, err = c.readPlain(response)
	}
	if err == nil {
		c.principal, err = c.front.Authenticate(user, password)
	}
	if err != nil {
		return err
	}
	b = wire.Builder{}
	buildSASLOutcome(&b, saslOK)
	c.front.Send(greeting{b.Bytes, afterSASL})
	return nil
}

// readPlain reads the login of RFC 4616, and asks for it if it did not come at once. As in
// Classic, the identity to act as is ignored.
func (c *conn) readPlain(response []byte) (user, password string, err error) {
	if len(response) == 0 {
		var b wire.Builder
		frame := b.Frame(0, wire.SASLChallenge)
		b.Binary(nil)
		b.EndFrame(frame, 0)
		c.front.Send(greeting{b.Bytes, inSASL})
		f, err := c.expect(wire.SASLResponse)
		if err != nil {
			return "", "", err
		}
		response = f.Optional(wire.Binary).Data()
	}
	parts := strings.SplitN(string(response), "\x00", 3)
	if len(parts) != 3 {
		return "", "", errors.New("the client's SASL PLAIN response lacks a user name or a password")
	}
	return strings.Clone(parts[1]), parts[2], nil
}

func buildSASLOutcome(b *wire.Builder, code uint8) {
	frame := b.Frame(0, wire.SASLOutcome)
	b.Ubyte(code)
	b.EndFrame(frame, 0)
}

// open connects the client to the broker, with its container-id as the client id.
func (c *conn) open(f *wire.Frame) (err error) {
	containerID := strings.Clone(f.Required(wire.String).Text())
	f.Skip(1) // hostname
	frameSize := f.UintOr(math.MaxUint32)
	f.Skip(1) // channel-max: the broker answers on the client's own channels
	clientTimeout := time.Duration(f.UintOr(0)) * time.Millisecond
	switch {
	case f.Err() != nil:
		return f.Err()
	case frameSize < wire.MinMaxFrameSize:
		return failure(invalidField, "max-frame-size is %d, and must be at least %d", frameSize, wire.MinMaxFrameSize)
	case c.principal == nil:
		if c.principal, err = c.front.Authenticate("", ""); err != nil {
			return err
		}
	}
	if c.client, err = c.front.Connect(c.principal, frontend.LoginOptions{ClientID: containerID}); err != nil {
		return err
	}
	c.decoder = mapping.Decoder{Native: c.settings.Transformer == "native"}
	c.messageLimit = math.MaxInt32
	if limit := c.front.Port().Endpoint().MaxFrameSize.Bytes(); limit > 0 {
		c.messageLimit = int(min(limit, math.MaxInt32))
	}
	timeout := *c.settings.IdleTimeout
	c.front.Send(&openFrame{c.release, c.principal, int(min(frameSize, largestFrame)), timeout})
	keepAlive := frontend.KeepAliveOptions{Timeout: timeout, Cause: fmt.Errorf("%w for %v, its idle time-out", frontend.ErrSilent, timeout)}
	if clientTimeout > 0 {
		keepAlive.Interval = max(clientTimeout/2, minKeepAlive)
	}
	c.front.StartKeepAlive(keepAlive)
	return nil
}

// An openFrame, in the outbox, is the broker's, and what the writer must know of the client.
type openFrame struct {
	release     string
	principal   *auth.Principal
	frameSize   int
	idleTimeout time.Duration
}

func (o *openFrame) write(w *writer) error {
	w.phase, w.principal, w.frameSize = opened, o.principal, o.frameSize
	b := &w.frames
	frame := b.Frame(0, wire.Open)
	b.String(w.containerID)
	b.Null(1) // hostname
	b.Uint(wire.MaxFrameSize)
	b.Ushort(maxSessions - 1)
	b.Uint(uint32(min((o.idleTimeout.Milliseconds()+1)/2, math.MaxInt32))) // half, as the specification advises
	b.Null(2)                                                              // locales
	b.Symbols("ANONYMOUS-RELAY", capabilityDelayedDelivery, capabilitySharedSubscriptions, "sole-connection-for-container")
	b.Null(1) // desired-capabilities
	properties := b.Map()
	for _, p := range [...][2]string{{"product", "amqd"}, {"version", o.release}, {"queue-prefix", "queue://"}, {"topic-prefix", "topic://"}} {
		b.Symbol(p[0])
		b.String(p[1])
	}
	b.End(properties)
	b.EndFrame(frame, 0)
	return nil
}

// AppendLast implements frontend.Handler.
func (w *writer) AppendLast(dst []byte, cause error) []byte {
	b := &w.frames
	b.Bytes = dst
	switch w.phase {
	case beforeHeader: // the header that the broker wants is the only answer to a wrong one
		b.Bytes = append(b.Bytes, wire.SASLHeader...)
	case afterSASL:
		b.Bytes = append(b.Bytes, wire.AMQPHeader...)
	case inSASL:
		buildSASLOutcome(b, saslCodeOf(cause))
	case beforeOpen:
		w.buildFailedOpen()
		fallthrough
	case opened:
		if errors.Is(cause, frontend.ErrGoodbye) {
			cause = nil
		}
		frame := b.Frame(0, wire.Close)
		w.buildError(cause)
		b.EndFrame(frame, 0)
	}
	return w.takeBytes()
}

func saslCodeOf(cause error) uint8 {
	switch {
	case errors.Is(cause, auth.ErrLogin):
		return saslRefused
	case errors.Is(cause, auth.ErrUnavailable), errors.Is(cause, frontend.ErrStopping):
		return saslUnavailable
	}
	return saslFailed
}

// buildFailedOpen builds the open frame that must come before a close, and says that one follows.
func (w *writer) buildFailedOpen() {
	b := &w.frames
	frame := b.Frame(0, wire.Open)
	b.String(w.containerID)
	b.Null(8)
	properties := b.Map()
	b.Symbol("amqp:connection-establishment-failed")
	b.Bool(true)
	b.End(properties)
	b.EndFrame(frame, 0)
}
