package transport

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/internal/config"
)

// maxUpgradeRequest bounds the HTTP request, cookies and all.
const maxUpgradeRequest = 64 << 10

var errNoUpgrade = fmt.Errorf("no WebSocket handshake of at most %d KiB came in time", maxUpgradeRequest>>10)

// An upgradeServer answers WebSocket handshakes, on any path.
type upgradeServer struct {
	port        *Port
	service     Service
	connections sync.WaitGroup
	// requestDue holds a time.Time for each connection that has yet to send its request. One that
	// closes earlier, without having sent anything, is a health check and no fault.
	requestDue sync.Map
	// timeouts holds a *time.Timer for each connection until its upgrade, since a reload could not change the server's own.
	timeouts sync.Map
}

type connKey struct{}

func (p *Port) serveWebSockets(ctx context.Context, s Service) {
	u := &upgradeServer{port: p, service: s}
	server := &http.Server{
		Handler: u, ConnState: u.follow, ErrorLog: log.New(io.Discard, "", 0), // follow reports what matters
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		MaxHeaderBytes: maxUpgradeRequest,
	}
	server.SetKeepAlivesEnabled(false)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_ = server.Serve(p) // which ends only with the port
	u.connections.Wait()
}

// follow counts the connections, and reports those that close without a request.
func (u *upgradeServer) follow(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		u.connections.Add(1)
		timeout := u.port.Endpoint().HandshakeTimeout
		u.requestDue.Store(conn, time.Now().Add(timeout))
		u.timeouts.Store(conn, time.AfterFunc(timeout, func() { _ = conn.Close() }))
	case http.StateActive: // it has sent something
		u.requestDue.Store(conn, time.Now())
	case http.StateClosed:
		defer u.connections.Done()
		inTime := u.stopTimeout(conn)
		due, noRequest := u.requestDue.LoadAndDelete(conn)
		if err := secureHandshake(conn); err != nil && inTime {
			u.port.AuditHandshake(u.service.Audit, conn)
			u.port.LogClosing(conn, err)
		} else if noRequest && !time.Now().Before(due.(time.Time)) {
			u.port.LogClosing(conn, errNoUpgrade)
		}
	}
}

func (u *upgradeServer) stopTimeout(conn net.Conn) (inTime bool) {
	timer, ok := u.timeouts.LoadAndDelete(conn)
	return ok && timer.(*time.Timer).Stop()
}

func (u *upgradeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(net.Conn)
	u.requestDue.Delete(conn)
	ws, err := u.upgrade(w, r, conn)
	if err != nil {
		u.port.LogClosing(conn, err)
		return
	}
	u.stopTimeout(conn)
	ws.SetReadLimit(-1) // frames have their own
	// net/http has let go of the connection. It would also hide a panic, so Handle gets a goroutine of its own.
	go func() {
		defer u.connections.Done()
		defer func() { _ = ws.CloseNow() }()
		u.service.Handle(&Conn{Conn: conn, webSocket: &webSocket{conn: ws}})
	}()
}

func (u *upgradeServer) upgrade(w http.ResponseWriter, r *http.Request, conn net.Conn) (*websocket.Conn, error) {
	endpoint := u.port.Endpoint()
	if !originAllowed(r, conn.LocalAddr(), endpoint.AllowedOrigins, u.service.IsOpen(), endpoint.TLS != nil) {
		err := fmt.Errorf("pages from %.200q may not connect; add the site to allowed_origins", r.Header.Get("Origin"))
		u.port.auditRefusal(u.service.Audit, conn, err)
		http.Error(w, err.Error(), http.StatusForbidden)
		return nil, err
	}
	// A client that names only what is unknown is taken for STOMP's, but these two could not read its error.
	for _, protocol := range []config.Protocol{config.ProtocolAMQP, config.ProtocolMQTT} {
		if strings.Contains(r.Header.Get("Sec-WebSocket-Protocol"), string(protocol)) && !endpoint.Serves(protocol) {
			err := fmt.Errorf("this port does not serve %s; add that to the listener's only", protocol)
			http.Error(w, err.Error(), http.StatusBadRequest)
			return nil, err
		}
	}
	return websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: u.service.Subprotocols(), InsecureSkipVerify: true})
}

// WriteOnlyBinary keeps a WebSocket's messages from being text. It does nothing on any other connection.
func (c *Conn) WriteOnlyBinary() {
	if c.webSocket != nil {
		c.webSocket.onlyBinary = true
	}
}

// IsWebSocket reports whether each Write is a message of its own.
func (c *Conn) IsWebSocket() bool { return c.webSocket != nil }

// Subprotocol returns what a WebSocket has agreed on, which is nothing if its client named none that is served.
func (c *Conn) Subprotocol() string { return c.webSocket.conn.Subprotocol() }

// BeginMessage makes one WebSocket message of all that is written until EndMessage. That is text
// if the parts, its first ones, are UTF-8. It does nothing if one has begun, or on any other connection.
func (c *Conn) BeginMessage(parts ...[]byte) (err error) {
	if ws := c.webSocket; ws != nil && ws.writing == nil {
		ws.writing, err = ws.conn.Writer(context.Background(), ws.messageType(parts...))
	}
	return err
}

// EndMessage ends the message that has begun, if there is one.
func (c *Conn) EndMessage() error {
	ws := c.webSocket
	if ws == nil || ws.writing == nil {
		return nil
	}
	err := ws.writing.Close()
	ws.writing = nil
	return err
}

func (ws *webSocket) messageType(parts ...[]byte) websocket.MessageType {
	if ws.onlyBinary || slices.ContainsFunc(parts, func(p []byte) bool { return !utf8.Valid(p) }) {
		return websocket.MessageBinary
	}
	return websocket.MessageText
}

type webSocket struct {
	conn       *websocket.Conn
	onlyBinary bool
	// These are nil between messages.
	reading io.Reader
	writing io.WriteCloser
}

func (ws *webSocket) read(p []byte) (n int, err error) {
	if ws.reading == nil {
		_, ws.reading, err = ws.conn.Reader(context.Background())
		if websocket.CloseStatus(err) >= 0 {
			err = io.EOF
		}
		if err != nil {
			return 0, err
		}
	}
	n, err = ws.reading.Read(p)
	if err == io.EOF { //nolint:errorlint // a wrapped one ends the connection, not the message
		ws.reading, err = nil, nil
	}
	return n, err
}

func (ws *webSocket) write(p []byte) (int, error) {
	if ws.writing != nil {
		return ws.writing.Write(p)
	}
	if err := ws.conn.Write(context.Background(), ws.messageType(p), p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (ws *webSocket) close() { _ = ws.conn.Close(websocket.StatusNormalClosure, "") }
