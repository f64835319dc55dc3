// Package loopback tells whether only this machine can reach a host. It looks no name up.
package loopback

import (
	"net/netip"
	"net/url"
	"strings"
)

// IsHost reports whether host is "localhost" or a loopback IP address.
func IsHost(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// IsAddress is IsHost for HOST:PORT, or for a Host header, which may lack the port.
func IsAddress(address string) bool { return IsHost((&url.URL{Host: address}).Hostname()) }
