package auth

import (
	"context"
	"crypto/x509"
	"errors"

	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/auth/jaas"
)

// defaultRealm is the default of Classic's jaasAuthenticationPlugin.
const defaultRealm = "activemq-domain"

// A jaasSource is one realm of a login.config file, whose modules check passwords or certificates.
type jaasSource struct{ realm *jaas.Realm }

func (s jaasSource) Authenticate(ctx context.Context, c Credentials) (Identity, error) {
	identity, err := s.realm.Login(ctx, jaasCredentials{c})
	if errors.Is(err, jaas.ErrRefused) {
		return Identity{}, ErrLogin
	}
	return Identity(identity), err
}

func (s jaasSource) hasUser(name string) bool { return s.realm.HasUser(name) }

// jaasCredentials implements [jaas.Credentials].
type jaasCredentials struct{ given Credentials }

func (c jaasCredentials) User() string                   { return c.given.User }
func (c jaasCredentials) HasPassword() bool              { return c.given.hasPassword() }
func (c jaasCredentials) Certificate() *x509.Certificate { return c.given.Certificate }

func (c jaasCredentials) AskDirectory(ctx context.Context, logins *directory.Logins) (directory.User, error) {
	return c.given.askDirectory(ctx, logins)
}

func (c jaasCredentials) CheckPassword(file, password string) error {
	return c.given.checkPassword(file, password)
}
