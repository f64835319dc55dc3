package transport

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/loopback"
)

// originAllowed keeps other sites' pages from using the visitor's browser to reach the broker.
func originAllowed(r *http.Request, local net.Addr, patterns []string, open, secure bool) bool {
	header := strings.ToLower(r.Header.Get("Origin"))
	if header == "" || slices.Contains(patterns, "*") {
		return true // only browsers must send one
	}
	origin, err := url.Parse(header)
	if err != nil || origin.Host == "" {
		return false
	}
	// Where both leave the port out, the page may be from port 80 and the broker on 443.
	otherPort := secure && origin.Scheme == "http" && origin.Port() == "" && isBrowser(r)
	if strings.EqualFold(origin.Host, r.Host) && !otherPort && !mayBeRebound(r, local, open) {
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
	if loopback.IsAddress(local.String()) {
		return !loopback.IsAddress(r.Host)
	}
	// Elsewhere a login keeps such pages out, and libraries send the name that they dial.
	_, err := netip.ParseAddr((&url.URL{Host: r.Host}).Hostname())
	return open && err != nil && isBrowser(r)
}

func isBrowser(r *http.Request) bool { return strings.HasPrefix(r.UserAgent(), "Mozilla/") }
