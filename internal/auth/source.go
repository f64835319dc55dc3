package auth

import (
	"cmp"
	"context"
	"crypto/x509"

	"github.com/amqd/amqd/internal/config"
)

// A Source checks logins against one set of users. It is safe for concurrent use.
type Source interface {
	// Authenticate returns ErrLogin if the credentials are none of its users'. Any other error means
	// that it could not find out, as when its server is down. It may wait, until ctx ends, but only
	// within Credentials.askDirectory: after a reload it is asked again, under the broker's locks.
	Authenticate(context.Context, Credentials) (Identity, error)
}

// Credentials are what a client offers as proof of who it is.
type Credentials struct {
	User, Password string
	OverTLS        bool
	Certificate    *x509.Certificate // verified by the handshake; nil if the client showed none

	checks *passwordChecks // set by the realm; without it, a comparison leaves no record
}

// An Identity is a user as a source knows it.
type Identity struct {
	Name   string
	Groups []string
}

// openSource admits everybody, under the name that they give.
type openSource struct{}

func (openSource) Authenticate(_ context.Context, c Credentials) (Identity, error) {
	return Identity{Name: c.User}, nil
}

// An anonymousSource admits clients that give neither a name nor a password.
type anonymousSource struct{ identity Identity }

func newAnonymousSource(settings config.Anonymous) anonymousSource {
	return anonymousSource{Identity{Name: cmp.Or(settings.User, "anonymous"), Groups: []string{cmp.Or(settings.Group, "anonymous")}}}
}

func (s anonymousSource) Authenticate(_ context.Context, c Credentials) (Identity, error) {
	if c.User != "" || c.hasPassword() {
		return Identity{}, ErrLogin
	}
	return s.identity, nil
}
