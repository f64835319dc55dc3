// Package transporttest has a listener in memory, on which tests can fake time.
package transporttest

import (
	"net"
	"sync"
)

// A Listener accepts the connections that Dial and Offer make.
type Listener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

// NewListener returns a listener that claims to be at addr.
func NewListener(addr net.Addr) *Listener {
	return &Listener{addr: addr, conns: make(chan net.Conn, 64), closed: make(chan struct{})}
}

// Loopback returns a listener that claims to be at a port of this machine.
func Loopback(port int) *Listener {
	return NewListener(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
}

// Dial returns the client's end of a connection that buffers nothing.
func (l *Listener) Dial() net.Conn {
	near, far := net.Pipe()
	l.Offer(far)
	return near
}

// Offer has the server's end of a connection accepted.
func (l *Listener) Offer(conn net.Conn) { l.conns <- conn }

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.addr }
