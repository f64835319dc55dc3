package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/config"
)

// An ldapSource is the directory of security.ldap.
type ldapSource struct{ logins directoryLogins }

// directoryLogins is a [directory.Logins], which tests replace.
type directoryLogins interface {
	Login(ctx context.Context, name, password string) (directory.User, error)
	Recheck(ctx context.Context, name string, was directory.User) (directory.User, error)
	Rules() string
	Servers() string
}

func (s ldapSource) Authenticate(ctx context.Context, c Credentials) (Identity, error) {
	user, err := c.askDirectory(ctx, s.logins)
	if errors.Is(err, directory.ErrRefused) {
		return Identity{}, ErrLogin
	}
	return Identity(user), err
}

// askDirectory asks only during the login. Afterwards it repeats the latest answer, for
// as long as the settings find users and groups by the same rules.
func (c Credentials) askDirectory(ctx context.Context, logins directoryLogins) (directory.User, error) {
	record := cmp.Or(c.checks, new(passwordChecks))
	if record.final {
		if answer := record.answers[logins.Rules()]; answer != nil {
			if user := answer.user.Load(); user != nil {
				return *user, nil
			}
		}
		return directory.User{}, directory.ErrRefused
	}
	user, err := logins.Login(ctx, c.User, c.Password)
	switch {
	case err == nil:
		if record.answers == nil {
			record.answers = map[string]*directoryAnswer{}
		}
		answer := &directoryAnswer{login: directoryLogin{logins.Rules(), logins.Servers(), c.User}}
		answer.user.Store(&user)
		record.answers[logins.Rules()] = answer
	case errors.Is(err, directory.ErrWrongPassword):
		record.userExists = true
	case errors.Is(err, directory.ErrAmbiguous), errors.Is(err, directory.ErrNameless):
		record.cause = err
	}
	return user, err
}

// directories prepares every directory of one version of the settings, with what they share.
type directories struct {
	shared   config.LDAP
	warnings []error
	keyFiles []string // those that were read
	opened   []directoryLogins
}

func newDirectories(settings config.Security) *directories {
	return &directories{shared: config.LDAPSettings(settings)}
}

// client reads the keys only now, since the JVM's stores are in the settings whether a directory is used or not.
func (d *directories) client(setting string, connection config.LDAPConnection) (*directory.Client, error) {
	stores := *cmp.Or(d.shared.TLS, new(config.TLS))
	d.keyFiles = trimmed([]string{stores.KeyStore, stores.KeyFile, stores.TrustStore, stores.CRL})
	keys, keysErr := NewClientTLS(stores)
	client, err := directory.NewClient(connection, d.shared.Timeout, keys.Config)
	for _, url := range client.Unencrypted() {
		d.warnings = append(d.warnings, inSetting(setting, fmt.Errorf("passwords go to %s in clear; use ldaps:// or StartTLS", url)))
	}
	if keysErr != nil {
		err = errors.Join(err, fmt.Errorf("the keys for the directory: %w", keysErr))
	}
	return client, err
}

func (d *directories) logins(setting string, settings config.LDAP) (*directory.Logins, error) {
	client, clientErr := d.client(setting, settings.LDAPConnection)
	logins, err := directory.NewLogins(client, settings)
	d.opened = append(d.opened, logins)
	return logins, errors.Join(clientErr, err)
}

// source returns the logins of security.ldap.
func (d *directories) source() (Source, error) {
	settings, users := d.shared, *d.shared.Users
	users.NameAttribute = cmp.Or(users.NameAttribute, directory.NameAttribute(users.Filter+users.DN))
	settings.Users = &users
	logins, err := d.logins("ldap", settings)
	if err == nil && users.NameAttribute == "" {
		err = errors.New("no attribute is compared with the whole of {user}; set users.name_attribute to the one that holds a user's name")
	}
	return ldapSource{logins}, inSetting("ldap", err)
}

// forJAAS is a [jaas.OpenDirectory].
func (d *directories) forJAAS(connection config.LDAPConnection, users *config.LDAPUsers, groups *config.LDAPGroups) (*directory.Logins, error) {
	settings := d.shared
	settings.LDAPConnection, settings.Users, settings.Groups = connection, users, groups
	return d.logins("jaas", settings)
}

func (d *directories) permissions(settings config.LDAPPermissions) (*directory.Permissions, error) {
	const setting = "permissions.ldap"
	client, clientErr := d.client(setting, settings.LDAPConnection)
	permissions, err := directory.NewPermissions(client, settings)
	return permissions, inSetting(setting, errors.Join(clientErr, err))
}
