package admin_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/crypto/bcrypt"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/auth/directory/slapdtest"
	"github.com/amqd/amqd/openwire"
)

const signIn = "POST /api/v1/sign-in"

func loginOf(user, password string) string {
	return fmt.Sprintf(`{"user": %q, "password": %q}`, user, password)
}

// A headerAdder makes each request with some headers, and keeps those of the last answer.
type headerAdder struct {
	http.RoundTripper
	headers  http.Header
	answered http.Header
}

func (h *headerAdder) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, values := range h.headers {
		r.Header[name] = values
	}
	response, err := h.RoundTripper.RoundTrip(r)
	if err == nil {
		h.answered = response.Header
	}
	return response, err
}

// withHeaders returns the site without its Basic login.
func (s *site) withHeaders(headers http.Header) *site {
	other := s.as("")
	other.web = &http.Client{Transport: &headerAdder{RoundTripper: s.web.Transport, headers: headers}, Timeout: waitTimeout}
	return other
}

func (s *site) withToken(token string) *site {
	return s.withHeaders(http.Header{"Amqd-Session": {token}})
}

func (s *site) added() *headerAdder { return s.web.Transport.(*headerAdder) }

func (s *site) token() string { return s.added().headers.Get("Amqd-Session") }

func (s *site) signIn(user, password string) *site {
	s.Helper()
	return s.withToken(decode[api.Session](s, s.as("").want(signIn, loginOf(user, password), http.StatusOK)).Token)
}

func (s *site) wantChallenge(request, body, scheme string) {
	s.Helper()
	s.want(request, body, http.StatusUnauthorized)
	if got := s.added().answered.Get("WWW-Authenticate"); !strings.HasPrefix(got, scheme+" ") {
		s.Errorf("%s: the challenge is %q, want %s", request, got, scheme)
	}
}

func (s *site) wantEnded(why string) {
	s.Helper()
	s.want("GET "+overview, "", http.StatusUnauthorized, why, "sign in again")
}

func (s *site) awaitAudit(fields logrus.Fields) {
	s.Helper()
	s.until(fmt.Sprint("the trail has ", fields), func() bool { return s.logged(fields) })
}

func TestSignInAndOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+"  failed_logins: {delay: 200ms, max_delay: 200ms}\naudit: {logins: true}")
	began := time.Now()
	s.withToken("").wantChallenge(signIn, loginOf("admin", "guess"), "Amqd-Session")
	if took := time.Since(began); took < 200*time.Millisecond {
		t.Errorf("a wrong password was refused after only %v", took)
	}
	s.awaitAudit(logrus.Fields{"action": "login", "user": "admin", "outcome": "refused", "object": "/api/v1/sign-in"})
	s.want(signIn, "{}", http.StatusUnauthorized) // the request's Basic login does not begin a session
	s.want(signIn, loginOf("admin", strings.Repeat("x", 5000)), http.StatusRequestEntityTooLarge)
	s.want(signIn, "user=admin", http.StatusBadRequest)

	admin, second, viewer := s.signIn("admin", "admin"), s.signIn("admin", "admin"), s.signIn("viewer", "viewer")
	admin.want("GET "+overview, "", http.StatusOK, `"user":"admin"`, `"signed_in":true`)
	s.want("GET "+overview, "", http.StatusOK, `"signed_in":false`)
	admin.want("PUT "+orders, "", http.StatusNoContent)
	s.awaitAudit(logrus.Fields{"audit": "change", "user": "admin", "object": "queue://orders"})
	viewer.as("admin").want("DELETE "+orders, "", http.StatusForbidden) // a login that the browser remembers gives way

	admin.want("POST /api/v1/sign-out", "", http.StatusNoContent)
	admin.wantEnded("you have signed out")
	second.want("GET "+orders, "", http.StatusOK)
	s.awaitAudit(logrus.Fields{"action": "sign out", "user": "admin", "reason": "you have signed out"})
	for _, e := range s.log.AllEntries() {
		if line := fmt.Sprint(e.Message, e.Data); strings.Contains(line, admin.token()) || strings.Contains(line, "guess") {
			t.Errorf("the log has a secret: %s", line)
		}
	}
}

func TestSignInLeavesScriptsTheirChallenge(t *testing.T) {
	t.Parallel()
	s := newSite(t, users)
	script, browser, admin := s.withHeaders(nil), s.withHeaders(http.Header{"User-Agent": {"Mozilla/5.0"}}), s.signIn("admin", "admin")
	for _, path := range []string{"/metrics", "/api/jolokia/version", "/admin/xml/queues.jsp", "/api/message/orders", "/debug/pprof/", "/nothing"} {
		for _, each := range []*site{script, browser, admin} { // a session is good only for the API
			each.wantChallenge("GET "+path, "", "Basic")
		}
	}
	admin.wantChallenge("POST /api/message/orders?type=queue", "text", "Basic")
	script.wantChallenge("GET "+overview, "", "Basic")
	script.wantChallenge("GET /", "", "Basic")
	for _, path := range []string{"/", "/index.html", "/admin", "/admin/", "/main.js", "/icon.svg"} {
		browser.want("GET "+path, "", http.StatusOK)
	}
	for _, token := range []string{"", "x", "..", admin.token() + "x"} {
		s.withToken(token).wantChallenge("GET "+overview, "", "Amqd-Session")
	}
	s.withToken("").as("viewer").want("GET "+overview, "", http.StatusOK) // as through a proxy that logs in

	fromAnotherPort := s.withHeaders(http.Header{"User-Agent": {"Mozilla/5.0"}, "Origin": {"http://127.0.0.1:1"}, "Amqd-Session": {admin.token()}})
	for _, request := range []string{signIn, "POST /api/v1/sign-out", "GET " + overview} {
		fromAnotherPort.want(request, loginOf("admin", "admin"), http.StatusForbidden, "other sites")
	}
	other := newSite(t, users)
	other.withToken(admin.token()).wantEnded("")
	admin.want("GET "+overview, "", http.StatusOK)
}

func TestSignInWithoutUsers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.want(signIn, loginOf("ann", "x"), http.StatusConflict, "no user is configured")
	s.withToken("left over").want("GET "+overview, "", http.StatusOK, `"admin":true`, `"signed_in":false`)
}

func TestSessionsEndWithTheSettings(t *testing.T) {
	t.Parallel()
	hashOf := func(password string) string {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf("password_hash: %q", hash)
	}
	with := func(ann string) string {
		return "http: {broker_logins: false, viewer_groups: [staff], users: [{name: bob, password: bob, groups: [staff]}, {" + ann + "}]}"
	}
	const plain = "name: ann, password: old, groups: [admins]"
	hashed := "name: ann, groups: [admins], " + hashOf("old")
	for name, c := range map[string]struct{ before, after, why string }{
		"password": {plain, "name: ann, password: new, groups: [admins]", "new password"},
		"hash":     {hashed, "name: ann, groups: [admins], " + hashOf("new"), "new password"},
		"removal":  {plain, "name: cy, password: old", "was removed"},
		"access":   {plain, "name: ann, password: old", "lost access"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, with(c.before))
			ann, bob := s.signIn("ann", "old"), s.signIn("bob", "bob")
			s.ok(s.server.Reload(settings(t, with(c.before))))
			ann.want("PUT "+orders, "", http.StatusNoContent)
			finish := ann.beginSend()
			s.ok(s.server.Reload(settings(t, with(c.after))))
			finish(http.StatusForbidden)
			if name == "access" {
				s.want(signIn, loginOf("ann", "old"), http.StatusForbidden, "is in none of")
				s.withToken("").withHeaders(http.Header{"Authorization": {"Basic YW5uOm9sZA=="}}).want("GET "+overview, "", http.StatusUnauthorized, "is in none of")
			}
			s.ok(s.server.Reload(settings(t, with(c.before)))) // which brings no session back
			ann.wantEnded(c.why)
			bob.want("GET "+orders, "", http.StatusOK, `"enqueued":0`)
		})
	}

	s := newSite(t, with(plain))
	ann := s.signIn("ann", "old")
	s.ok(s.server.Reload(settings(t, with("name: ann, password: old, groups: [staff]"))))
	ann.want("GET "+overview, "", http.StatusOK, `"admin":false`)
}

// beginSend returns once a send to orders has been admitted. finish gives it its body.
func (s *site) beginSend() (finish func(status int)) {
	const body = `{"text": "m"}`
	socket, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.ok(err)
	s.Cleanup(func() { _ = socket.Close() })
	_, err = fmt.Fprintf(socket, "POST %s/messages HTTP/1.1\r\nHost: localhost\r\nAmqd-Session: %s\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n",
		orders, s.token(), len(body))
	s.ok(err)
	answers := bufio.NewReader(socket)
	wantStatus := func(want int) {
		s.Helper()
		response, err := http.ReadResponse(answers, nil)
		s.ok(err)
		defer response.Body.Close()
		if response.StatusCode != want {
			s.Fatalf("got %s, want %d", response.Status, want)
		}
	}
	wantStatus(http.StatusContinue)
	return func(status int) {
		s.Helper()
		_, err = io.WriteString(socket, body)
		s.ok(err)
		wantStatus(status)
	}
}

func TestSignOutEndsItsOwnRequestsUnderWay(t *testing.T) {
	t.Parallel()
	s := newSite(t, users)
	first, second := s.signIn("admin", "admin"), s.signIn("admin", "admin")
	finishFirst, finishSecond := first.beginSend(), second.beginSend()
	first.want("POST /api/v1/sign-out", "", http.StatusNoContent)
	finishFirst(http.StatusForbidden)
	finishSecond(http.StatusOK)
}

func TestSessionsEndWithAJAASFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("users", "ann=old\nbob=bob\n")
	write("groups", "admins=ann,bob\n")
	write("login.config", `activemq-domain {
		org.apache.activemq.jaas.PropertiesLoginModule sufficient reload=true
			org.apache.activemq.jaas.properties.user="users" org.apache.activemq.jaas.properties.group="groups";
		org.apache.activemq.jaas.GuestLoginModule sufficient;
	};`)
	s := newSite(t, fmt.Sprintf("security: {jaas: {file: %q}}\nhttp: {viewer_groups: [guests]}", filepath.Join(dir, "login.config")))
	ann, bob := s.signIn("ann", "old"), s.signIn("bob", "bob")
	write("users", "ann=newer\nbob=bob\n")
	ann.wantEnded("new password") // and does not go on as the guest
	bob.want("GET "+overview, "", http.StatusOK, `"admin":true`)
}

func TestSessionsEndWithTheDirectory(t *testing.T) {
	t.Parallel()
	directory := slapdtest.Start(t, "")
	relay := directory.Relay()
	s := newSite(t, fmt.Sprintf(`security: {ldap: {servers: [%q], bind_dn: %q, bind_password: %q, start_tls: false, cache_time: 0s, timeout: 1m,
  users: {base: %q, filter: "(uid={user})"}, groups: {base: %q}}}`,
		relay.URL, slapdtest.BindDN, slapdtest.BindPassword, slapdtest.People, slapdtest.Groups)+"\naudit: {logins: true}")
	ann, bob, cy := s.signIn("ann", "ann-secret"), s.signIn("bob", "bob-secret"), s.signIn("cy", "cy-secret")
	relay.Set(slapdtest.Down)
	cy.want("GET "+overview, "", http.StatusServiceUnavailable, "directory")
	relay.Set(slapdtest.Up)
	cy.want("GET "+overview, "", http.StatusOK)

	directory.Delete("uid=bob," + slapdtest.People)
	bob.wantEnded("was removed")

	// No other request tells the broker of the new password.
	ann.want("PUT "+orders, "", http.StatusNoContent)
	finish := ann.beginSend()
	directory.Replace("uid=ann,"+slapdtest.People, "userPassword", "new-secret")
	s.awaitAudit(logrus.Fields{"action": "sign out", "user": "ann"})
	finish(http.StatusForbidden)
	ann.wantEnded("new password")
}

func TestSignInAndCertificates(t *testing.T) {
	t.Parallel()
	const listeners = `
listeners:
  - {address: "127.0.0.1:0"}
  - {name: http, address: "127.0.0.1:0", protocol: http}
  - {name: https, address: "127.0.0.1:0", tls: true, protocol: http}
tls: {key_store: KEYS/broker.jks, key_store_password: storepass, key_password: keypass, trust_store: KEYS/ca.pem, client_auth: want}
`
	keys, err := filepath.Abs("../auth/testdata")
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.LoadX509KeyPair(keys+"/client.pem", keys+"/client-key.pem")
	if err != nil {
		t.Fatal(err)
	}
	start := func(security string) (plain, secure *site) {
		plain = newSite(t, strings.ReplaceAll(listeners, "KEYS", keys)+security)
		secure = plain.as("")
		secure.url = "https://" + plain.server.Addr("https").String()
		secure.web = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{pair}}}}
		return plain, secure
	}

	// Here a certificate only opens the connection.
	plain, secure := start(users)
	secure.withToken("").wantChallenge("GET "+overview, "", "Amqd-Session")
	admin := secure.signIn("admin", "admin")
	plain.withToken(admin.token()).wantEnded("HTTPS")
	admin.want("GET "+overview, "", http.StatusOK, `"user":"admin"`)

	dir := t.TempDir()
	for name, text := range map[string]string{
		"names": "ann=/.*/", "groups": "admins=ann",
		"login.config": `certificates { org.apache.activemq.jaas.TextFileCertificateLoginModule required
			org.apache.activemq.jaas.textfiledn.user="names" org.apache.activemq.jaas.textfiledn.group="groups"; };`,
	} {
		plain.ok(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	_, secure = start(fmt.Sprintf("security: {jaas: {file: %q, certificate_realm: certificates}}", filepath.Join(dir, "login.config")))
	secure.withToken("").want("GET "+overview, "", http.StatusOK, `"user":"ann"`, `"admin":true`, `"signed_in":false`)
}

func TestSessionsDownloadThroughAForm(t *testing.T) {
	t.Parallel()
	s := newSite(t, users)
	s.stock(s.dial(""), openwire.Queue("a/b c"), 2)
	form := s.withHeaders(http.Header{"Content-Type": {"application/x-www-form-urlencoded"}})
	const download = "POST /api/v1/download"
	of := func(token, route string) string { return url.Values{"session": {token}, "route": {route}}.Encode() }
	token := s.signIn("viewer", "viewer").token()
	form.want(download, of(token, "/queues/a%2Fb%20c/body?selector=n%3D1"), http.StatusOK, "m1")
	form.want(download, of(token, "/backup"), http.StatusForbidden, "admin_groups")
	for status, c := range map[int]struct{ queue, disposition string }{
		http.StatusOK: {"a%2Fb%20c", `attachment; filename="a b.jsonl"`}, http.StatusNotFound: {"missing", ""},
	} {
		form.want(download, of(token, "/queues/"+c.queue+"/export")+"&name=a+b.jsonl", status)
		if got := form.added().answered.Get("Content-Disposition"); got != c.disposition {
			t.Errorf("the export of %s is %q", c.queue, got)
		}
	}
	form.wantChallenge(download, of("x\n", "/broker"), "Amqd-Session")
	form.wantChallenge(download, of(token, "/../../metrics"), "Basic") // after the redirect, which has no token
	for _, bad := range []string{"", "%", of("", "/broker"), of(token, "x"), of(token, "/%")} {
		form.want(download, bad, http.StatusBadRequest)
	}
}

// A handlerTransport makes requests of a node without a socket.
type handlerTransport struct{ http.Handler }

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	r = r.Clone(context.WithoutCancel(r.Context()))
	r.RemoteAddr = "127.0.0.1:1"
	if r.Body == nil {
		r.Body = http.NoBody
	}
	h.ServeHTTP(answer, r)
	return answer.Result(), nil
}

func TestSessionsInAGroup(t *testing.T) {
	t.Parallel()
	var nodes []*groupNode
	var sites []*site
	for _, id := range []string{"a", "b", "c"} {
		n := newGroupNode(t, id, users)
		nodes = append(nodes, n)
		sites = append(sites, &site{TB: t, ctx: t.Context(), url: "http://localhost", web: &http.Client{Transport: handlerTransport{n}}})
	}
	elect := func(leader *groupNode) {
		for _, n := range nodes {
			n.follow(leader, true)
			for _, peer := range nodes {
				n.peers.Store(peer.Route().From, peer.listener.Addr().String())
			}
		}
	}
	elect(nodes[0])
	token := sites[1].signIn("admin", "admin").token()
	for _, leader := range nodes {
		elect(leader)
		for _, s := range sites {
			s.withToken(token).want("GET "+overview, "", http.StatusOK, `"user":"admin"`)
			s.withToken(token).want("GET /api/v1/cluster", "", http.StatusNotFound) // which is not relayed
		}
	}
	sites[0].as("admin").want("POST /session", `{"id": {}}`, http.StatusNotFound) // only a node can ask that

	stranger := httptest.NewServer(http.NotFoundHandler()) // which does not speak as a node does
	defer stranger.Close()
	nodes[2].peers.Store("b", stranger.Listener.Addr().String())
	sites[2].withToken(token).wantEnded("cannot be reached")
	elect(nodes[2])
	sites[0].withToken(token).want("POST /api/v1/sign-out", "", http.StatusNoContent)
	elect(nodes[0])
	for _, s := range sites {
		s.withToken(token).wantEnded("you have signed out")
		s.withToken("7a.x.y").wantEnded("has ended") // of a node z
	}
}

func TestSamplesAreServed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.stock(s.dial(""), openwire.Queue("orders"), 1)
	s.want("PUT /api/v1/topics/news", "", http.StatusNoContent)
	for _, path := range []string{"/api/v1/samples", orders + "/samples", "/api/v1/topics/news/samples"} {
		s.eventually(path, `"enqueue_rate":null`)
		s.want("GET "+path+"?since=1h", "", http.StatusBadRequest)
	}
	s.want("GET /api/v1/queues/ord*/samples", "", http.StatusNotFound)
}
