package replica

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A connection opens with one request and one response, each a length of four
// bytes and that much JSON. After opRaft it carries Raft's calls, after opAppend
// it is an [appendConn], and after opRelay it carries HTTP. Otherwise it ends.
const (
	protocolVersion = 1
	maxFrameBytes   = 64 << 10

	// idleTimeout ends a lasting connection on which nothing moves.
	idleTimeout = 30 * time.Second
	// commandTimeout bounds an operator's command.
	commandTimeout = 30 * time.Second
)

const (
	opReport   = "report"
	opRaft     = "raft"
	opAppend   = "feed"
	opAdd      = "add"
	opRemove   = "remove"
	opTransfer = "transfer"
	opRelay    = "relay"
	opTicket   = "ticket"
)

type request struct {
	Protocol  int    `json:"protocol"`
	From      string `json:"from"`
	Op        string `json:"op"`
	Group     string `json:"group,omitempty"`
	Member    member `json:"member,omitzero"` // whom Raft is calling, or a command is about
	Caller    member `json:"caller,omitzero"` // for Raft
	Forwarded bool   `json:"forwarded,omitempty"`
	Ticket    string `json:"ticket,omitempty"` // for a relay
}

type response struct {
	Error  string  `json:"error,omitempty"`
	Report *report `json:"report,omitempty"`
}

var errNotAPeer = errors.New("the other side is no amqd node, or only one of the two uses TLS")

func writeFrame(w io.Writer, v any) error {
	text, err := json.Marshal(v)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...))
	}
	return err
}

func readFrame(r io.Reader, v any) error {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxFrameBytes {
		return errNotAPeer
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return err
	}
	if err := json.Unmarshal(text, v); err != nil {
		return errNotAPeer
	}
	return nil
}

// A network is a node's listener and every connection with its peers.
type network struct {
	opts     Options
	listener net.Listener
	timeout  time.Duration // for a connection to be made and answered
	accepted chan net.Conn // for Raft
	relay    *relay
	closed   chan struct{}

	mu    sync.Mutex
	conns map[*peerConn]string // with the peer's id, once it is kept open; nil when closed
}

func newNetwork(opts Options, listener net.Listener) *network {
	return &network{
		opts:     opts,
		listener: listener,
		timeout:  max(4*opts.ElectionTimeout, 2*time.Second),
		accepted: make(chan net.Conn),
		relay:    newRelay(listener),
		closed:   make(chan struct{}),
		conns:    make(map[*peerConn]string),
	}
}

// A peerConn is a connection that its network can close at any time.
type peerConn struct {
	net.Conn          // with TLS, if that is in use
	raw      net.Conn // closing this never waits for the other side
	net      *network
	dialled  string // the peer's address, if this node made the connection
	keptOpen bool   // it stays open after its first request; network.mu guards it
}

func (c *peerConn) Close() error {
	c.net.mu.Lock()
	delete(c.net.conns, c)
	c.net.mu.Unlock()
	return c.raw.Close()
}

// An idleTimeoutConn fails when it makes no progress, however long a whole call takes.
type idleTimeoutConn struct{ *peerConn }

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(idleTimeout)) // the read reports a closed connection
	return c.peerConn.Read(p)
}

func (c idleTimeoutConn) Write(p []byte) (written int, _ error) {
	for chunk := range slices.Chunk(p, 1<<20) {
		_ = c.SetWriteDeadline(time.Now().Add(idleTimeout))
		n, err := c.peerConn.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// track closes raw if it cannot take it. Dialled connections are not limited,
// so that a flood of callers cannot keep the node from its peers.
func (nw *network) track(raw net.Conn, limited bool) (*peerConn, error) {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	if nw.conns == nil || limited && len(nw.conns) >= nw.opts.MaxConnections {
		return nil, errors.Join(net.ErrClosed, raw.Close())
	}
	l := &peerConn{Conn: raw, raw: raw, net: nw}
	nw.conns[l] = ""
	return l, nil
}

// keepOpen marks a connection as one that lasts, with a peer.
func (nw *network) keepOpen(l *peerConn, peer string) net.Conn {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	if _, open := nw.conns[l]; open {
		nw.conns[l] = peer
		l.keptOpen = true
	}
	return idleTimeoutConn{l}
}

// disconnect closes the lasting connections with one peer.
func (nw *network) disconnect(peer string) {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	for l, id := range nw.conns {
		if id == peer {
			_ = l.raw.Close()
			delete(nw.conns, l)
		}
	}
}

func (nw *network) close() {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	if nw.conns == nil {
		return
	}
	_ = nw.listener.Close()
	for l := range nw.conns {
		_ = l.raw.Close()
	}
	nw.conns = nil
	close(nw.closed)
}

// A handler deals with a network's callers.
type handler interface {
	answer(request) (*report, error)
	serveAppends(leader member, conn net.Conn)
}

// serve answers callers until the network is closed.
func (nw *network) serve(h handler) {
	var callers sync.WaitGroup
	defer callers.Wait()
	for {
		raw, err := nw.listener.Accept()
		if err != nil {
			select {
			case <-nw.closed:
				return
			case <-time.After(100 * time.Millisecond): // out of file descriptors, perhaps
				continue
			}
		}
		if l, err := nw.track(raw, true); err == nil {
			callers.Go(func() {
				taken := nw.handshake(l, h)
				if !taken {
					_ = l.Close()
				}
			})
		}
	}
}

// handshake answers a caller's request, and reports whether Raft or the relay has taken the connection.
func (nw *network) handshake(l *peerConn, h handler) bool {
	if nw.opts.ServerTLS != nil {
		l.Conn = tls.Server(l.raw, nw.opts.ServerTLS)
	}
	_ = l.SetDeadline(time.Now().Add(nw.timeout))
	var req request
	if err := readFrame(l, &req); err != nil {
		nw.opts.Logger.WithError(err).Debugf("A connection from %s to the replication port was refused", l.RemoteAddr())
		return false
	}
	var resp response
	var err error
	if req.Protocol != protocolVersion {
		err = fmt.Errorf("it speaks version %d of the replication protocol, not %d", protocolVersion, req.Protocol)
	} else {
		resp.Report, err = h.answer(req)
	}
	if err != nil {
		resp.Error = err.Error()
	}
	_ = l.SetDeadline(time.Now().Add(nw.timeout))
	writeErr := writeFrame(l, resp)
	if err != nil || writeErr != nil {
		return false
	}
	switch req.Op {
	case opAppend:
		h.serveAppends(req.Caller, nw.keepOpen(l, req.From))
	case opRaft:
		select {
		case nw.accepted <- nw.keepOpen(l, req.From):
			return true
		case <-nw.closed:
		}
	case opRelay:
		select {
		case nw.relay.accepted <- nw.keepOpen(l, req.From):
			return true
		case <-nw.relay.closed:
		case <-nw.closed:
		}
	}
	return false
}

// call makes a request on a connection of its own.
func (nw *network) call(ctx context.Context, address string, req request) (*report, error) {
	l, r, err := nw.open(ctx, address, req)
	if err == nil {
		_ = l.Close()
	}
	return r, err
}

func (nw *network) open(ctx context.Context, address string, req request) (*peerConn, *report, error) {
	raw, err := nw.opts.dial(ctx, address)
	if err != nil {
		return nil, nil, err
	}
	l, err := nw.track(raw, false)
	if err != nil {
		return nil, nil, err
	}
	l.dialled = address
	if nw.opts.ClientTLS != nil {
		l.Conn = tls.Client(raw, nw.opts.ClientTLS(address))
	}
	stopTimeout := context.AfterFunc(ctx, func() { _ = raw.Close() })
	req.Protocol = protocolVersion
	req.From = nw.opts.ID
	var resp response
	err = writeFrame(l, req)
	if err == nil {
		err = readFrame(l, &resp)
	}
	inTime := stopTimeout()
	switch {
	case !inTime:
		err = fmt.Errorf("no answer from %s: %w", address, ctx.Err())
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET): // reset, if it left something unread
		err = fmt.Errorf("%s hung up; if its node is running, check that both nodes have replication.tls or neither", address)
	case err == nil && resp.Error != "":
		err = errors.New(resp.Error)
	}
	if err != nil {
		_ = l.Close()
		return nil, nil, err
	}
	return l, resp.Report, nil
}
