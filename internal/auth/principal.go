package auth

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

// ErrNotAuthorized is wrapped by every refusal of [Principal.Allow].
var ErrNotAuthorized = errors.New("not authorized")

// A Principal is a client that has logged in, and its connection's [broker.Guard].
// It is safe for concurrent use, and no method waits, since the broker calls them under its locks.
//
// After a reload, or a change in its directory, it has the groups and rights that its login would get now, even if
// the password has changed since, and none if its user is gone.
type Principal struct {
	realm       *Realm
	identity    Identity    // as of the login
	credentials Credentials // without the password
	access      atomic.Pointer[access]
}

// An access is what a principal may do under one version of the settings.
type access struct {
	rules    *ruleSet
	admitted bool
	groups   []string
	grants   []*grants
}

func newPrincipal(r *Realm, rules *ruleSet, c Credentials, identity Identity) *Principal {
	p := &Principal{realm: r, identity: identity, credentials: c.withoutPassword()}
	p.access.Store(newAccess(rules, identity, true))
	return p
}

func newAccess(rules *ruleSet, identity Identity, admitted bool) *access {
	return &access{rules: rules, admitted: admitted, groups: identity.Groups, grants: rules.permissions.of(identity)}
}

// current works the access out again after a reload. It takes no lock, hashes no password and waits for no source.
func (p *Principal) current() *access {
	a := p.access.Load()
	latest := p.realm.current.Load()
	if a.rules == latest {
		return a
	}
	identity, admitted := latest.logins.reauthenticate(p.credentials)
	// A removed user must not live on as the guest, under its old name.
	sameUser := identity.Name == p.identity.Name || p.identity.Name == ""
	a = newAccess(latest, identity, admitted && sameUser)
	p.access.Store(a)
	return a
}

// Name returns the name that the login established, which for a guest or a
// certificate is not the one given. In an open realm it is the one given.
func (p *Principal) Name() string { return p.identity.Name }

// InGroup reports whether the user belongs to a group, as every user does to config.Everyone.
func (p *Principal) InGroup(group string) bool {
	a := p.current()
	return a.admitted && (group == config.Everyone || slices.Contains(a.groups, group))
}

// IsGuest reports whether the user got in with neither a right password nor a certificate.
func (p *Principal) IsGuest() bool {
	checks := p.credentials.checks
	return len(checks.matched) == 0 && !checks.isFromDirectory() && p.credentials.Certificate == nil
}

// Admitted returns nil while the user exists.
func (p *Principal) Admitted() error {
	if p.current().admitted {
		return nil
	}
	return fmt.Errorf("user %.100s is %w to stay connected: its login is no longer valid", p.identity.Name, ErrNotAuthorized)
}

// KeepsPassword reports whether the user exists, and the settings and the JAAS files have the password that they had
// at its login. It cannot tell that of a directory, which says so only to another login.
func (p *Principal) KeepsPassword() bool {
	c := p.credentials
	c.checks = new(*c.checks)
	c.checks.sameSecret = true
	identity, admitted := p.realm.current.Load().logins.reauthenticate(c)
	return admitted && identity.Name == p.identity.Name
}

// InBridgeGroup reports whether the settings say that the user is another broker,
// to which failover clients may be sent.
func (p *Principal) InBridgeGroup() bool {
	return slices.ContainsFunc(p.current().rules.trustedBridges, p.InGroup)
}

// IsTrustedBridge reports whether the user may take the replies that are meant for another user's
// bridge, and say who sent a message. Without logins anybody may, as users cannot be told apart.
func (p *Principal) IsTrustedBridge() bool {
	return p.current().rules.logins.open || p.InBridgeGroup()
}

// AllowBridge returns nil if the user may act as another broker, which is trusted to say where a message has been.
func (p *Principal) AllowBridge() error {
	if err := p.Admitted(); err != nil {
		return err
	}
	if rules := p.current().rules; rules.permissions == nil || slices.ContainsFunc(rules.bridges, p.InGroup) {
		return nil
	}
	return fmt.Errorf("user %.100s is %w to act as a bridge; add its group to security.permissions.bridges",
		p.identity.Name, ErrNotAuthorized)
}

var verbs = [...]string{policy.Read: "read from", policy.Write: "write to", policy.Admin: "create or remove"}

// Allow returns nil if the user has a right on a destination: on all that it could
// ever match if it is a wildcard, and on each member if it is a composite.
func (p *Principal) Allow(right policy.Right, destination openwire.Destination) error {
	a := p.current()
	if !destination.IsComposite() {
		return p.check(a, right, destination)
	}
	for _, member := range destination.Members() {
		if err := p.check(a, right, member); err != nil {
			return err
		}
	}
	return nil
}

func (p *Principal) check(a *access, right policy.Right, d openwire.Destination) error {
	if a.admitted && (a.rules.permissions == nil || allows(a.grants, right, d)) {
		return nil
	}
	return fmt.Errorf("user %.100s is %w to %s: %s", p.identity.Name, ErrNotAuthorized, verbs[right], d)
}

// StampsUserID reports whether the settings have the broker decide each message's JMSXUserID.
func (p *Principal) StampsUserID() bool { return p.realm.current.Load().populateUserID }

// Stamp sets the JMSXUserID of a message that the client sent, if the settings ask
// for it, and removes a property that could be taken for it.
func (p *Principal) Stamp(m *openwire.Message) error {
	const property = "JMSXUserID"
	if !p.StampsUserID() {
		return nil
	}
	m.UserID = openwire.NullString{String: p.identity.Name, Valid: p.identity.Name != ""}
	if _, forged := m.Lookup(property); !forged {
		return nil
	}
	properties, err := m.Properties()
	if err != nil {
		return err
	}
	delete(properties, property)
	return m.SetProperties(properties)
}
