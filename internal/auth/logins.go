package auth

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/amqd/amqd/internal/auth/jaas"
	"github.com/amqd/amqd/internal/config"
)

// defaultRealm is the default of Classic's jaasAuthenticationPlugin.
const defaultRealm = "activemq-domain"

// inlineSource tells inline users from those of a file, which go by its path.
const inlineSource = ""

// logins is every way to log in that the settings give.
type logins struct {
	open          bool
	anonymous     *jaas.Identity
	users         map[string]inlineUser
	costliestHash *passwordHash // the costliest of the users' hashes
	byPassword    *jaas.Realm
	byCertificate *jaas.Realm
	watched       []string

	tlsNeedsCertificate bool
}

type inlineUser struct {
	password string
	hash     *passwordHash
	groups   []string
}

func newLogins(settings config.Security) (*logins, error) {
	l := &logins{open: config.IsOpen(settings), users: map[string]inlineUser{}}
	if a := settings.Anonymous; a != nil {
		l.anonymous = &jaas.Identity{Name: cmp.Or(a.User, "anonymous"), Groups: []string{cmp.Or(a.Group, "anonymous")}}
	}
	var problems []error
	for i, u := range settings.Users {
		if err := l.addUser(u); err != nil {
			problems = append(problems, inSetting(fmt.Sprintf("users[%d]", i), fmt.Errorf("user %q: %w", u.Name, err)))
		}
	}
	if j := settings.JAAS; j != nil {
		l.tlsNeedsCertificate = j.TLSNeedsCertificate
		realm := j.Realm
		if realm == "" && j.CertificateRealm == "" {
			realm = defaultRealm
		}
		problems = append(problems, l.loadRealm(&l.byPassword, j.File, realm), l.loadRealm(&l.byCertificate, j.File, j.CertificateRealm))
	}
	return l, errors.Join(problems...)
}

func (l *logins) addUser(u config.User) (err error) {
	user := inlineUser{password: u.Password, groups: trimmed(u.Groups)}
	switch _, repeated := l.users[u.Name]; {
	case u.Name == "":
		return errors.New("the name is empty")
	case repeated:
		return errors.New("listed twice")
	case (u.Password == "") == (u.PasswordHash == ""):
		return errors.New("needs a password or a password_hash, and not both")
	case u.PasswordHash != "":
		if user.hash, err = newPasswordHash(u.PasswordHash); err != nil {
			return err
		}
		if l.costliestHash == nil || user.hash.cost > l.costliestHash.cost {
			l.costliestHash = user.hash
		}
	}
	l.users[u.Name] = user
	return nil
}

func (l *logins) loadRealm(realm **jaas.Realm, path, name string) (err error) {
	if name == "" {
		return nil
	}
	if *realm, err = jaas.Load(path, name); err == nil {
		l.watched = append(l.watched, (*realm).Watched()...)
	}
	return inSetting("jaas", err)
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

// identify tries a certificate first, so that its owner is never taken for anonymous.
func (l *logins) identify(c *claim) (jaas.Identity, bool) {
	if l.open {
		return jaas.Identity{Name: c.user}, true
	}
	if l.lacksCertificate(c) {
		return jaas.Identity{}, false
	}
	if l.byCertificate != nil && c.certificate != nil {
		return l.byCertificate.Login(c)
	}
	if l.anonymous != nil && c.user == "" && !c.hasPassword {
		return *l.anonymous, true
	}
	if u, listed := l.users[c.user]; listed {
		if u.hash != nil && c.knowsHashed(u.hash) || u.hash == nil && c.PasswordMatches(inlineSource, u.password) {
			return jaas.Identity{Name: c.user, Groups: u.groups}, true
		}
	}
	if l.byPassword != nil {
		return l.byPassword.Login(c)
	}
	return jaas.Identity{}, false
}

// admitsGuests reports whether a client gets in with no name, password or certificate.
func (l *logins) admitsGuests(overTLS bool) bool {
	_, admitted := l.identify(&claim{overTLS: overTLS})
	return admitted
}

func (l *logins) lacksCertificate(c *claim) bool {
	return l.tlsNeedsCertificate && c.overTLS && c.certificate == nil
}

// disguiseFailure makes a wrong name cost as much time as a wrong password.
func (l *logins) disguiseFailure(c *claim) {
	if l.costliestHash != nil && c.hashCost < l.costliestHash.cost {
		l.costliestHash.compute(c.password)
	}
}
