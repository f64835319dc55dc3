package stomp

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/internal/config"
)

var webSocketPort = rigOptions{listener: config.Listener{Protocol: config.ProtocolWebSocket, Only: []config.Protocol{config.ProtocolSTOMP}, AllowedOrigins: []string{"shop.example.com"}}}

func (r *rig) dialWebSocket(origin string, subprotocols ...string) (*websocket.Conn, *http.Response, error) {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return r.dial(), nil }}
	return websocket.Dial(r.t.Context(), "ws://broker/any/path", &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: transport}, HTTPHeader: http.Header{"Origin": {origin}}, Subprotocols: subprotocols,
	})
}

func TestWebSocketCarriesOneFrameAMessage(t *testing.T) {
	inBubble(t, webSocketPort, func(t *testing.T, r *rig) {
		ws, _, err := r.dialWebSocket("https://shop.example.com", "v10.stomp", "v12.stomp")
		check(t, err)
		if ws.SetReadLimit(-1); ws.Subprotocol() != "v12.stomp" {
			t.Errorf("the subprotocol is %q", ws.Subprotocol())
		}
		expect := func(wantKind websocket.MessageType, start, end string) {
			t.Helper()
			kind, data, err := ws.Read(t.Context())
			if text := string(data); err != nil || kind != wantKind || !strings.HasPrefix(text, start) || !strings.HasSuffix(text, end) {
				t.Fatalf("got %v %.200q, %v; want %v %q...%.20q", kind, data, err, wantKind, start, end)
			}
		}
		large := strings.Repeat("é", 256<<10)
		frames := wire("CONNECT", "", "heart-beat:0,5000") + wire("SUBSCRIBE", "", "destination:q") +
			wire("SEND", "\xff", "destination:q", "content-length:1") + wire("SEND", large, "destination:q")
		check(t, ws.Write(t.Context(), websocket.MessageText, []byte(frames[:3])))
		check(t, ws.Write(t.Context(), websocket.MessageText, nil))
		check(t, ws.Write(t.Context(), websocket.MessageBinary, []byte(frames[3:])))
		expect(websocket.MessageText, "CONNECTED\n", "\n\n\x00")
		expect(websocket.MessageBinary, "MESSAGE\n", "\n\n\xff\x00")
		expect(websocket.MessageText, "MESSAGE\n", "\n\n"+large+"\x00")
		expect(websocket.MessageText, "\n", "\n")

		check(t, ws.Write(t.Context(), websocket.MessageText, []byte("junk")))
		expect(websocket.MessageText, "ERROR\n", "in capitals\x00")
		if _, _, err := ws.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
			t.Errorf("the end is %v", err)
		}
	})
}

func TestWebSocketClientHearsWhyItIsClosed(t *testing.T) {
	inBubble(t, webSocketPort, func(t *testing.T, r *rig) {
		ws, _, err := r.dialWebSocket("https://shop.example.com")
		check(t, err)
		defer func() { _ = ws.CloseNow() }()
		frames := wire("CONNECT", "") + wire("SUBSCRIBE", "", "destination:killSlow.q", "ack:client", "activemq.prefetchSize:1") +
			strings.Repeat(wire("SEND", "", "destination:killSlow.q"), 20)
		check(t, ws.Write(t.Context(), websocket.MessageText, []byte(frames)))
		for _, want := range []string{"CONNECTED", "MESSAGE", "below the threshold"} {
			if _, data, err := ws.Read(t.Context()); !strings.Contains(string(data), want) {
				t.Fatalf("got %q, %v; want %q", data, err, want)
			}
		}
	})
}

func TestWebSocketRefusalsSayWhy(t *testing.T) {
	inBubble(t, webSocketPort, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			origin, subprotocol, text string
			status                    int
		}{
			{"https://other.example.com", "stomp", "allowed_origins", http.StatusForbidden},
			{"", "mqttv3.1", "does not serve mqtt", http.StatusBadRequest},
		} {
			_, response, err := r.dialWebSocket(c.origin, c.subprotocol)
			if err == nil || response == nil {
				t.Fatalf("%+v: got %v, %v", c, response, err)
			}
			if text, _ := io.ReadAll(response.Body); response.StatusCode != c.status || !strings.Contains(string(text), c.text) {
				t.Errorf("%+v: got %s %q", c, response.Status, text)
			}
		}
	})
}
