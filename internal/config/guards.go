package config

import (
	"maps"
	"os"
	"slices"
)

// CheckReload refuses what a file that is half written, or emptied by a failed deployment, would
// do to a running broker, although it is valid. Both must have their defaults, as after Reloaded.
func CheckReload(c, next Config) (report Report) {
	if guard, paths := guardLost(c, next); guard != "" {
		report.Add(Error, SourceOf(c, paths...), "was in force, and the new settings ask for no %s; if that is meant, restart the broker", guard)
	}
	for _, file := range slices.Sorted(maps.Keys(Files(next))) {
		if info, err := os.Stat(file); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			report.Add(Error, Source{File: file}, "is a pipe, which cannot be read again; restart the broker")
		} else if Files(next)[file].Size == 0 && Files(c)[file].Size > 0 {
			report.Add(Error, Source{File: file}, "has been emptied or removed; if that is meant, leave a comment in it, or restart the broker")
		}
	}
	return report
}

// guardLost names a security check that c has and next would switch off, and the settings that may have asked for it.
func guardLost(c, next Config) (guard string, paths []string) {
	was, now := c.Security, next.Security
	switch {
	case !IsOpen(was) && IsOpen(now), !IsOpen(HTTPSecurity(c)) && IsOpen(HTTPSecurity(next)):
		return "login at all", []string{"security.users", "security.jaas", "security.ldap", "http.users", "http.jaas", "security"}
	case was.Permissions != nil && now.Permissions == nil:
		return "permissions", []string{"security.permissions"}
	case was.Permissions != nil && was.Permissions.Temporary != nil && now.Permissions.Temporary == nil:
		return "permissions on temporary destinations", []string{"security.permissions.temporary"}
	case was.PopulateUserID && !now.PopulateUserID:
		return "populate_user_id", []string{"security.populate_user_id"}
	case c.HTTP.JAAS != nil && next.HTTP.JAAS == nil, !TakesBrokerLogins(c.HTTP) && TakesBrokerLogins(next.HTTP):
		return "realm of the HTTP port's own", []string{"http.jaas", "http.broker_logins"}
	case !TakesBrokerLogins(c.HTTP) && len(c.HTTP.ViewerGroups) > 0 && len(next.HTTP.ViewerGroups) == 0:
		return "viewer_groups", []string{"http.viewer_groups"}
	case was.JAAS != nil && was.JAAS.TLSNeedsCertificate && (now.JAAS == nil || !now.JAAS.TLSNeedsCertificate):
		return "certificate of TLS clients", []string{"security.jaas.tls_needs_certificate"}
	}
	if lost, path := ldapGuardLost(was, now); lost != "" {
		return lost, []string{path}
	}
	endpoints, bridges := Endpoints(c), Bridges(c)
	samePort := func(a, b Endpoint) bool { return PortOf(a.Address) != 0 && PortOf(a.Address) == PortOf(b.Address) }
	sameAddress := func(a, b Endpoint) bool { return samePort(a, b) && a.Address == b.Address }
	sameName := func(a, b Endpoint) bool { return a.Name == b.Name }
	for i, now := range successors(endpoints, Endpoints(next), sameAddress, samePort, sameName) {
		if e := endpoints[i]; now != nil && tlsGuardLost(e.TLS, now.TLS) != "" {
			return tlsGuardLost(e.TLS, now.TLS) + " on listener " + e.Name, []string{e.Path + ".tls"}
		}
	}
	samePeers := func(a, b BridgePlan) bool { return a.To == b.To }
	sameBridgeName := func(a, b BridgePlan) bool { return a.Name == b.Name }
	sameBridge := func(a, b BridgePlan) bool { return samePeers(a, b) && sameBridgeName(a, b) }
	for i, now := range successors(bridges, Bridges(next), sameBridge, samePeers, sameBridgeName) {
		// A bridge loses TLS itself only by another address, which no file that is cut short has.
		if b := bridges[i]; now != nil && now.TLS != nil && tlsGuardLost(b.TLS, now.TLS) != "" {
			return tlsGuardLost(b.TLS, now.TLS) + " on bridge " + b.Name, []string{b.Path + ".tls"}
		}
	}
	if c.Replication != nil {
		if lost := tlsGuardLost(c.Replication.TLS, next.Replication.TLS); lost != "" {
			return lost + " between the nodes", []string{"replication.tls"}
		}
	}
	return "", nil
}

// successors returns for each of old the entry of next that takes its place, or nil. It tries the
// tests in order, as a name alone will not do: entries without one are numbered by their place.
func successors[T any](old, next []T, tests ...func(a, b T) bool) []*T {
	found := make([]*T, len(old))
	for _, same := range tests {
		for i := range old {
			for j := range next {
				if found[i] == nil && same(old[i], next[j]) && !slices.Contains(found, &next[j]) {
					found[i] = &next[j]
				}
			}
		}
	}
	return found
}

func tlsGuardLost(was, now *TLS) string {
	switch {
	case was == nil:
	case now == nil:
		return "TLS"
	case was.ClientAuth == ClientAuthNeed && now.ClientAuth != ClientAuthNeed:
		return "client certificate"
	case was.TrustStore != "" && now.TrustStore == "":
		return "trust store"
	case was.CRL != "" && now.CRL == "":
		return "revocation list"
	}
	return ""
}
