package config

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/config/internal/uri"
)

// admission refuses a listener that would let strangers in because a setting was left out.
func (k *checker) admission(e Endpoint) {
	logins := k.config.Security
	if e.Protocol == ProtocolHTTP {
		logins = HTTPSecurity(k.config)
		k.httpLogins(e, logins)
	} else {
		k.clientLogins(e)
	}
	if e.TLS != nil {
		k.clientCertificates(e, logins.JAAS)
	}
}

func (k *checker) clientLogins(e Endpoint) {
	c, path := k.config, e.addressPath()
	if c.AllowWithoutLogin || !c.admitsStrangers(e) {
		return
	}
	problem := "is open to other machines, and asks for no login"
	remedy := "add security.users, or set ACTIVEMQ_CONNECTION_USER and ACTIVEMQ_CONNECTION_PASSWORD"
	if c.Security.Anonymous != nil {
		problem, remedy = "is open to other machines, and anonymous clients may do anything", "add security.permissions"
	}
	if c.fromXML(path) && !c.guardedXML { // the file means just that in Classic
		k.warnf(path, "%s %s; %s, or listen on 127.0.0.1", e.Address, problem, remedy)
		return
	}
	k.errorf(path, "%s %s; %s, or listen on 127.0.0.1. To admit everyone who can reach it, "+
		"add allow_without_login: true, or set AMQD_ALLOW_WITHOUT_LOGIN=true", e.Address, problem, remedy)
}

// admitsStrangers reports whether a client on another machine gets every right at e, with no proof of who it is.
func (c Config) admitsStrangers(e Endpoint) bool {
	if e.Protocol == ProtocolHTTP || !e.isBeyondLoopback() || e.TLS != nil && e.TLS.ClientAuth == ClientAuthNeed {
		return false
	}
	return IsOpen(c.Security) || c.Security.Anonymous != nil && c.Security.Permissions == nil
}

func (e Endpoint) isBeyondLoopback() bool {
	host, _, err := splitAddress(e.Address)
	return err == nil && !uri.IsLoopback(host)
}

// httpLogins only warns, since each of these keeps people out.
func (k *checker) httpLogins(e Endpoint, logins Security) {
	switch settings := k.config.HTTP; {
	case !TakesBrokerLogins(settings) && len(logins.Users) == 0 && logins.JAAS == nil:
		k.warnf(e.addressPath(), "nobody can log in at %s; add http.users, or admit the logins of clients with http.broker_logins: true", e.Address)
	case IsOpen(logins) && e.isBeyondLoopback() && !settings.AllowRemoteWithoutLogin:
		k.warnf(e.addressPath(), "%s will serve only this machine, since no user is configured; add one, or set http.allow_remote_without_login", e.Address)
	}
}

func (k *checker) clientCertificates(e Endpoint, jaas *JAAS) {
	t := e.TLS
	asked := t.ClientAuth == ClientAuthNeed || t.ClientAuth == ClientAuthWant
	// A certificate that is only wanted opens nothing, unless JAAS takes it for a login.
	admits := t.ClientAuth == ClientAuthNeed || asked && jaas != nil
	switch {
	case admits && t.TrustStore == "":
		k.errorf(e.Path+".tls", "has no trust store, so it would accept a client certificate from any public authority; "+
			"set tls.trust_store, or sslContext's trustStore, to the authority that signs your clients'")
	case !asked && jaas != nil && jaas.TLSNeedsCertificate:
		k.warnf(e.Path+".tls", "asks for no client certificate, so nobody can log in there; add needClientAuth=true to its uri, "+
			"or admit passwords with security.jaas.tls_needs_certificate: false")
	}
}

// peerTrust refuses a bridge that would give its login to whoever has any public certificate.
func (k *checker) peerTrust(b BridgePlan) {
	if b.TLS == nil || b.TLS.TrustStore != "" {
		return
	}
	unchecked := func(p Peer) bool {
		verify := cmp.Or(p.VerifyHostName, b.TLS.VerifyHostName)
		return p.TLS && verify != nil && !*verify
	}
	if slices.ContainsFunc(b.Links, func(l Link) bool { return slices.ContainsFunc(l.Peers, unchecked) }) {
		k.errorf(b.Path+".to", "checks no host name and has no trust store, so any public certificate would pass for its peer's; "+
			"set tls.trust_store, or sslContext's trustStore")
	}
}

// guardWaiver matches the waivers of the plugins that keep strangers out.
var guardWaiver = regexp.MustCompile(`(?i)authenticat|authorization(plugin|map)|shiro`)

// keepsStrangersOut judges the tree of an activemq.xml, with the waivers that its reading used.
func keepsStrangersOut(xml *tree.Node, waivers map[string]bool) bool {
	for name, used := range waivers {
		if used && guardWaiver.MatchString(name) {
			return true
		}
	}
	hasLogins := xml.Get("security.require_login") != nil || xml.Get("security.jaas") != nil
	return hasLogins && (xml.Get("security.anonymous") == nil || xml.Get("security.permissions") != nil)
}

// confinesAdmins reports whether an activemq.xml withholds some right from its group
// "admins", while no setting says who administers over HTTP. That name means nothing
// to Classic's broker, so the default of AdminGroups must not give the group more.
func (c Config) confinesAdmins() bool {
	permissions := c.Security.Permissions
	if permissions == nil || !c.fromXML("security.permissions") || c.HTTP.AdminGroups != nil {
		return false
	}
	type right struct {
		onTopics bool
		name     string
	}
	held := map[right]bool{}
	for _, p := range permissions.Destinations {
		for name, groups := range map[string][]string{"read": p.Read, "write": p.Write, "admin": p.Admin} {
			named := slices.Contains(groups, Everyone) || !p.ByUser && slices.Contains(groups, "admins")
			if named && p.Queue+p.Topic == ">" {
				held[right{p.Topic != "", name}] = true
			}
		}
	}
	const everyRight = 6 // three on queues, and three on topics
	return len(held) < everyRight
}
