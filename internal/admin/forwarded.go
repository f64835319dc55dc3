package admin

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// proxyHeaders begin the names of the headers that proxies and tunnels add, in Go's spelling.
var proxyHeaders = []string{
	"Forwarded", "X-Forwarded", "X-Original-", "Via", "X-Real-Ip", "X-Client-Ip", "X-Cluster-Client-Ip", "True-Client-Ip",
	"Cf-Connecting-Ip", "Fastly-Client-Ip", "X-Envoy-", "Tailscale-",
}

// isForwarded reports whether a request that came over loopback shows that a proxy
// has passed it on, and so that it may have come from anywhere.
func isForwarded(r *http.Request) bool {
	if origin := relayedFrom(r); origin.Node != "" {
		return origin.Forwarded
	}
	for name := range r.Header {
		if slices.ContainsFunc(proxyHeaders, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return true
		}
	}
	// The client dialled another address than the one that its request has reached.
	if host, err := netip.ParseAddr(hostName(r.Host)); err == nil && !host.Unmap().IsLoopback() && !host.IsUnspecified() {
		return true
	}
	// A bare proxy_pass of nginx adds no header that names the client, but speaks like this.
	return !r.ProtoAtLeast(1, 1) && strings.EqualFold(r.Header.Get("Connection"), "close")
}
