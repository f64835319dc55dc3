package directory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-ldap/ldap/v3"

	"github.com/amqd/amqd/internal/config"
)

const (
	// maxLogins is how many are checked at once. Each takes a file descriptor.
	maxLogins = 8
	// maxCredential bounds a name and a password, in bytes. A server hangs up on huge ones, as if it were down.
	maxCredential = 1024
)

var (
	// ErrRefused is wrapped by the error for a name and a password that are none of the directory's.
	ErrRefused = errors.New("the directory refuses the login")
	// ErrWrongPassword is the ErrRefused for a name that is known to be a user's.
	ErrWrongPassword = fmt.Errorf("%w: the password is wrong, or the account is locked", ErrRefused)
	// ErrAmbiguous is the ErrRefused for a name that several entries have.
	ErrAmbiguous = fmt.Errorf("%w: the filter for users finds more than one entry", ErrRefused)
	// ErrNameless is the ErrRefused for an entry that lacks the attribute for names.
	ErrNameless = fmt.Errorf("%w: the user's entry has no name", ErrRefused)
)

// refusals are the results of a bind that concern the user. Some servers answer so for a locked account.
var refusals = []uint16{
	ldap.LDAPResultInvalidCredentials, ldap.LDAPResultInappropriateAuthentication, ldap.LDAPResultNoSuchObject,
	ldap.LDAPResultInvalidDNSyntax, ldap.LDAPResultConstraintViolation, ldap.LDAPResultUnwillingToPerform,
}

// A User is one whose password the directory has accepted.
type User struct {
	Name   string
	Groups []string
}

// Equal reports whether two users have the same name and groups.
func (u User) Equal(other User) bool {
	return u.Name == other.Name && slices.Equal(u.Groups, other.Groups)
}

// Logins checks names and passwords against a directory. It is safe for concurrent use.
type Logins struct {
	client *Client
	users  config.LDAPUsers
	filter filter
	groups *groupSearch // nil if there is none
	rules  string

	cache *cache
	turns chan struct{} // holds a value for each login that is being checked
}

// NewLogins checks settings that have Users and their defaults, and connects to nothing.
// Without a NameAttribute, a user has the name that it gives.
func NewLogins(client *Client, settings config.LDAP) (*Logins, error) {
	l := &Logins{
		client: client, users: *settings.Users,
		rules: fmt.Sprintf("%#v %#v %q", settings.Users, settings.Groups, client.suffixes()),
		cache: newCache(*settings.CacheTime, settings.CacheSize),
		turns: make(chan struct{}, maxLogins),
	}
	var usersErr, groupsErr error
	switch u := l.users; {
	case (u.DN == "") == (u.Filter == "") || u.DN != "" && u.Base != "":
		usersErr = errors.New("users are found either by a base and a filter, such as (uid={user}), or by a dn")
	case u.DN != "":
		usersErr = cmp.Or(checkFields("the DN of users", u.DN, []string{userField}), checkDN("the DN of users", u.DN))
	default:
		l.filter, usersErr = parseFilter("the filter for users", u.Filter, userField)
		usersErr = errors.Join(usersErr, client.checkBase("users", u.Base))
	}
	if settings.Groups != nil {
		l.groups, groupsErr = newGroupSearch(client, *settings.Groups)
	}
	return l, errors.Join(usersErr, groupsErr)
}

// checkBase allows an empty base if the servers' URLs supply one.
func (c *Client) checkBase(of, base string) error {
	if base == "" && slices.ContainsFunc(c.servers, func(s server) bool { return s.suffix == "" }) {
		return fmt.Errorf("the search for %s has no base", of)
	}
	return checkDN("the base of "+of, base)
}

// Rules is the same for two Logins that find users and groups in the same way, whichever servers they ask.
func (l *Logins) Rules() string { return l.rules }

// Servers tells apart two directories that have the same Rules.
func (l *Logins) Servers() string { return fmt.Sprint(l.client.servers) }

// Recheck returns what a user who has logged in under name would be now, with the errors of Login. It needs no password.
// Without an account, the broker cannot see what was read as the user, and takes that to be as it was.
func (l *Logins) Recheck(ctx context.Context, name string, was User) (User, error) {
	hasAccount := l.client.bindDN != ""
	if !hasAccount && l.users.DN != "" {
		return was, nil
	}
	user, err := ask(ctx, l.client, func(s *session) (User, error) {
		entry, err := l.find(s, name)
		if err != nil || !hasAccount {
			return was, err
		}
		return l.describe(s, entry, name)
	})
	if errors.Is(err, ErrRefused) || err == nil && !user.Equal(was) {
		l.cache.forget(name)
	}
	return user, err
}

// Login returns the user, an error that wraps ErrRefused, or the reason why no server could tell.
func (l *Logins) Login(ctx context.Context, name, password string) (User, error) {
	// A bind with an empty password is an anonymous one, which many servers let succeed.
	if !isSendable(name) || !isSendable(password) || !utf8.ValidString(name) {
		return User{}, ErrRefused
	}
	if user, found := l.cache.get(name, password); found {
		return user, nil
	}
	// Those ahead may have to wait out every server that is down.
	patience := l.client.timeout * time.Duration(len(l.client.servers)+1)
	select {
	case l.turns <- struct{}{}:
		defer func() { <-l.turns }()
	case <-time.After(patience):
		return User{}, fmt.Errorf("the directory is too slow: this login has waited %v behind others", patience)
	case <-ctx.Done():
		return User{}, context.Cause(ctx)
	}
	if user, found := l.cache.get(name, password); found { // a pool opens many connections at once
		return user, nil
	}
	user, err := ask(ctx, l.client, func(s *session) (User, error) { return l.check(s, name, password) })
	if err == nil {
		l.cache.put(name, password, user)
	}
	return user, err
}

// isSendable also refuses NUL, at which a server written in C may take the text to end.
func isSendable(text string) bool {
	return text != "" && len(text) <= maxCredential && !strings.Contains(text, "\x00")
}

func (l *Logins) check(s *session, name, password string) (User, error) {
	identify := l.searchAndBind
	if l.users.DN != "" {
		identify = l.bindAndRead
	}
	entry, err := identify(s, name, password)
	if err != nil {
		return User{}, err
	}
	return l.describe(s, entry, name)
}

// describe returns the user of an entry that was found under name.
func (l *Logins) describe(s *session, entry *ldap.Entry, name string) (User, error) {
	user := User{Name: l.nameOf(entry, name), Groups: entry.GetEqualFoldAttributeValues(l.users.GroupAttribute)}
	if user.Name == "" {
		return User{}, fmt.Errorf("%w: the broker can read no %s in %s", ErrNameless, l.users.NameAttribute, entry.DN)
	}
	if l.groups == nil {
		return user, nil
	}
	found, err := l.groups.of(s, user.Name, entry.DN)
	user.Groups = slices.Concat(user.Groups, found)
	return user, err
}

// find returns a user's entry as the broker sees it.
func (l *Logins) find(s *session, name string) (*ldap.Entry, error) {
	if err := s.bindAsBroker(); err != nil {
		return nil, err
	}
	if l.users.DN != "" {
		entry, err := s.read(l.dnOf(s, name), l.attributes()...)
		if entry == nil && err == nil {
			err = ErrRefused
		}
		return entry, err
	}
	entries, err := s.search(query{
		base: s.absolute(l.users.Base), scope: scopeOf(l.users.OneLevel),
		filter: l.filter.fill(name, ""), attributes: l.attributes(), limit: 1,
	})
	switch {
	case errors.Is(err, errTooMany):
		return nil, ErrAmbiguous
	case err != nil:
		return nil, err
	case len(entries) == 0 || entries[0].DN == "":
		return nil, ErrRefused
	}
	return entries[0], nil
}

func (l *Logins) dnOf(s *session, name string) string {
	return s.absolute(strings.ReplaceAll(l.users.DN, userField, ldap.EscapeDN(name)))
}

func (l *Logins) searchAndBind(s *session, name, password string) (*ldap.Entry, error) {
	entry, err := l.find(s, name)
	if err != nil {
		return nil, err
	}
	if err := bindAsUser(s, entry.DN, password, ErrWrongPassword); err != nil {
		return nil, err
	}
	return entry, s.bindAsBroker()
}

func (l *Logins) bindAndRead(s *session, name, password string) (*ldap.Entry, error) {
	dn := l.dnOf(s, name)
	if err := bindAsUser(s, dn, password, ErrRefused); err != nil {
		return nil, err
	}
	if err := s.bindAsBroker(); err != nil {
		return nil, err
	}
	entry, err := s.read(dn, l.attributes()...)
	if entry == nil && err == nil {
		err = fmt.Errorf("the entry %q cannot be read; let users read their own, or give the broker an account", dn)
	}
	return entry, err
}

func bindAsUser(s *session, dn, password string, refusal error) error {
	err := s.bind(dn, password)
	if ldap.IsErrorAnyOf(err, refusals...) {
		return refusal
	}
	if err != nil {
		return fmt.Errorf("bind as the user: %w", err)
	}
	return nil
}

func (l *Logins) attributes() []string {
	return slices.DeleteFunc([]string{l.users.NameAttribute, l.users.GroupAttribute}, func(name string) bool { return name == "" })
}

// nameOf prefers the directory's spelling, since a server takes "ANN " for "ann", and grants and the audit trail do not.
// It returns "" for an entry without a name: what was given may be its mail address, say, and another user's name.
func (l *Logins) nameOf(entry *ldap.Entry, given string) string {
	if l.users.NameAttribute == "" {
		return given
	}
	names := entry.GetEqualFoldAttributeValues(l.users.NameAttribute)
	if len(names) == 0 {
		return ""
	}
	same := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(given)) })
	return names[max(same, 0)]
}
