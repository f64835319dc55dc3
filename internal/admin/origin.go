package admin

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/admin/jolokia"
	"github.com/amqd/amqd/internal/loopback"
)

// The checks of Host and Origin keep a page of another site from using its visitor's
// browser against the broker. A script can send what it likes, and is stopped by the login.

// privateSuffixes end names that no outsider can register.
var privateSuffixes = []string{".svc", ".cluster.local", ".internal"}

// allowsHost reports whether the request's Host is one of this broker's. A page that
// has pointed its own name at this machine is same-origin, and only this stops it.
func (rules *rules) allowsHost(r *http.Request, open bool) bool {
	host := hostName(r.Host)
	if _, err := netip.ParseAddr(host); err == nil || host == "" {
		return true
	}
	if !open && !isBrowser(r) {
		return true // such as a pod that calls SERVICE.NAMESPACE, which cannot be told from a public name
	}
	if r.TLS != nil && hostName(r.TLS.ServerName) == host && !open {
		return true // a browser has checked the name against our certificate
	}
	private := !strings.Contains(host, ".") || slices.ContainsFunc(privateSuffixes, func(s string) bool {
		return strings.HasSuffix(host, s)
	})
	return private && !open || slices.ContainsFunc(rules.hosts, func(pattern string) bool {
		matched, _ := path.Match(pattern, host) // a bad pattern matches nothing
		return matched
	})
}

// isCrossSite reports whether a browser sends the request for another site's
// page. A link may open the console's first page, which holds no data.
func isCrossSite(r *http.Request, open bool) bool {
	if r.Method == http.MethodGet && (r.URL.Path == "/" || r.URL.Path == "/admin/") {
		return false
	}
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
	default:
		return true
	}
	// Browsers leave Sec-Fetch-Site out of plain HTTP to other machines.
	source := cmp.Or(r.Header.Get("Origin"), r.Header.Get("Referer"))
	if source == "" {
		return false
	}
	origin := parseOrigin(source)
	switch {
	case isOwnOrigin(origin, r):
		return false
	case open:
		return isBrowser(r) || !loopback.IsHost(hostName(origin.Host))
	}
	// A login proves nothing here, since a browser adds the one that it remembers to any page's request.
	return isBrowser(r) && !isProxiedJolokia(r)
}

// parseOrigin reads an Origin or a Referer, and gives a bad one no host. Scripts often leave out the scheme.
func parseOrigin(source string) *url.URL {
	if !strings.Contains(source, "://") {
		source = "//" + source
	}
	u, err := url.Parse(source)
	if err != nil {
		return new(url.URL)
	}
	return u
}

// isOwnOrigin reports whether origin has the host and the port that r was sent to. Where both leave the port out,
// a page from port 80 may be calling port 443. The reverse is what a proxy that ends TLS looks like.
func isOwnOrigin(origin *url.URL, r *http.Request) bool {
	from80To443 := origin.Scheme == "http" && origin.Port() == "" && r.TLS != nil && isBrowser(r) && !isForwarded(r)
	return origin.Host != "" && strings.EqualFold(origin.Host, r.Host) && !from80To443
}

// isBrowser reports whether a request has the headers that a browser adds to all. A page can
// neither set a Sec- header nor remove Accept-Language, and can change User-Agent only towards its own site.
func isBrowser(r *http.Request) bool {
	agent := r.UserAgent()
	if r.Header.Get("Sec-Fetch-Site") != "" || strings.HasPrefix(agent, "Mozilla/") && !strings.Contains(agent, "PowerShell/") {
		return true
	}
	_, hasLanguage := r.Header["Accept-Language"]
	isNode := r.Header.Get("Sec-Fetch-Mode") != "" // its fetch sends a language too
	return hasLanguage && !isNode
}

// isProxiedJolokia reports whether a request comes through its page's own server, as hawtio's do. A page can post
// JSON to another site only with that site's consent, which amqd never gives. Some browsers post their own
// reports as JSON without asking. Jolokia does nothing for one, but a route of the API that reads no body would.
func isProxiedJolokia(r *http.Request) bool {
	kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	isJSON := kind == "application/json" || kind == "text/json"
	return isJSON && r.Method == http.MethodPost && strings.HasPrefix(r.URL.Path, jolokia.Prefix)
}
