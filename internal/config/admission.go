package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/loopback"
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
	if k.config.givesRemoteClientsAllRights(e) {
		k.openPort(e, k.config.missingLogins(), k.config.LoadInfo.xmlGuard == unguarded)
	}
}

func (c Config) missingLogins() string {
	if c.Security.Anonymous != nil {
		return "anonymous clients may do anything; add security.permissions"
	}
	return "asks for no login; add security.users, or set ACTIVEMQ_CONNECTION_USER and ACTIVEMQ_CONNECTION_PASSWORD"
}

// warnOfOpenXML warns once for all the listeners that openPort has let pass, since the fault is in the file's logins.
func (k *checker) warnOfOpenXML(problem string) {
	if len(k.openByXML) == 0 {
		return
	}
	var addresses []string
	for _, e := range k.openByXML {
		addresses = append(addresses, e.Address)
	}
	at := Source{File: SourceOf(k.config, k.openByXML[0].addressPath()).File, Name: "security"}
	k.report.Add(Warning, at, openFinding, "the broker, at "+strings.Join(addresses, ", ")+",", problem)
}

const openFinding = "%s is open to other machines, and %s, or listen on 127.0.0.1"

// CheckGuests judges a listener at which JAAS admits clients that prove nothing, as
// Check judges anonymous access. Check cannot know of them, since it opens no file.
func CheckGuests(c Config, e Endpoint) Report {
	k := checker{config: c}
	if e.isReachableWithoutCertificate() && c.Security.Permissions == nil && c.Security.Anonymous == nil {
		const problem = "JAAS admits guests, who may do anything; add security.permissions, or take GuestLoginModule out of the realm"
		k.openPort(e, problem, c.LoadInfo.xmlGuard != guarded)
		k.warnOfOpenXML(problem)
	}
	return k.report
}

// openPort reports a listener that gives strangers every right. xmlIsOpen says that
// an activemq.xml, if the listener is from one, means just that in Classic.
func (k *checker) openPort(e Endpoint, problem string, xmlIsOpen bool) {
	switch path := e.addressPath(); {
	case k.config.AllowWithoutLogin:
	case xmlIsOpen && k.config.fromXML(path):
		k.openByXML = append(k.openByXML, e)
	default:
		k.errorf(path, openFinding+". To admit everyone who can reach it, add allow_without_login: true, or set AMQD_ALLOW_WITHOUT_LOGIN=true", e.Address, problem)
	}
}

// givesRemoteClientsAllRights reports whether a client on another machine gets every right at e, with no proof of who it is.
func (c Config) givesRemoteClientsAllRights(e Endpoint) bool {
	anonymousMayDoAll := c.Security.Anonymous != nil && c.Security.Permissions == nil
	return e.isReachableWithoutCertificate() && (IsOpen(c.Security) || anonymousMayDoAll)
}

// isReachableWithoutCertificate reports whether a client on another machine gets as far as the login without a certificate.
func (e Endpoint) isReachableWithoutCertificate() bool {
	return e.Protocol != ProtocolHTTP && e.isBeyondLoopback() && (e.TLS == nil || e.TLS.ClientAuth != ClientAuthNeed)
}

func (e Endpoint) isBeyondLoopback() bool {
	host, _, err := splitAddress(e.Address)
	return err == nil && !loopback.IsHost(host)
}

// httpLogins only warns, since each mistake that it finds refuses people, and admits nobody.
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

// An xmlGuard says whether an activemq.xml keeps strangers from having every right.
type xmlGuard uint8

// In rising order.
const (
	unguarded     xmlGuard = iota
	guardedByJAAS          // unless its realm admits guests
	guarded
)

// guardOf judges the tree of an activemq.xml, with the waivers that its reading used.
func guardOf(xml *tree.Node, waivers map[string]bool) xmlGuard {
	for name, used := range waivers {
		if used && guardWaiver.MatchString(name) {
			return guarded
		}
	}
	has := func(setting string) bool { return xml.Get("security."+setting) != nil }
	switch {
	case !has("require_login") && !has("jaas"):
		return unguarded
	case has("permissions"):
		return guarded
	case has("anonymous"):
		return unguarded
	case has("jaas"):
		return guardedByJAAS
	}
	return guarded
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
