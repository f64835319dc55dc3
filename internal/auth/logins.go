package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/auth/jaas"
	"github.com/amqd/amqd/internal/config"
)

// logins is every way to log in that the settings give.
type logins struct {
	open          bool
	byPassword    []Source      // asked in order, until one admits the client
	byCertificate []Source      // if there are any, a client with a certificate is put to these alone
	watched       []string      // the files whose changes take effect without a signal
	costliestHash *passwordHash // of the inline users; nil if none has a hash

	directories         []directoryLogins // those that the sources ask
	tlsNeedsCertificate bool
}

func newLogins(settings config.Security, d *directories) (*logins, error) {
	l := &logins{open: config.IsOpen(settings)}
	if l.open {
		l.byPassword = append(l.byPassword, openSource{})
	}
	if settings.Anonymous != nil {
		l.byPassword = append(l.byPassword, newAnonymousSource(*settings.Anonymous))
	}
	users, err := newInlineSource(settings.Users)
	l.byPassword = append(l.byPassword, users)
	l.costliestHash = users.costliestHash()
	if settings.JAAS != nil {
		err = errors.Join(err, l.addJAAS(*settings.JAAS, d))
	}
	// The directory comes last, so that the other users can log in while it is down.
	if settings.LDAP != nil && settings.LDAP.Users != nil {
		source, ldapErr := d.source()
		l.byPassword = append(l.byPassword, source)
		err = errors.Join(err, ldapErr)
	}
	l.directories = d.opened
	return l, err
}

func (l *logins) addJAAS(settings config.JAAS, d *directories) error {
	l.tlsNeedsCertificate = settings.TLSNeedsCertificate
	passwordRealm := settings.Realm
	if passwordRealm == "" && settings.CertificateRealm == "" {
		passwordRealm = defaultRealm
	}
	return errors.Join(
		l.addJAASRealm(&l.byPassword, settings.File, passwordRealm, d),
		l.addJAASRealm(&l.byCertificate, settings.File, settings.CertificateRealm, d),
	)
}

func (l *logins) addJAASRealm(sources *[]Source, path, name string, d *directories) error {
	if name == "" {
		return nil
	}
	realm, err := jaas.Load(path, name, d.forJAAS)
	if err != nil {
		return inSetting("jaas", err)
	}
	*sources = append(*sources, jaasSource{realm})
	l.watched = append(l.watched, realm.Watched()...)
	return nil
}

// trimmed drops the blanks around names, and empty names.
func trimmed(names []string) []string {
	var kept []string
	for _, name := range names {
		name = strings.TrimSpace(name)
		if name != "" {
			kept = append(kept, name)
		}
	}
	return kept
}

// sourcesFor lets a certificate decide, so that its owner is never taken for anonymous.
func (l *logins) sourcesFor(c Credentials) []Source {
	switch {
	case l.lacksCertificate(c):
		return nil
	case c.Certificate != nil && len(l.byCertificate) > 0:
		return l.byCertificate
	default:
		return l.byPassword
	}
}

func (l *logins) lacksCertificate(c Credentials) bool {
	return l.tlsNeedsCertificate && c.OverTLS && c.Certificate == nil
}

// authenticate stops at a source that is down, since a later one could admit its user as a guest.
func (l *logins) authenticate(ctx context.Context, c Credentials) (Identity, error) {
	sources := l.sourcesFor(c)
	for i, source := range sources {
		identity, err := source.Authenticate(ctx, c)
		if errors.Is(err, ErrLogin) {
			continue
		}
		// Grants to users, JMSXUserID, XA branches and http.users go by the name alone,
		// and whoever can add an entry to a directory chooses its name.
		if err == nil && c.checks.isFromDirectory() && listsUser(sources[:i], identity.Name) {
			return Identity{}, &nameTakenError{identity.Name}
		}
		return identity, err
	}
	return Identity{}, ErrLogin
}

// A userList is a Source that knows the names of its users without asking.
type userList interface{ hasUser(name string) bool }

func listsUser(sources []Source, name string) bool {
	return slices.ContainsFunc(sources, func(s Source) bool {
		list, ok := s.(userList)
		return ok && list.hasUser(name)
	})
}

// A nameTakenError is the ErrLogin for a directory's user that has the name of one of the broker's own.
type nameTakenError struct{ name string }

func (e *nameTakenError) Unwrap() error { return ErrLogin }

func (e *nameTakenError) Error() string {
	return fmt.Sprintf("the directory's user %q has the name of one of the broker's own; rename or remove one of them", e.name)
}

// reauthenticate is authenticate for a client that logged in before a reload.
// It never waits, since the record of that login answers for passwords and for directories.
func (l *logins) reauthenticate(c Credentials) (_ Identity, admitted bool) {
	identity, err := l.authenticate(context.Background(), c)
	return identity, err == nil
}

// admitsGuests reports whether a client gets in with no name, password or certificate.
func (l *logins) admitsGuests(overTLS bool) bool {
	_, admitted := l.reauthenticate(Credentials{OverTLS: overTLS, checks: &passwordChecks{final: true}})
	return admitted
}

// disguiseFailure makes a wrong name cost as much time as a wrong password.
func (l *logins) disguiseFailure(c Credentials) {
	if l.costliestHash != nil && c.checks.hashCost < l.costliestHash.cost {
		l.costliestHash.compute(c.Password)
	}
}
