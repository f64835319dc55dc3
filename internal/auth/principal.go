package auth

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/auth/jaas"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

// ErrNotAuthorized is wrapped by every refusal of [Principal.Allow].
var ErrNotAuthorized = errors.New("not authorized")

// A Principal is a client that has logged in, and its connection's [broker.Guard].
// It is safe for concurrent use.
//
// After a reload it has the groups and rights that its login would get now, even if
// the password has changed since, and none if its user is gone.
type Principal struct {
	realm  *Realm
	name   string
	claim  *claim // settled, and so read-only
	access atomic.Pointer[access]
}

// An access is what a principal may do under one ruleSet.
type access struct {
	ruleSet  *ruleSet
	admitted bool
	groups   []string
	grants   []*grants
}

func newPrincipal(r *Realm, rules *ruleSet, c *claim, identity jaas.Identity) *Principal {
	p := &Principal{realm: r, name: identity.Name, claim: c}
	p.access.Store(newAccess(rules, identity, true))
	return p
}

func newAccess(rules *ruleSet, identity jaas.Identity, admitted bool) *access {
	return &access{rules, admitted, identity.Groups, rules.permissions.of(identity)}
}

func (p *Principal) current() *access {
	s, latest := p.access.Load(), p.realm.current.Load()
	if s.ruleSet != latest {
		identity, admitted := latest.logins.identify(p.claim)
		// A removed user must not live on as the guest, under its old name.
		s = newAccess(latest, identity, admitted && (identity.Name == p.name || p.name == ""))
		p.access.Store(s)
	}
	return s
}

// Name returns the name that the login established, which for a guest or a
// certificate is not the one given. In an open realm it is the one given.
func (p *Principal) Name() string { return p.name }

// InGroup reports whether the user belongs to a group, as every user does to config.Everyone.
func (p *Principal) InGroup(group string) bool {
	s := p.current()
	return s.admitted && (group == config.Everyone || slices.Contains(s.groups, group))
}

// IsGuest reports whether the user got in with neither a right password nor a certificate.
func (p *Principal) IsGuest() bool { return len(p.claim.accepted) == 0 && p.claim.certificate == nil }

// Admitted returns nil while the user exists.
func (p *Principal) Admitted() error {
	if p.current().admitted {
		return nil
	}
	return fmt.Errorf("user %.100s is %w to stay connected: its login is no longer valid", p.name, ErrNotAuthorized)
}

// InBridgeGroup reports whether the settings say that the user is another broker,
// to which failover clients may be sent.
func (p *Principal) InBridgeGroup() bool {
	return slices.ContainsFunc(p.current().ruleSet.trustedBridges, p.InGroup)
}

// IsTrustedBridge reports whether the user may take the replies that are meant for another user's
// bridge, and say who sent a message. Without logins anybody may, as users cannot be told apart.
func (p *Principal) IsTrustedBridge() bool {
	return p.current().ruleSet.logins.open || p.InBridgeGroup()
}

// AllowBridge returns nil if the user may act as another broker, whose word on a message's path is taken.
func (p *Principal) AllowBridge() error {
	if err := p.Admitted(); err != nil {
		return err
	}
	if rules := p.current().ruleSet; rules.permissions == nil || slices.ContainsFunc(rules.bridges, p.InGroup) {
		return nil
	}
	return fmt.Errorf("user %.100s is %w to act as a bridge; add its group to security.permissions.bridges", p.name, ErrNotAuthorized)
}

var verbs = [...]string{policy.Read: "read from", policy.Write: "write to", policy.Admin: "create or remove"}

// Allow returns nil if the user has a right on a destination: on all that it could
// ever match if it is a wildcard, and on each member if it is a composite.
func (p *Principal) Allow(right policy.Right, destination openwire.Destination) error {
	s := p.current()
	if !destination.IsComposite() {
		return p.check(s, right, destination)
	}
	for _, member := range destination.Members() {
		if err := p.check(s, right, member); err != nil {
			return err
		}
	}
	return nil
}

func (p *Principal) check(s *access, right policy.Right, d openwire.Destination) error {
	if s.admitted && (s.ruleSet.permissions == nil || allows(s.grants, right, d)) {
		return nil
	}
	return fmt.Errorf("user %.100s is %w to %s: %s", p.name, ErrNotAuthorized, verbs[right], d)
}

// Stamp sets the JMSXUserID of a message that the client sent, if the settings ask
// for it, and removes a property that could be taken for it.
func (p *Principal) Stamp(m *openwire.Message) error {
	const property = "JMSXUserID"
	if !p.realm.current.Load().populateUserID {
		return nil
	}
	m.UserID = openwire.NullString{String: p.name, Valid: p.name != ""}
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
