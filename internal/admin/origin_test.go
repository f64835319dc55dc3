package admin_test

import (
	"crypto/tls"
	"net/http"
	"testing"
)

const firefox = "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"

func TestScriptsChooseTheirOriginAndHost(t *testing.T) {
	t.Parallel()
	open, guarded := newSite(t, ""), newSite(t, users)
	const (
		foreign    = "Origin: https://monitoring.example"
		kubernetes = "Host: amqd.messaging:8161"
		powerShell = "User-Agent: Mozilla/5.0 (Windows NT; Windows NT 10.0; en-US) WindowsPowerShell/5.1.19041.1"
	)
	for _, c := range []struct {
		*site
		headers []string
		status  int
	}{
		{guarded, []string{foreign}, 200},
		{guarded, []string{"Origin: activemq"}, 200},
		{guarded, []string{"Referer: http://10.0.0.1:8161/admin/"}, 200},
		{guarded, []string{kubernetes}, 200},
		{guarded, []string{kubernetes, foreign, powerShell}, 200},
		{guarded, []string{kubernetes, foreign, "User-Agent: node", "Accept-Language: *", "Sec-Fetch-Mode: cors"}, 200},
		{guarded.as(""), []string{kubernetes, foreign}, 401},

		// A page, in a browser that remembers the login.
		{guarded, []string{foreign, firefox}, 403},
		{guarded, []string{foreign, firefox, "Content-Type: text/plain; x=application/json"}, 403},
		{guarded, []string{foreign, firefox, "Content-Type: application/csp-report"}, 403},
		{guarded, []string{foreign, "Accept-Language: en"}, 403},
		{guarded, []string{foreign, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: cors", "Content-Type: application/json"}, 403},
		{guarded, []string{kubernetes, firefox, "Content-Type: application/json"}, 403},
		{guarded, []string{kubernetes, "User-Agent: curl/8", "Accept-Language: "}, 403},
		{guarded, []string{foreign, firefox, "Sec-Fetch-Mode: no-cors"}, 403},
		{guarded, []string{kubernetes, firefox, "Sec-Fetch-Mode: cors"}, 403},
		// A page, through its own server's proxy.
		{guarded, []string{foreign, firefox, "Content-Type: text/json"}, 200},

		{open, []string{"Origin: http://localhost:8161"}, 200},
		{open, []string{"Origin: http://[::1]:80"}, 200},
		{open, []string{"Origin: http://localhost:8161", firefox}, 403},
		{open, []string{"Origin: http://localhost"}, 200},
		{open, []string{"Origin: http://localhost", firefox}, 403},
		{open, []string{"Referer: http://127.0.0.1/", firefox}, 403},
		{guarded, []string{"Origin: http://localhost", firefox}, 403},
		{guarded, []string{"Origin: https://127.0.0.1", firefox}, 403},
		{guarded, []string{"Origin: http://localhost", "Host: localhost", firefox}, 200},
		{open, []string{foreign}, 403},
		{open, []string{kubernetes}, 403},
	} {
		if status, answer := c.do("POST /api/jolokia", `{"type": "version"}`, c.headers...); status != c.status {
			t.Errorf("as %q with %q: got %d %s, want %d", c.user, c.headers, status, answer, c.status)
		}
	}
	if status, _ := guarded.do("POST /api/v1/branches/1:67:62/commit", `{"csp-report": {}}`, foreign, firefox, "Content-Type: application/json"); status != http.StatusForbidden {
		t.Errorf("a page's JSON to the API got %d", status)
	}
	status, _ := guarded.as("").do("OPTIONS /api/jolokia", "", foreign, firefox, "Access-Control-Request-Method: POST")
	if status != http.StatusForbidden {
		t.Errorf("a preflight got %d", status)
	}
}

func TestPort80IsAnotherOriginThanPort443(t *testing.T) {
	t.Parallel()
	_, a := newPair(t, "", "http: {allow_remote_without_login: true}")
	page := func(origin string) func(*http.Request) {
		return func(r *http.Request) {
			r.TLS = new(tls.ConnectionState)
			r.Header.Set("Origin", origin)
			r.Header.Set("Accept-Language", "en")
		}
	}
	a.ask(t, overview, 200, "", page("https://localhost"))
	a.ask(t, overview, 403, "other sites' pages", page("http://localhost"))
	a.ask(t, overview, 200, "", page("http://localhost"), withHeader("X-Forwarded-Proto", "http")) // a proxy has added the TLS
}
