package replica

import (
	"context"
	"errors"
	"net"
	"sync"
)

// A lan is a network in memory, in which each direction between two nodes can be
// stalled as a partition stalls TCP.
type lan struct {
	mu        sync.Mutex
	listeners map[string]*lanListener
	stalled   map[[2]string]chan struct{} // from and to; closed on healing
	tamper    func(to string, chunk []byte)
}

func newLAN() *lan {
	return &lan{listeners: map[string]*lanListener{}, stalled: map[[2]string]chan struct{}{}}
}

type lanListener struct {
	net.Listener // for Addr, which nothing calls
	lan          *lan
	address      string
	owner        string
	conns        chan net.Conn
	closed       chan struct{}
}

func (l *lan) listen(owner, address string) (net.Listener, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listeners[address] != nil {
		return nil, errors.New("address already in use")
	}
	l.listeners[address] = &lanListener{lan: l, address: address, owner: owner, conns: make(chan net.Conn), closed: make(chan struct{})}
	return l.listeners[address], nil
}

func (l *lanListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *lanListener) Close() error {
	l.lan.mu.Lock()
	defer l.lan.mu.Unlock()
	delete(l.lan.listeners, l.address)
	close(l.closed)
	return nil
}

var errConnectionRefused = errors.New("connection refused")

func (l *lan) dial(ctx context.Context, from, address string) (net.Conn, error) {
	l.mu.Lock()
	listener := l.listeners[address]
	l.mu.Unlock()
	if listener == nil {
		return nil, errConnectionRefused
	}
	caller, near := net.Pipe()
	far, callee := net.Pipe()
	select {
	case listener.conns <- callee:
	case <-listener.closed:
		return nil, errConnectionRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	go l.relay(from, listener.owner, near, far)
	go l.relay(listener.owner, from, far, near)
	return caller, nil
}

func (l *lan) relay(from, to string, source, sink net.Conn) {
	defer sink.Close()
	defer source.Close()
	for buffer := make([]byte, 4<<10); ; {
		n, err := source.Read(buffer)
		l.mu.Lock()
		healed := l.stalled[[2]string{from, to}]
		if l.tamper != nil {
			l.tamper(to, buffer[:n])
		}
		l.mu.Unlock()
		if healed != nil {
			<-healed
		}
		if err != nil {
			return
		}
		if _, err := sink.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (l *lan) stall(from, to string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if route := [2]string{from, to}; l.stalled[route] == nil {
		l.stalled[route] = make(chan struct{})
	}
}

func (l *lan) heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, healed := range l.stalled {
		close(healed)
	}
	clear(l.stalled)
}

func (l *lan) setTamper(tamper func(to string, chunk []byte)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tamper = tamper
}
