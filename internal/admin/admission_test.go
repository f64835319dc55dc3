package admin_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

const (
	ordersBean = "org.apache.activemq:type=Broker,brokerName=localhost,destinationType=Queue,destinationName=orders"
	purgeBean  = `{"type": "exec", "mbean": "` + ordersBean + `", "operation": "purge()"}`
)

func TestLoginsAndGroups(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+"  failed_logins: {delay: 1ms, max_delay: 1ms}\nhttp: {pprof: true}")
	s.furnish()
	viewer := s.as("viewer")
	for _, path := range []string{"/", "/main.js", "/metrics", "/api/v1/broker", "/api/v1/openapi.yaml", "/api/jolokia", "/admin/xml/queues.jsp", orders + "/messages"} {
		s.as("").want("GET "+path, "", http.StatusUnauthorized)
		s.as("stranger").want("GET "+path, "", http.StatusUnauthorized)
		viewer.want("GET "+path, "", http.StatusOK)
	}
	s.as("").want("GET /healthz", "", http.StatusOK, "ok")
	s.as("").want("GET /readyz", "", http.StatusOK, "ready")

	before := s.want("GET /admin/xml/queues.jsp", "", http.StatusOK)
	for request, body := range map[string]string{
		"POST " + orders + "/purge": "", "POST " + orders + "/retry": "", "POST " + orders + "/move": `{"to": "x"}`, "POST " + orders + "/copy": `{"to": "x"}`,
		"POST " + orders + "/pause": "", "POST " + orders + "/resume": "", "POST " + orders + "/messages": `{"text": ""}`, "DELETE " + orders + "/messages/x": "",
		"PUT /api/v1/queues/x": "", "DELETE /api/v1/queues/later": "", "DELETE /api/v1/connections/x": "", "DELETE /api/v1/jobs/x": "",
		"DELETE /api/v1/subscriptions/app/digest": "", "POST /api/v1/branches/1:67:62/commit": "", "GET /api/v1/backup": "", "GET /debug/pprof/heap": "",
		"POST /api/v1/unsubscribe": `{"client_id": "app", "name": "digest"}`,
	} {
		viewer.want(request, body, http.StatusForbidden, "admin_groups")
	}
	viewer.want("POST /api/jolokia", purgeBean, http.StatusOK, `"status":403`)
	s.want("GET /admin/xml/queues.jsp", "", http.StatusOK, before)
	s.want("GET /debug/pprof/goroutine?debug=1", "", http.StatusOK, "goroutine profile")
	if !s.logged(logrus.Fields{"action": "purge", "user": "viewer"}) {
		t.Error("the refusal is not in the log")
	}

	s.ok(s.server.Reload(settings(t, strings.Replace(users, "password: viewer", "password: viewer, groups: [ops]", 1)+"http: {admin_groups: [ops]}")))
	viewer.want("PUT /api/v1/queues/x", "", http.StatusNoContent)
	s.want("PUT /api/v1/queues/x", "", http.StatusForbidden)
}

func TestBrowsingDoesNotGetAroundPermissions(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+"  permissions: {destinations: [{queue: '>', read: [admins], write: [admins], admin: [admins]}]}\nhttp: {viewer_groups: '*'}")
	s.stock(s.dial(""), openwire.Queue("orders"), 1)
	s.want("GET "+orders+"/messages", "", http.StatusOK, "m0")
	s.as("viewer").want("GET "+orders+"/messages", "", http.StatusForbidden, "has permissions")
	s.as("viewer").want("GET /api/jolokia/exec/"+ordersBean+"/browse()", "", http.StatusOK, `"status":403`)
	s.as("viewer").want("GET "+orders+"/explanation", "", http.StatusOK)
}

func TestUnderPermissionsOnlyViewersMayLook(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+`    - {name: watcher, password: watcher, groups: monitors}
  permissions: true
http: {viewer_groups: monitors, users: [{name: scraper, password: scraper}]}`)
	for _, path := range []string{"/api/v1/queues", "/api/v1/advisories", "/metrics", "/admin/xml/queues.jsp", "/api/jolokia/list"} {
		s.as("viewer").want("GET "+path, "", http.StatusForbidden, "http.viewer_groups")
		for _, user := range []string{"admin", "watcher", "scraper"} {
			s.as(user).want("GET "+path, "", http.StatusOK)
		}
	}
}

func TestOtherSitesAndHostsGetNothing(t *testing.T) {
	t.Parallel()
	open, guarded := newSite(t, "http: {allowed_hosts: ['*.Corp.example']}"), newSite(t, users)
	for _, s := range []*site{open, guarded} {
		s.stock(s.dial(""), openwire.Queue("orders"), 1)
		for _, headers := range [][]string{
			{"Host: evil.example"}, {"Host: evil.example:8161", "Origin: http://evil.example:8161", "Sec-Fetch-Site: same-origin"}, {"Host: localhost.evil.example"},
			{"Origin: http://evil.example"}, {"Origin: null"}, {"Origin: http://127.0.0.1:1"}, {"Origin: http://localhost.evil.example"},
			{"Referer: http://evil.example/localhost"}, {"Sec-Fetch-Site: cross-site"}, {"Sec-Fetch-Site: same-site", "Origin: http://localhost"},
		} {
			for request, body := range map[string]string{"POST " + orders + "/purge": "", "POST /api/jolokia": purgeBean, "GET " + orders: "", "GET /metrics": ""} {
				if status, _ := s.do(request, body, append(headers, firefox)...); status != http.StatusForbidden {
					t.Errorf("%s with %q got %d", request, headers, status)
				}
			}
		}
		s.want("GET /api/jolokia/exec/"+ordersBean+"/purge()", "", http.StatusOK, `"status":403`, "Origin")
		for _, header := range []string{"Origin: localhost", "Origin: http://localhost", "Origin: " + s.url, "Referer: " + s.url + "/", "Host: LOCALHOST.:1", "Host: [::1]:8161"} {
			if _, answer := s.do("GET "+orders, "", header); !strings.Contains(answer, `"size":1`) {
				t.Errorf("with %s: %s", header, answer)
			}
		}
	}
	for _, c := range []struct {
		*site
		header string
		status int
	}{
		{open, "Host: mq.corp.example", 200}, {open, "Host: activemq", 403}, {guarded, "Host: activemq:8161", 200}, {guarded, "Host: mq.prod.svc", 200},
		{open, "Sec-Fetch-Site: cross-site", 200}, // a link from an alert
		{open.as("whoever"), "Accept: */*", 200},
	} {
		if status, _ := c.do("GET /", "", c.header); status != c.status {
			t.Errorf("with %s: got %d, want %d", c.header, status, c.status)
		}
	}
}

// follower returns the HTTP port of a node that has no broker.
func follower(t *testing.T, yaml string) *admin.Server {
	logger, _ := logtest.NewNullLogger()
	node := &service.Node{Logger: logger, Replication: func() service.Replication {
		return service.Replication{ID: "b", Role: "follower", Leader: "a", Lag: 3}
	}}
	server, err := admin.New(node, config.Config(settings(t, yaml)))
	if err != nil {
		t.Fatal(err)
	}
	return server
}

// idle returns what a follower answers to a request from an address.
func idle(t *testing.T, yaml, path, from string) (int, string) {
	request, answer := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil), httptest.NewRecorder()
	request.RemoteAddr = from
	follower(t, yaml).ServeHTTP(answer, request)
	return answer.Code, answer.Body.String()
}

func TestNodeWithoutABroker(t *testing.T) {
	t.Parallel()
	const here, remote = "[::ffff:127.0.0.1]:1", "192.0.2.1:1"
	for _, c := range []struct {
		yaml, path, from string
		status           int
		says             string
	}{
		{"", "/healthz", remote, 200, "ok"},
		{"", "/readyz", remote, 503, "not ready: follower, lag 3"},
		{"", "/metrics", remote, 403, "allow_remote_without_login"},
		{"http: {allow_remote_without_login: true}", "/metrics", remote, 200, "amqd_active 0"},
		{"", "/metrics", here, 200, "amqd_replication_lag_entries 3"},
		{"", "/api/v1/broker", here, 200, `"active":false`},
		{"", "/", here, 200, "<title>"},
		{"", "/api/v1/queues", here, 503, "ask node a"},
		{"", "/api/jolokia", here, 503, "ask node a"},
		{"", "/admin/xml/queues.jsp", here, 503, "ask node a"},
	} {
		if status, answer := idle(t, c.yaml, c.path, c.from); status != c.status || !strings.Contains(answer, c.says) {
			t.Errorf("%s from %s: got %d %.300s", c.path, c.from, status, answer)
		}
	}
}

func TestForwardedRequestIsNotFromThisMachine(t *testing.T) {
	t.Parallel()
	open, allowed, guarded := newSite(t, ""), newSite(t, "http: {allow_remote_without_login: true}"), newSite(t, users)
	for _, header := range []string{
		"X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 127.0.0.1", "x-forwarded-proto: https", "Forwarded: for=192.0.2.1",
		"X-Real-IP: 192.0.2.1", "Via: 1.1 proxy", "Host: 192.0.2.1:8161",
	} {
		if status, answer := open.do("GET /api/v1/broker", "", header); status != http.StatusForbidden || !strings.Contains(answer, "a proxy has forwarded") {
			t.Errorf("with %s: got %d %s", header, status, answer)
		}
		for site, request := range map[*site]string{open: "GET /healthz", allowed: "GET /api/v1/broker", guarded: "GET /api/v1/broker"} {
			if status, answer := site.do(request, "", header); status != http.StatusOK {
				t.Errorf("%s with %s: got %d %s", request, header, status, answer)
			}
		}
	}
	for connection, want := range map[string]int{"close": http.StatusForbidden, "": http.StatusOK} {
		request, answer := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8161/metrics", nil), httptest.NewRecorder()
		request.RemoteAddr, request.ProtoMinor = "127.0.0.1:1", 0
		request.Header.Set("Connection", connection)
		follower(t, "").ServeHTTP(answer, request)
		if answer.Code != want {
			t.Errorf("HTTP/1.0 with Connection %q: got %d, want %d", connection, answer.Code, want)
		}
	}
}

func TestOwnLoginsApplyAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+`  failed_logins: {delay: 1ms, max_delay: 1ms}
http:
  broker_logins: false
  viewer_groups: monitors
  users: [{name: ops, password: ops, groups: admins}, {name: watcher, password: watcher, groups: monitors}, {name: idle, password: idle}]`)
	s.as("admin").want("GET /api/v1/queues", "", http.StatusUnauthorized, "http.broker_logins")
	s.as("idle").want("GET /api/v1/queues", "", http.StatusForbidden, "http.viewer_groups")
	s.as("watcher").want("GET /api/v1/queues", "", http.StatusOK)
	s.as("watcher").want("PUT /api/v1/queues/x", "", http.StatusForbidden)
	s.as("ops").want("PUT /api/v1/queues/x", "", http.StatusNoContent)

	newSite(t, "http: {broker_logins: false}").as("").want("GET /api/v1/queues", "", http.StatusUnauthorized)
}

func TestAGuestGetsInOnlyIfItsGroupIsNamed(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "login.config")
	if err := os.WriteFile(file, []byte("activemq-domain { org.apache.activemq.jaas.GuestLoginModule sufficient; };"), 0o600); err != nil {
		t.Fatal(err)
	}
	guests := "security: {jaas: {file: '" + file + "'}}\n"
	newSite(t, guests).as("stranger").want("GET /api/v1/queues", "", http.StatusForbidden, "http.viewer_groups")
	newSite(t, guests+"http: {viewer_groups: guests}").as("stranger").want("GET /api/v1/queues", "", http.StatusOK)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	file := filepath.Join(t.TempDir(), "keys.pem")
	keys := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := errors.Join(err, os.WriteFile(file, keys, 0o600)); err != nil {
		t.Fatal(err)
	}
	s := newSite(t, "listeners: [{protocol: http, address: '127.0.0.1:0', tls: {key_store: "+file+"}}]")
	s.want("GET /api/v1/broker", "", http.StatusBadRequest, "HTTPS")
	s.url, s.web = strings.Replace(s.url, "http", "https", 1), lender.Client()
	s.want("GET /api/v1/broker", "", http.StatusOK, `"active":true`)
}

func TestReloadAppliesTheAllowedHosts(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	for _, want := range []int{http.StatusForbidden, http.StatusOK} {
		if status, _ := s.do("GET /metrics", "", "Host: mq.example.com"); status != want {
			t.Errorf("the status is %d, want %d", status, want)
		}
		s.ok(s.server.Reload(settings(t, "http: {allowed_hosts: mq.example.com}")))
	}
}
