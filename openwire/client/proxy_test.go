package client_test

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A proxy stands between clients and a broker, and fails as a network does.
type proxy struct {
	address string
	target  atomic.Pointer[string] // nil refuses clients
	cutsAt  atomic.Pointer[[]byte] // if set, a request that holds this ends its socket
	current atomic.Pointer[tunnel]
}

// A tunnel is one client's socket.
type tunnel struct {
	client, broker             net.Conn
	losesRequests, losesAnswer atomic.Bool
}

func newProxy(t *testing.T, target string) *proxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	p := &proxy{address: listener.Addr().String()}
	p.target.Store(&target)
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		p.cut()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.carry(client) })
		}
	})
	return p
}

func (p *proxy) carry(client net.Conn) {
	defer client.Close()
	target := p.target.Load()
	if target == nil {
		return
	}
	broker, err := net.Dial("tcp", *target)
	if err != nil {
		return
	}
	tun := &tunnel{client: client, broker: broker}
	p.current.Store(tun)
	go func() {
		_, _ = io.Copy(cuttingWriter{lossyWriter{broker, &tun.losesRequests}, p.cutsAt.Load()}, client)
		broker.Close()
	}()
	_, _ = io.Copy(lossyWriter{client, &tun.losesAnswer}, broker)
}

type lossyWriter struct {
	io.Writer
	loses *atomic.Bool
}

func (w lossyWriter) Write(p []byte) (int, error) {
	if w.loses.Load() {
		return len(p), nil
	}
	return w.Writer.Write(p)
}

type cuttingWriter struct {
	io.Writer
	at *[]byte
}

func (w cuttingWriter) Write(p []byte) (int, error) {
	if w.at != nil && bytes.Contains(p, *w.at) {
		return 0, net.ErrClosed
	}
	return w.Writer.Write(p)
}

func (p *proxy) loseRequests() { p.current.Load().losesRequests.Store(true) }
func (p *proxy) loseAnswers()  { p.current.Load().losesAnswer.Store(true) }

func (p *proxy) cut() {
	if tun := p.current.Load(); tun != nil {
		tun.client.Close()
		tun.broker.Close()
	}
}
