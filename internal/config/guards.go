package config

// GuardLost names a security check that c has and next would switch off, or returns "".
// Both must have their defaults, and the same listeners and bridges, as after Reloaded.
func GuardLost(c, next Config) string {
	was, now := c.Security, next.Security
	switch {
	case !IsOpen(was) && IsOpen(now), !IsOpen(HTTPSecurity(c)) && IsOpen(HTTPSecurity(next)):
		return "login at all"
	case was.Permissions != nil && now.Permissions == nil:
		return "permissions"
	case was.Permissions != nil && was.Permissions.Temporary != nil && now.Permissions.Temporary == nil:
		return "permissions on temporary destinations"
	case was.PopulateUserID && !now.PopulateUserID:
		return "populate_user_id"
	case c.HTTP.JAAS != nil && next.HTTP.JAAS == nil, !TakesBrokerLogins(c.HTTP) && TakesBrokerLogins(next.HTTP):
		return "realm of the HTTP port's own"
	case !TakesBrokerLogins(c.HTTP) && len(c.HTTP.ViewerGroups) > 0 && len(next.HTTP.ViewerGroups) == 0:
		return "viewer_groups"
	case was.JAAS != nil && was.JAAS.TLSNeedsCertificate && (now.JAAS == nil || !now.JAAS.TLSNeedsCertificate):
		return "certificate of TLS clients"
	}
	endpoints, bridges := Endpoints(next), Bridges(next)
	for i, e := range Endpoints(c) {
		if lost := tlsGuardLost(e.TLS, endpoints[i].TLS); lost != "" {
			return lost + " on listener " + e.Name
		}
	}
	for i, b := range Bridges(c) {
		if lost := tlsGuardLost(b.TLS, bridges[i].TLS); lost != "" {
			return lost + " on bridge " + b.Name
		}
	}
	if c.Replication != nil {
		if lost := tlsGuardLost(c.Replication.TLS, next.Replication.TLS); lost != "" {
			return lost + " between the nodes"
		}
	}
	return ""
}

func tlsGuardLost(was, now *TLS) string {
	switch {
	case was == nil:
	case was.ClientAuth == ClientAuthNeed && now.ClientAuth != ClientAuthNeed:
		return "client certificate"
	case was.TrustStore != "" && now.TrustStore == "":
		return "trust store"
	case was.CRL != "" && now.CRL == "":
		return "revocation list"
	}
	return ""
}
