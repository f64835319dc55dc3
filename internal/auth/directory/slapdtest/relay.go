package slapdtest

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// A State is how a Relay treats new connections.
type State int32

// The states of a Relay.
const (
	Up     State = iota
	Down         // it hangs up
	Silent       // it never answers
)

// A Relay stands before a server's plain port, and can fail without giving up its own port.
type Relay struct {
	URL string

	state      atomic.Int32
	accepted   atomic.Int32
	unanswered atomic.Int32
}

// Relay starts one that is Up.
func (s *Server) Relay() *Relay {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	r := &Relay{URL: fmt.Sprintf("ldap://localhost:%d", l.Addr().(*net.TCPAddr).Port)}
	var running sync.WaitGroup
	s.t.Cleanup(func() {
		_ = l.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			state := State(r.state.Load())
			if state == Silent {
				r.unanswered.Add(1)
			}
			r.accepted.Add(1)
			running.Go(func() { relay(s.t.Context(), client, state, s.Port) })
		}
	})
	return r
}

func relay(ctx context.Context, client net.Conn, state State, port int) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	switch state {
	case Silent:
		_, _ = io.Copy(io.Discard, client)
	case Up:
		server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return
		}
		var answering sync.WaitGroup
		answering.Go(func() { _, _ = io.Copy(client, server) })
		_, _ = io.Copy(server, client)
		_ = server.Close()
		answering.Wait()
	}
}

// Set decides what becomes of later connections.
func (r *Relay) Set(state State) { r.state.Store(int32(state)) }

// Unanswered counts the connections that came while it was Silent.
func (r *Relay) Unanswered() int { return int(r.unanswered.Load()) }

// Accepted counts the connections so far.
func (r *Relay) Accepted() int { return int(r.accepted.Load()) }
