// Package jaas checks logins against a realm of Classic's login.config.
//
// It has the properties, guest, certificate and LDAP modules, and refuses a realm that
// needs any other. A Realm is an immutable reading of the files; slowing failures
// and granting rights are the caller's concern.
package jaas

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/amqd/amqd/internal/auth/directory"
)

// ErrRefused is the answer to credentials that the realm does not admit.
var ErrRefused = errors.New("the realm refuses the login")

// Credentials are what a client offers as proof of who it is.
type Credentials interface {
	// User is the name that the client gave.
	User() string
	// HasPassword reports whether it gave a password.
	HasPassword() bool
	// CheckPassword returns nil if it gave this password, which a file holds for User.
	CheckPassword(file, password string) error
	// AskDirectory puts its name and password to a directory.
	AskDirectory(context.Context, *directory.Logins) (directory.User, error)
	// Certificate is its verified certificate, or nil.
	Certificate() *x509.Certificate
}

// An Identity is a user as the modules that admitted it know it.
type Identity struct {
	Name   string
	Groups []string
}

// A Realm is a stack of login modules.
type Realm struct {
	steps   []step
	watched []string
}

type step struct {
	flag   flag
	module module
}

// Load reads one realm from a login.config file, with the files that it names, and
// reports every problem. As in Java, a realm named "other" stands in for a missing one.
func Load(path, name string, open OpenDirectory) (*Realm, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("JAAS configuration: %w", err)
	}
	realms, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	entries := realms[name]
	if entries == nil {
		entries = realms["other"]
	}
	if entries == nil {
		return nil, fmt.Errorf("%s has no login module in a realm %q; its realms are %q", path, name, slices.Sorted(maps.Keys(realms)))
	}
	realm := new(Realm)
	var problems []error
	for _, e := range entries {
		files := moduleFiles{entry: e, configDir: filepath.Dir(path)}
		m, err := newModule(&files, open)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: line %d: %w", path, e.line, err))
		}
		realm.steps = append(realm.steps, step{e.flag, m})
		if e.enabled("reload") {
			realm.watched = append(realm.watched, files.paths...)
		}
	}
	if problems != nil {
		return nil, errors.Join(problems...)
	}
	return realm, nil
}

// Watched lists the files of modules with reload=true, whose changes are to take
// effect without a signal.
func (r *Realm) Watched() []string { return r.watched }

// HasUser reports whether a properties file holds a password for the name.
func (r *Realm) HasUser(name string) bool {
	return slices.ContainsFunc(r.steps, func(s step) bool {
		file, ok := s.module.(*passwordModule)
		if !ok {
			return false
		}
		_, listed := file.passwords[name]
		return listed
	})
}

// Login runs the modules as their flags direct. The identity has the name from the
// first that succeeds, and the groups from all that do.
//
// A module whose directory is down has failed, so a later one may admit its own users. But then nobody
// becomes a guest, and a refusal is that module's error in place of ErrRefused.
func (r *Realm) Login(ctx context.Context, credentials Credentials) (Identity, error) {
	var identity Identity
	var outage error
	succeeded := false
	for _, s := range r.steps {
		if _, isGuest := s.module.(*guestModule); isGuest && outage != nil {
			continue
		}
		found, verdict, err := s.module.login(ctx, credentials)
		outage = cmp.Or(outage, err)
		switch {
		case verdict == refused && (s.flag == required || s.flag == requisite):
			return Identity{}, cmp.Or(outage, ErrRefused) // no later module could change this
		case verdict == admitted:
			identity.Name = cmp.Or(identity.Name, found.Name)
			identity.Groups = append(identity.Groups, found.Groups...)
			succeeded = true
			if s.flag == sufficient {
				return identity, nil
			}
		}
	}
	if !succeeded {
		return Identity{}, cmp.Or(outage, ErrRefused)
	}
	return identity, nil
}
