package stomp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/broker"
)

// maxUpgradeRequest bounds the HTTP request, cookies and all.
const maxUpgradeRequest = 64 << 10

var errOrigin = errors.New("may not connect; add the site to allowed_origins")

// subprotocols are in order of preference.
var subprotocols = []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}

// upgrade answers a WebSocket handshake, on any path. open says that clients need no login.
func upgrade(ctx context.Context, conn net.Conn, allowedOrigins []string, open bool) (transport, error) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	limited := &io.LimitedReader{R: conn, N: maxUpgradeRequest}
	w := &response{conn: conn, in: bufio.NewReader(limited), header: http.Header{}}
	request, err := http.ReadRequest(w.in)
	limited.N = math.MaxInt64
	var ws *websocket.Conn
	switch {
	case errors.Is(err, io.EOF):
		return nil, err
	case err != nil: // its text may quote a STOMP frame, password and all
		err = fmt.Errorf("no WebSocket handshake of at most %d KiB came in time", maxUpgradeRequest>>10)
		http.Error(w, err.Error(), http.StatusBadRequest)
	case !originAllowed(request, conn.LocalAddr(), allowedOrigins, open):
		err = fmt.Errorf("pages from %.200q %w", request.Header.Get("Origin"), errOrigin)
		http.Error(w, err.Error(), http.StatusForbidden)
	case strings.Contains(request.Header.Get("Sec-WebSocket-Protocol"), "mqtt"):
		err = errors.New("this port speaks STOMP, and not MQTT")
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		ws, err = websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: true})
	}
	if err != nil {
		_ = w.flush()
		_ = conn.SetDeadline(time.Now().Add(closeTimeout))
		stream{conn}.shutdown(true)
		return nil, err
	}
	ws.SetReadLimit(-1) // frames have their own
	return &webSocket{conn: ws}, nil
}

// originAllowed keeps other sites' pages from using the visitor's browser to reach the broker.
func originAllowed(r *http.Request, local net.Addr, patterns []string, open bool) bool {
	header := strings.ToLower(r.Header.Get("Origin"))
	if header == "" || slices.Contains(patterns, "*") {
		return true // only browsers must send one
	}
	origin, err := url.Parse(header)
	if err != nil || origin.Host == "" {
		return false
	}
	if strings.EqualFold(origin.Host, r.Host) && !mayBeRebound(r, local, open) {
		return true
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		site := origin.Host
		if strings.Contains(pattern, "://") {
			site = origin.Scheme + "://" + site
		}
		matched, _ := path.Match(strings.ToLower(strings.TrimSuffix(pattern, "/")), site) // a bad pattern matches nothing
		return matched
	})
}

// mayBeRebound reports whether a request's Host may be a name that another site has
// pointed at this port, so that its pages are of the same origin.
func mayBeRebound(r *http.Request, local net.Addr, open bool) bool {
	if isLoopback(local.String()) {
		return !isLoopback(r.Host)
	}
	// Elsewhere a login keeps such pages out, and libraries send the name that they dial.
	_, err := netip.ParseAddr((&url.URL{Host: r.Host}).Hostname())
	return open && err != nil && strings.HasPrefix(r.UserAgent(), "Mozilla/")
}

func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// A response is the one that a WebSocket connection gets before it leaves HTTP.
type response struct {
	conn   net.Conn
	in     *bufio.Reader
	header http.Header
	out    bytes.Buffer
}

func (r *response) Header() http.Header         { return r.header }
func (r *response) Write(p []byte) (int, error) { return r.out.Write(p) }

func (r *response) WriteHeader(status int) {
	if status != http.StatusSwitchingProtocols {
		r.header.Set("Connection", "close")
	}
	fmt.Fprintf(&r.out, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = r.header.Write(&r.out)
	r.out.WriteString("\r\n")
}

func (r *response) flush() error {
	_, err := r.out.WriteTo(r.conn)
	return err
}

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.conn, bufio.NewReadWriter(r.in, bufio.NewWriter(r.conn)), r.flush()
}

// A webSocket is a transport that gives each frame a message of its own, as
// browsers' libraries expect, and reads messages as one stream.
type webSocket struct {
	conn    *websocket.Conn
	message io.Reader // nil between messages
}

func (ws *webSocket) Read(p []byte) (n int, err error) {
	if ws.message == nil {
		_, ws.message, err = ws.conn.Reader(context.Background())
		if websocket.CloseStatus(err) >= 0 {
			err = io.EOF
		}
		if err != nil {
			return 0, err
		}
	}
	n, err = ws.message.Read(p)
	if err == io.EOF { //nolint:errorlint // a wrapped one ends the connection, not the message
		ws.message, err = nil, nil
	}
	return n, err
}

func (ws *webSocket) send(frames []byte, ends []int, from *broker.Outbox) error {
	start := 0
	for _, end := range ends {
		if err := ws.sendOne(frames[start:end], from); err != nil {
			return err
		}
		start = end + len("\n")
	}
	return nil
}

func (ws *webSocket) sendOne(frame []byte, from *broker.Outbox) error {
	kind := websocket.MessageText
	if !utf8.Valid(frame) {
		kind = websocket.MessageBinary
	}
	if len(frame) <= pieceSize {
		return ws.conn.Write(context.Background(), kind, frame)
	}
	w, err := ws.conn.Writer(context.Background(), kind)
	if err != nil {
		return err
	}
	return errors.Join(writePieces(w, frame, from), w.Close())
}

func (ws *webSocket) sendParts(head, body []byte, from *broker.Outbox) error {
	kind := websocket.MessageText
	if !utf8.Valid(body) { // a head always is
		kind = websocket.MessageBinary
	}
	w, err := ws.conn.Writer(context.Background(), kind)
	if err != nil {
		return err
	}
	return errors.Join(writeParts(w, from, head, body, []byte{0}), w.Close())
}

func (ws *webSocket) heartBeat() error {
	return ws.conn.Write(context.Background(), websocket.MessageText, []byte("\n"))
}

func (ws *webSocket) shutdown(graceful bool) {
	if graceful {
		_ = ws.conn.Close(websocket.StatusNormalClosure, "")
	} else {
		_ = ws.conn.CloseNow()
	}
}
