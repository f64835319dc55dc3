package admin_test

import (
	"bufio"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os/exec"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	restOn     = "http: {rest_messaging: true}"
	restOrders = "/api/message/orders?type=queue&readTimeout=0"
	asForm     = "Content-Type: application/x-www-form-urlencoded"
)

// exchange is do for a test that looks at the answer's headers.
func (s *site) exchange(request, body string, status int, headers ...string) (http.Header, string) {
	s.Helper()
	got, header, text := s.roundTrip(request, body, headers)
	if got != status {
		s.Fatalf("%s: got %d %.500s, want %d", request, got, text, status)
	}
	return header, text
}

func (s *site) equal(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("%s: got %.200q, want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *site) receive(from *client.Consumer) *openwire.Message {
	s.Helper()
	delivery, err := from.Receive(s.ctx)
	s.ok(err)
	return delivery.Message
}

func TestRESTAsInClassic(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn)
	playREST(s, s.dial(""))
}

func TestRESTOnClassic(t *testing.T) {
	command := exec.Command("java", "-XX:TieredStopAtLevel=1", "-cp", tool(t, "AMQD_REST_JARS", "rest-classic"), "../../interop/rest/ClassicRest.java")
	addresses := background(t, command, `ready at (\S+) and (\S+)\n`)
	s := &site{TB: t, ctx: t.Context(), url: "http://" + addresses[1], web: &http.Client{Timeout: waitTimeout}}
	conn, err := client.Dial(s.ctx, addresses[2], client.Options{})
	s.ok(err)
	defer conn.Close()
	playREST(s, conn)
}

// playREST is what amqd and Classic both do.
func playREST(s *site, conn *client.Conn) {
	s.web.Jar, _ = cookiejar.New(nil)
	sent := s.consume(conn, openwire.Queue("sent.by.rest"), client.ConsumerOptions{})
	header, answer := s.exchange("POST /api/message/sent/by/rest?type=queue&colour=red&JMSType=order&JMSXGroupID=g",
		"body=a%26b&JMSCorrelationID=c1&JMSReplyTo=topic://replies&JMSTimeToLive=600000&JMSExpiration=1", http.StatusOK, asForm)
	m := s.receive(sent)
	text, _ := m.Text()
	properties, _ := m.Properties()
	s.equal("the answer", []any{answer, header.Get("messageID")}, []any{"Message sent", m.MessageID})
	s.equal("a form", []any{text, properties, m.Persistent, m.Priority, m.Type.String, m.GroupID.String, m.CorrelationID.String, m.ReplyTo, m.Expiration - m.Timestamp},
		"[a&b map[colour:red] true 5 order g c1 topic://replies 600000]")

	s.exchange("POST /api/message?destination=queue://sent.by.rest&JMSPriority=9&JMSDeliveryMode=non_persistent", `{"é": "€"}`, http.StatusOK, "Content-Type: application/json")
	m = s.receive(sent)
	text, _ = m.Text()
	s.equal("a raw body", []any{strings.TrimSuffix(text, "\n"), m.Persistent, m.Priority}, `[{"é": "€"} false 9]`) // Classic 5.18 adds that

	for n, body := range []string{"first", "<second/>", "third"} {
		s.ok(conn.Send(s.ctx, openwire.Queue("orders"), textWith(s, body, map[string]any{"n": int32(n), "rate": 1e10, "town": "Köln"})))
	}
	const poll = "GET /api/message/orders?type=queue&readTimeout=5000&oneShot=true"
	header, answer = s.exchange(poll+"&clientId=a", "", http.StatusOK, "selector: n = 1")
	kind, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	s.equal("a selected message", []any{answer, kind, header.Get("destination"), header.Get("n"), header.Get("rate"), header.Get("town"), header.Get("id")[:3]},
		"[<second/> application/xml queue://orders 1 1.0E10 K\xf6ln ID:]")
	header, answer = s.exchange(poll+"&json=true", "", http.StatusOK)
	s.equal("the next", []any{answer, strings.HasPrefix(header.Get("Content-Type"), "application/json")}, "[first true]")
	_, answer = s.exchange("DELETE"+strings.TrimPrefix(poll, "GET"), "", http.StatusOK)
	s.equal("the last", answer, "third")
	s.exchange("GET "+restOrders, "", http.StatusNoContent)

	for _, client := range []string{"", "&clientId=b"} { // the first has a cookie
		const news = "GET /api/message/news?readTimeout="
		s.exchange(news+"0"+client, "", http.StatusNoContent)
		s.ok(conn.Send(s.ctx, openwire.Topic("news"), textWith(s, "between two polls"+client, nil)))
		_, answer = s.exchange(news+"5000"+client, "", http.StatusOK)
		s.equal("a topic", answer, "between two polls"+client)
	}
	s.exchange("POST /api/message?action=unsubscribe&clientId=b", "", http.StatusOK)
	s.ok(conn.Send(s.ctx, openwire.Topic("news"), textWith(s, "missed", nil)))
	s.exchange("GET /api/message/news?readTimeout=0&clientId=b", "", http.StatusNoContent)
}

func TestRESTIsOffByDefault(t *testing.T) {
	t.Parallel()
	newSite(t, "").want("POST "+restOrders, "m", http.StatusNotFound, "http.rest_messaging")
}

func TestRESTRefusesBadInputAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn)
	s.stock(s.dial(""), openwire.Queue("orders"), 1)
	for query, cause := range map[string]string{
		"JMSPriority=10": "from 0 to 9", "JMSTimeToLive=1h": "JMSTimeToLive", "JMSDeliveryMode=durable": "neither persistent",
		"a=1&a=2": "2 times", "a=%ff": "not UTF-8", "a=%zz": "the query", "body=other": "2 times", "=x": "no name",
	} {
		s.want("POST "+restOrders+"&"+query, "m", http.StatusBadRequest, cause)
	}
	s.want("POST /api/message", "m", http.StatusBadRequest, "destination=queue://NAME")
	s.want("POST "+restOrders, "\xff", http.StatusBadRequest, "not UTF-8")
	s.want("POST "+restOrders, strings.Repeat("x", 100_001), http.StatusRequestEntityTooLarge, "http.rest_max_body_size")
	s.want("GET /api/message/orders?type=queue&readTimeout=soon", "", http.StatusBadRequest, "readTimeout")
	s.exchange("GET "+restOrders+"&clientId=a", "", http.StatusBadRequest, "selector: n = =")
	s.exchange("HEAD "+restOrders, "", http.StatusMethodNotAllowed)
	s.exchange("GET "+restOrders, "", http.StatusForbidden, "Sec-Fetch-Site: cross-site")
	s.want("GET "+orders, "", http.StatusOK, `"size":1,`)

	s.exchange("POST "+restOrders, "body=K%F6ln", http.StatusOK, asForm+"; charset=ISO-8859-1")
	s.want("GET "+orders+"/messages", "", http.StatusOK, "Köln")
	s.want("POST "+restOrders, strings.Repeat("x", 100_000), http.StatusOK)
}

func TestRESTAnswersEveryKindOfBody(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn)
	conn := s.dial("")
	entries, values := new(openwire.Message), new(openwire.Message)
	s.ok(entries.SetMapBody(map[string]any{"id": int64(1541815603606036481), "c": openwire.Char('é'), "x": math.NaN()}))
	s.ok(values.SetStreamBody([]any{true, "a", []byte{1}}))
	for m, want := range map[*openwire.Message]string{
		client.NewBytes([]byte{0, 0xff}):                "application/octet-stream \x00\xff",
		client.NewText(`<?xml version="1.0"?><a>€</a>`): `application/xml; charset=utf-8 <?xml version="1.0"?><a>€</a>`,
		entries: `application/json; charset=utf-8 {"c":"é","id":1541815603606036481,"x":"NaN"}`,
		values:  `application/json; charset=utf-8 [true,"a","AQ=="]`,
	} {
		s.ok(conn.Send(s.ctx, openwire.Queue("orders"), m))
		header, body := s.exchange("GET "+restOrders, "", http.StatusOK)
		s.equal("the answer", header.Get("Content-Type")+" "+body, want)
	}
}

func TestRESTPropertiesCannotSteerTheClient(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn)
	conn := s.dial("")
	s.ok(conn.Send(s.ctx, openwire.Queue("orders"), textWith(s, "whole", map[string]any{
		"Set-Cookie": "a=b", "content-length": "1", "id": "forged", "two words": "x", "lines": "a\r\nb: c", "X-Request-Id": "r1",
	})))
	header, body := s.exchange("GET "+restOrders, "", http.StatusOK)
	s.equal("what it must not set", []any{body, header["Set-Cookie"], len(header["Id"]), header["B"]}, "[whole [] 1 []]")
	for name, want := range map[string]string{
		"JMS-Property-Set-Cookie": "a=b", "JMS-Property-id": "forged", "JMS-Property-two+words": "x", "lines": "=?utf-8?b?YQ0KYjogYw==?=", "X-Request-Id": "r1",
	} {
		s.equal(name, header.Get(name), want)
	}

	large := textWith(s, "too many headers", map[string]any{"p": strings.Repeat("x", 100<<10)})
	large.Persistent = true
	s.ok(conn.Send(s.ctx, openwire.Queue("orders"), large))
	s.stock(conn, openwire.Queue("orders"), 1)
	s.want("GET "+restOrders, "", http.StatusInternalServerError, "bytes of headers")
	s.want("GET "+restOrders, "", http.StatusOK, "m0")
	s.eventually("/api/v1/queues/ActiveMQ.DLQ/messages", "too many headers")
}

// begin sends a request on a socket of its own, whose answer the test may leave unread.
func (s *site) begin(path string) net.Conn {
	s.Helper()
	socket, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.ok(err)
	s.Cleanup(func() { _ = socket.Close() })
	_, err = fmt.Fprintf(socket, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path)
	s.ok(err)
	return socket
}

func TestRESTKeepsAMessageWhoseAnswerWasNotWritten(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn)
	conn := s.dial("")
	const size = 24 << 20 // more than sockets buffer
	for _, name := range []string{"", "&clientId=a"} {
		s.ok(conn.Send(s.ctx, openwire.Queue("orders"), client.NewBytes(make([]byte, size))))
		socket := s.begin(restOrders + name)
		status, err := bufio.NewReader(socket).ReadString('\n')
		s.ok(err)
		s.equal("the status", status, "HTTP/1.1 200 OK\r\n")
		s.ok(socket.Close())
		header, body := s.exchange("GET /api/message/orders?type=queue"+name, "", http.StatusOK)
		s.equal("the second try", []any{len(body), header.Get("JMSXDeliveryCount")}, []any{size, 2})
	}

	// Nor does a client that has stopped reading hold up the broker's stop, which the test's end waits for.
	s.ok(conn.Send(s.ctx, openwire.Queue("orders"), client.NewBytes(make([]byte, size))))
	_, err := s.begin(restOrders).Read(make([]byte, 1))
	s.ok(err)
}

func TestRESTPollThatIsGivenUpTakesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn+"\nlimits: {http_connections: 4}")
	waiting := []net.Conn{s.begin("/api/message/news?clientId=a"), s.begin("/api/message/orders?type=queue")}
	s.eventually("/api/v1/consumers", `"total":2`)
	s.want("GET "+restOrders, "", http.StatusTooManyRequests, "limits.http_connections")
	for _, socket := range waiting {
		s.ok(socket.Close())
	}
	s.eventually("/api/v1/consumers", `"total":1`)
	s.ok(s.dial("").Send(s.ctx, openwire.Topic("news"), client.NewText("kept")))
	s.eventually("/api/message/news?clientId=a&readTimeout=100", "kept")
}

func TestRESTConsumersThatAreKeptHaveALimit(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn)
	const poll, limit = "GET /api/message/news?readTimeout=0", 1000
	for range 5 { // whose cookies never come back, and which make way
		s.want(poll, "", http.StatusNoContent)
	}
	for i := range limit {
		s.want(fmt.Sprint(poll, "&clientId=", i), "", http.StatusNoContent)
	}
	s.want(poll+"&clientId=more", "", http.StatusTooManyRequests, "oneShot")
	s.want(poll+"&oneShot=true", "", http.StatusNoContent)
	s.eventually("/api/v1/consumers", `"total":1000`)
	s.ok(s.server.Reload(settings(t, "")))
	s.eventually("/api/v1/consumers", `"total":0`)
}

func TestRESTLogins(t *testing.T) {
	t.Parallel()
	const users = "[{name: admin, password: admin, groups: admins}, {name: app, password: app, groups: apps}, {name: viewer, password: viewer}]"
	open := newSite(t, "http: {rest_messaging: true, rest_groups: apps, users: "+users+"}")
	open.as("").want("POST "+restOrders, "m", http.StatusUnauthorized)
	open.as("viewer").want("POST "+restOrders, "m", http.StatusForbidden, "http.rest_groups")
	open.as("app").want("POST "+restOrders, "m", http.StatusOK)

	// One user's clientId is not another's.
	const poll = "GET /api/message/news?clientId=shared&readTimeout=0"
	open.as("app").want(poll, "", http.StatusNoContent)
	open.want("POST /api/message/news", "for app", http.StatusOK)
	open.want(poll, "", http.StatusNoContent)
	open.want("POST /api/message?action=unsubscribe&clientId=shared", "", http.StatusOK)
	open.as("app").want(poll, "", http.StatusOK, "for app")

	guarded := newSite(t, "http: {rest_messaging: true, users: "+users+"}\nsecurity: {users: [{name: shop, password: shop}], populate_user_id: true}")
	guarded.want("POST "+restOrders, "m", http.StatusForbidden, "login of a messaging client")
	guarded.as("shop").want("POST "+restOrders+"&JMSXUserID=admin", "m", http.StatusOK)
	header, _ := guarded.as("shop").exchange("GET "+restOrders, "", http.StatusOK)
	guarded.equal("the sender", header["Jmsxuserid"], "[shop]")
}
