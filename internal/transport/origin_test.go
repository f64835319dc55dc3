package transport

import (
	"net"
	"net/http"
	"testing"
)

func TestOriginAllowed(t *testing.T) {
	patterns := []string{"*.Example.com", "https://secure.test/", "localhost:*"}
	for _, c := range []struct {
		origin, host, local string
		want                bool
	}{
		{"", "broker:1", "192.0.2.1", true},
		{"https://Shop.example.com", "broker:1", "192.0.2.1", true},
		{"https://shop.example.com.other.test", "broker:1", "192.0.2.1", false},
		{"https://secure.test", "broker:1", "192.0.2.1", true},
		{"http://secure.test", "broker:1", "192.0.2.1", false},
		{"http://localhost:3000", "localhost:1", "127.0.0.1", true},
		{"null", "", "192.0.2.1", false},
		{"http://broker:1", "broker:1", "192.0.2.1", true},
		{"http://broker:2", "broker:1", "192.0.2.1", false},
		{"http://127.0.0.1:1", "127.0.0.1:1", "127.0.0.1", true},
		{"http://rebound.test:1", "rebound.test:1", "::1", false},
	} {
		request := &http.Request{Host: c.host, Header: http.Header{"Origin": {c.origin}}}
		local := &net.TCPAddr{IP: net.ParseIP(c.local), Port: 1}
		if got := originAllowed(request, local, patterns, true, false); got != c.want || !originAllowed(request, local, []string{"*"}, true, false) {
			t.Errorf("%+v: got %t, or * does not allow it", c, got)
		}
	}
}

func TestBrowserWithAReboundNameNeedsALogin(t *testing.T) {
	local := &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 1}
	for _, c := range []struct {
		host       string
		open, want bool
	}{{"rebound.test:1", true, false}, {"rebound.test:1", false, true}, {"192.0.2.1:1", true, true}} {
		request := &http.Request{Host: c.host, Header: http.Header{"Origin": {"http://" + c.host}, "User-Agent": {"Mozilla/5.0"}}}
		if got := originAllowed(request, local, nil, c.open, false); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestAPageFromPort80IsNotOfPort443(t *testing.T) {
	local := &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 443}
	for _, c := range []struct {
		origin, agent string
		want          bool
	}{{"http://broker", "Mozilla/5.0", false}, {"https://broker", "Mozilla/5.0", true}, {"http://broker", "a library", true}} {
		request := &http.Request{Host: "broker", Header: http.Header{"Origin": {c.origin}, "User-Agent": {c.agent}}}
		if got := originAllowed(request, local, nil, false, true); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
