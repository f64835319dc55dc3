package admin_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/replica"
)

// A groupNode is an HTTP port in a group whose state the test makes up. It has no broker.
type groupNode struct {
	*admin.Server
	listener net.Listener
	route    atomic.Pointer[replica.Route]
	refusal  error // of each dial
	dials    atomic.Int32
	peers    sync.Map // addresses by id
}

func (n *groupNode) Route() replica.Route      { return *n.route.Load() }
func (n *groupNode) ListenRelay() net.Listener { return n.listener }

func (n *groupNode) AddressOf(node string) string {
	address, _ := n.peers.LoadOrStore(node, "")
	return address.(string)
}

func (n *groupNode) DialRelay(ctx context.Context, address string) (net.Conn, error) {
	n.dials.Add(1)
	if n.refusal != nil {
		return nil, n.refusal
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (n *groupNode) follow(leader *groupNode, private bool) {
	n.route.Store(&replica.Route{From: n.Route().From, Leader: leader.Route().From, Address: leader.listener.Addr().String(), Private: private})
}

func newGroupNode(t *testing.T, id, yaml string) *groupNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := &groupNode{Server: follower(t, yaml), listener: listener}
	n.route.Store(&replica.Route{From: id})
	serve, done := n.JoinGroup(n), make(chan struct{})
	go func() {
		defer close(done)
		serve(t.Context())
	}()
	t.Cleanup(func() { <-done })
	return n
}

func newPair(t *testing.T, followerYAML, leaderYAML string) (b, a *groupNode) {
	b, a = newGroupNode(t, "b", followerYAML), newGroupNode(t, "a", leaderYAML)
	a.follow(a, true)
	b.follow(a, true)
	return b, a
}

// ask makes a request from this machine, unless a change says otherwise.
func (n *groupNode) ask(t *testing.T, path string, status int, says string, changes ...func(*http.Request)) {
	t.Helper()
	request, answer := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil), httptest.NewRecorder()
	request.RemoteAddr = "127.0.0.1:1"
	for _, change := range changes {
		change(request)
	}
	n.ServeHTTP(answer, request)
	if answer.Code != status || !strings.Contains(answer.Body.String(), says) {
		t.Errorf("%s: got %d %.300s, want %d and %q", path, answer.Code, answer.Body, status, says)
	}
	if got := answer.Header().Values("Content-Security-Policy"); len(got) != 1 && status != http.StatusBadGateway {
		t.Errorf("%s: the content security policy is %q", path, got)
	}
}

func fromAfar(r *http.Request) { r.RemoteAddr = "192.0.2.1:1" }

func withHeader(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Add(name, value) }
}

const overview = "/api/v1/broker"

func TestRelayKeepsARemoteCallerRemote(t *testing.T) {
	t.Parallel()
	b, a := newPair(t, "", "")
	b.ask(t, overview, 200, `"via":"b"`)
	b.ask(t, overview, 200, `"via":"b"`, withHeader("Connection", "Upgrade, Amqd-Origin"), withHeader("Upgrade", "h2c"))
	forged := withHeader("Amqd-Origin", `{"node":"c","address":"127.0.0.1:1","known_host":true}`)
	elsewhere := func(r *http.Request) { r.Host = "evil.example" }
	for _, n := range []*groupNode{b, a} {
		n.ask(t, overview, 403, "only this machine", fromAfar)
		n.ask(t, overview, 403, "only this machine", fromAfar, forged)
		n.ask(t, overview, 403, "a proxy has forwarded", withHeader("X-Forwarded-For", "192.0.2.1"), forged)
		n.ask(t, overview, 403, "a proxy has forwarded", withHeader("Connection", "close"), func(r *http.Request) { r.ProtoMinor = 0 })
		n.ask(t, overview, 403, "does not answer to the host name", elsewhere, forged)
		n.ask(t, overview, 403, "other sites' pages", withHeader("Sec-Fetch-Site", "cross-site"))
	}
	if dials := b.dials.Load(); dials != 1 {
		t.Errorf("the requests took %d connections", dials)
	}
}

func TestRelayedCallerNeedsTheConsentOfBothNodes(t *testing.T) {
	t.Parallel()
	const ann, anyone = "http: {users: [{name: ann, password: secret, groups: [admins]}]}", "http: {allow_remote_without_login: true}"
	as := func(password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth("ann", password) }
	}
	b, _ := newPair(t, "", ann)
	b.ask(t, overview, 401, "a login is needed")
	b.ask(t, overview, 401, "", as("wrong"))
	b.ask(t, overview, 200, `"user":"ann"`, as("secret"), fromAfar)

	b, _ = newPair(t, ann, "")
	b.ask(t, overview, 403, `"this node asks for a login`)
	b, _ = newPair(t, "", anyone)
	b.ask(t, overview, 403, `"this node asks for a login`, fromAfar)
	b, _ = newPair(t, anyone, "")
	b.ask(t, overview, 403, "only this machine", fromAfar)
	b, _ = newPair(t, "http: {allowed_hosts: [b.example]}", "")
	b.ask(t, overview, 200, `"via":"b"`, func(r *http.Request) { r.Host = "b.example:8161" })
}

func TestWhatIsANodesOwnIsNotRelayed(t *testing.T) {
	t.Parallel()
	b, _ := newPair(t, "", "")
	for path, status := range map[string]int{
		"/healthz": 200, "/readyz": 503, "/metrics": 200, "/debug/pprof/": 404, "/api/v1/reload": 404, "/api/v1/%72eload": 404, "/api/v1/cluster": 404,
	} {
		b.ask(t, path, status, "")
	}
	if b.dials.Load() != 0 {
		t.Error("one of them was relayed")
	}
}

func TestRelaySaysWhyItCannot(t *testing.T) {
	t.Parallel()
	var waiting sync.WaitGroup
	defer waiting.Wait()
	for want, spoil := range map[string]func(b, a *groupNode){
		"the group has no leader":                      func(b, _ *groupNode) { b.route.Store(&replica.Route{From: "b"}) },
		"cannot reach the leader, node a: unplugged":   func(b, _ *groupNode) { b.refusal = errors.New("unplugged") },
		"the leader, node a, runs an earlier release":  func(b, _ *groupNode) { b.refusal = replica.ErrNoRelay },
		"node a has just lost its leadership":          func(b, a *groupNode) { a.follow(b, true) }, // which would be a loop
		"would reach the leader without it; set repli": func(b, a *groupNode) { b.follow(a, false) },
	} {
		b, a := newPair(t, "", "")
		spoil(b, a)
		waiting.Go(func() { // for an election
			overTLS := func(r *http.Request) { r.TLS = new(tls.ConnectionState) }
			b.ask(t, "/", 200, "<title>", overTLS)
			b.ask(t, overview, 200, `"active":false`, overTLS)
			b.ask(t, "/api/v1/queues", 503, want, overTLS)
			if a.dials.Load() != 0 {
				t.Error("a relayed request was relayed again")
			}
		})
	}
}

func TestAStrangerIsNotToldWhyARelayFails(t *testing.T) {
	t.Parallel()
	const ann = "http: {users: [{name: ann, password: secret}]}"
	var waiting sync.WaitGroup
	defer waiting.Wait()
	for _, spoil := range []func(b, a *groupNode){
		func(b, _ *groupNode) { b.route.Store(&replica.Route{From: "b"}) },
		func(b, _ *groupNode) { b.refusal = errors.New("unplugged") },
		func(b, _ *groupNode) { b.refusal = replica.ErrNoRelay },
		func(b, a *groupNode) { a.follow(b, true) },
		func(b, a *groupNode) { b.follow(a, false) },
	} {
		b, a := newPair(t, ann, ann)
		spoil(b, a)
		waiting.Go(func() { // for an election
			for _, path := range []string{overview, "/api/v1/queues", "/api/v1/cluster", "/metrics"} {
				b.ask(t, path, 401, `"a login is needed"`, fromAfar, func(r *http.Request) { r.TLS = new(tls.ConnectionState) })
			}
		})
	}
}

func TestAChangeWithoutAnAnswerIsNotRepeated(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	leader := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := []byte("order")
		if r.Method == http.MethodPost { // that of a GET for REST messaging comes only after the answer
			body, _ = io.ReadAll(r.Body)
		}
		if calls.Add(1) == 1 || string(body) != "order" {
			w.WriteHeader(http.StatusMisdirectedRequest)
			return
		}
		panic(http.ErrAbortHandler)
	}))
	leader.Config.Protocols = new(http.Protocols)
	leader.Config.Protocols.SetUnencryptedHTTP2(true)
	leader.Start()
	defer leader.Close()
	b := newGroupNode(t, "b", "")
	b.route.Store(&replica.Route{From: "b", Leader: "a", Address: leader.Listener.Addr().String()})
	b.ask(t, "/api/v1/queues/orders/move", 502, "the leader gave no answer, and may or may not have carried out the request; this node", func(r *http.Request) {
		r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader("order")), 5
	})
	if calls.Load() != 2 {
		t.Errorf("it was sent %d times, want once more after the refusal", calls.Load())
	}
	b.ask(t, "/api/message/orders?type=queue", 502, "the leader gave no answer") // a GET that consumes
	if calls.Load() != 3 {
		t.Errorf("REST messaging's GET was sent %d times", calls.Load()-2)
	}
}

func TestARelayedCallerLogsInByItsCertificate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"login.config": `certificates { org.apache.activemq.jaas.TextFileCertificateLoginModule required
			org.apache.activemq.jaas.textfiledn.user="subjects" org.apache.activemq.jaas.textfiledn.group="groups"; };`,
		"subjects": "ann=CN=ann", "groups": "admins=ann",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "ann"}}
	raw, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	yaml := fmt.Sprintf("http: {jaas: {file: %q, certificate_realm: certificates}}", filepath.Join(dir, "login.config"))
	b, _ := newPair(t, yaml, yaml)
	b.ask(t, overview, 200, `"user":"ann","via":"b"`, fromAfar, func(r *http.Request) {
		r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{Raw: raw}}}
	})
	// A certificate is public, so only the handshake may name one.
	b.ask(t, overview, 401, "a login is needed",
		withHeader("Amqd-Origin", `{"node":"b","tls":true,"certificate":"`+base64.StdEncoding.EncodeToString(raw)+`"}`))
}
