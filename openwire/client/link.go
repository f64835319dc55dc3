package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
)

// A link is one socket of a connection, with its reader and its writer.
type link struct {
	// These are fixed after the handshake.
	conn     *Conn
	number   int // 0 for the connection's first; a later one has a higher number
	socket   net.Conn
	format   openwire.Format
	provider openwire.Provider
	releases bool          // the broker takes AckReleased
	wake     chan struct{} // tells the writer that pending has bytes
	done     chan struct{} // closed when err is set
	readDone chan struct{}
	replaced chan struct{} // closed when the next link is ready

	producers sync.Map // the set of ProducerID.Values that the broker has been told of

	// mu guards the fields below. It may be taken while holding any other lock.
	mu          sync.Mutex
	encoder     *openwire.Encoder
	pending     *[]byte       // frames that the writer has yet to take, or nil
	taken       chan struct{} // if a sender waits for room, closed when there is some
	closing     bool          // pending ends with the last frame
	lastCommand int32
	requests    map[int32]onResponse
	err         error
}

// An onResponse runs on the reader, and must not block.
type onResponse func(openwire.Command)

// openLink logs in over socket, or over a new one if that is nil.
func (c *Conn) openLink(ctx context.Context, to endpoint, socket net.Conn, number int) (_ *link, err error) {
	opening, cancel := withOptionalTimeout(ctx, to.timeout)
	defer cancel()
	if socket == nil {
		if socket, err = new(net.Dialer).DialContext(opening, "tcp", to.address); err != nil {
			return nil, err
		}
	}
	l := &link{
		conn: c, number: number, socket: socket, requests: make(map[int32]onResponse),
		wake: make(chan struct{}, 1), done: make(chan struct{}), readDone: make(chan struct{}), replaced: make(chan struct{}),
	}
	if to.tls != nil {
		l.socket = tls.Client(socket, to.tls)
	}
	reader := openwire.NewReader(watchedReader{l})
	stop := context.AfterFunc(opening, func() { socket.Close() })
	err = l.handshake(reader, to.format)
	if !stop() {
		err = opening.Err()
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("OpenWire handshake with %s: %w", socket.RemoteAddr(), err)
	}
	go l.readLoop(reader)
	go l.writeLoop()

	err = l.call(ctx, &openwire.ConnectionInfo{
		ConnectionID: c.id, ClientID: c.settings.ClientID, UserName: c.settings.User, Password: c.settings.Password,
		FaultTolerant: c.failover != nil, FailoverReconnect: number > 0,
	})
	if err == nil {
		err = l.post(c.sessionInfo())
	}
	if err != nil {
		l.fail(err)
		return nil, err
	}
	return l, nil
}

// withOptionalTimeout takes zero for no limit, as the options of a URL do.
func withOptionalTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, timeout)
}

func (l *link) handshake(reader *openwire.Reader, ours openwire.Format) error {
	// Either side may speak first, and a socket such as net.Pipe has no buffer.
	written := make(chan error, 1)
	go func() {
		info := openwire.NewWireFormatInfo(ours, openwire.Provider{Name: "amqd-go"})
		_, err := l.socket.Write(openwire.AppendHandshake(nil, info))
		written <- err
	}()
	info, err := reader.Handshake()
	if err != nil {
		return err
	}
	theirs, err := info.Format()
	if err != nil {
		return err
	}
	if l.format, err = openwire.Negotiate(ours, theirs); err != nil {
		return err
	}
	l.provider, l.releases, l.encoder = info.Provider(), openwire.OffersRelease(info), openwire.NewEncoder(l.format)
	reader.SetFormat(l.format)
	return <-written
}

// failure returns why the link has ended, or nil while it lasts.
func (l *link) failure() error {
	select {
	case <-l.done:
		return l.err
	default:
		return nil
	}
}

// fail ends the link, unless it has already ended, and with it a connection that does not reconnect.
func (l *link) fail(err error) {
	l.mu.Lock()
	first := l.err == nil
	if first {
		switch {
		case l.closing || errors.Is(err, ErrClosed):
			l.err = ErrClosed
			l.conn.end(ErrClosed)
		case l.conn.failover != nil:
			// Only as text: a Throwable in it would pass for the broker's answer to a call.
			l.err = fmt.Errorf("%w: %s", ErrInterrupted, err.Error())
		default:
			l.err = err
			l.conn.end(err)
		}
		close(l.done)
	}
	l.mu.Unlock()
	if !first {
		return
	}
	if secure, ok := l.socket.(*tls.Conn); ok {
		secure.NetConn().Close() // first, or TLS waits to say goodbye to a peer that may be stuck
	}
	l.socket.Close()
}
