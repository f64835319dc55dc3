package auth

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/auth/jaas"
	"github.com/amqd/amqd/internal/config"
)

// logins is every way to log in that the settings give.
type logins struct {
	open          bool
	byPassword    []loginSource // asked in order, until one admits the client
	byCertificate []loginSource // if there are any, a client with a certificate is put to these alone
	watched       []string      // the files whose changes take effect without a signal
	costliestHash *passwordHash // of the inline users; nil if none has a hash

	tlsNeedsCertificate bool
}

// A loginSource is a Source as the realm uses it.
type loginSource struct {
	Source
	// server names what the source waits for, such as a URL, and is empty if it answers from memory.
	// A source with a server is asked only at a login.
	server string
}

func newLogins(settings config.Security) (*logins, error) {
	l := &logins{open: config.IsOpen(settings)}
	if l.open {
		l.byPassword = append(l.byPassword, loginSource{Source: openSource{}})
	}
	if settings.Anonymous != nil {
		l.byPassword = append(l.byPassword, loginSource{Source: newAnonymousSource(*settings.Anonymous)})
	}
	users, err := newInlineSource(settings.Users)
	l.byPassword = append(l.byPassword, loginSource{Source: users})
	l.costliestHash = users.costliestHash()
	if settings.JAAS != nil {
		err = errors.Join(err, l.addJAAS(*settings.JAAS))
	}
	return l, err
}

func (l *logins) addJAAS(settings config.JAAS) error {
	l.tlsNeedsCertificate = settings.TLSNeedsCertificate
	passwordRealm := settings.Realm
	if passwordRealm == "" && settings.CertificateRealm == "" {
		passwordRealm = defaultRealm
	}
	return errors.Join(
		l.addJAASRealm(&l.byPassword, settings.File, passwordRealm),
		l.addJAASRealm(&l.byCertificate, settings.File, settings.CertificateRealm),
	)
}

func (l *logins) addJAASRealm(sources *[]loginSource, path, name string) error {
	if name == "" {
		return nil
	}
	realm, err := jaas.Load(path, name)
	if err != nil {
		return inSetting("jaas", err)
	}
	*sources = append(*sources, loginSource{Source: jaasSource{realm}})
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
func (l *logins) sourcesFor(c Credentials) []loginSource {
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
	for _, source := range l.sourcesFor(c) {
		identity, err := source.Authenticate(ctx, c)
		if err == nil && source.server != "" {
			c.checks.matched = append(c.checks.matched, source.server)
		}
		if !errors.Is(err, ErrLogin) {
			return identity, err
		}
	}
	return Identity{}, ErrLogin
}

// reauthenticate is authenticate for a client that logged in before a reload, and it never waits.
// If a source with a server admitted the client, its answer stands for as long as it is configured.
func (l *logins) reauthenticate(c Credentials, atLogin Identity) (_ Identity, admitted bool) {
	for _, source := range l.sourcesFor(c) {
		if source.server != "" {
			if slices.Contains(c.checks.matched, source.server) {
				return atLogin, true
			}
			continue
		}
		if identity, err := source.Authenticate(context.Background(), c); err == nil {
			return identity, true
		}
	}
	return Identity{}, false
}

// admitsGuests reports whether a client gets in with no name, password or certificate.
func (l *logins) admitsGuests(overTLS bool) bool {
	_, admitted := l.reauthenticate(Credentials{OverTLS: overTLS, checks: new(passwordChecks)}, Identity{})
	return admitted
}

// disguiseFailure makes a wrong name cost as much time as a wrong password.
func (l *logins) disguiseFailure(c Credentials) {
	if l.costliestHash != nil && c.checks.hashCost < l.costliestHash.cost {
		l.costliestHash.compute(c.Password)
	}
}
