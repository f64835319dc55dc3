// Package auth decides who a client is and what it may do.
//
// A Realm checks logins and gives each a Principal, which guards its connection.
// ServerTLS and ClientTLS hold keys and judge peers' certificates. All three can be
// reloaded while clients stay connected, and a reload that fails changes nothing.
// No error holds a secret. When to ask is the concern of the protocols and the broker.
package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
	logthrottle "github.com/amqd/amqd/internal/throttle"
)

// ErrLogin is the one answer to every failed login. It leaves out even the name,
// since people type passwords there.
var ErrLogin = errors.New("user name or password is invalid")

// A Realm is a broker's users and permissions. It is safe for concurrent use.
type Realm struct {
	logger   logrus.FieldLogger
	current  atomic.Pointer[policy]
	throttle throttle
	failures logthrottle.Log

	// mu orders reloads, and guards the fields below.
	mu       sync.Mutex
	settings config.Security
	versions string // of the watched files, when they were last read
}

// A policy is one immutable reading of the settings and the files that they name.
type policy struct {
	logins         *logins
	permissions    permissions // nil allows everything
	bridges        []string    // the groups that may act as one, under permissions
	slowing        config.FailedLogins
	populateUserID bool
}

func newPolicy(settings config.Security) (*policy, error) {
	logins, loginsErr := newLogins(settings)
	permissions, permissionsErr := newPermissions(settings.Permissions)
	slowing, slowingErr := withDefaultDelays(settings.FailedLogins)
	err := errors.Join(loginsErr, permissionsErr, slowingErr)
	if logins.open && permissions != nil {
		err = errors.Join(err, blame("permissions", errors.New("permissions are set but nobody can log in; add users, anonymous access or JAAS")))
	}
	p := &policy{logins: logins, permissions: permissions, slowing: slowing, populateUserID: settings.PopulateUserID}
	if settings.Permissions != nil {
		p.bridges = trimmed(settings.Permissions.Bridges)
	}
	return p, err
}

// NewRealm reads the files that settings name, and reports every problem.
func NewRealm(settings config.Security, logger logrus.FieldLogger) (*Realm, error) {
	r := &Realm{logger: logger, failures: logthrottle.Log{Burst: 50}}
	if err := r.Reload(settings); err != nil {
		return nil, err
	}
	return r, nil
}

// Reload replaces the users and permissions, for connected clients too: see
// [Principal]. After an error nothing has changed.
func (r *Realm) Reload(settings config.Security) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reloadLocked(settings)
}

func (r *Realm) reloadLocked(settings config.Security) error {
	p, err := newPolicy(settings)
	if err == nil {
		r.settings = settings
		r.current.Store(p)
	}
	return err
}

// followFiles reloads if a file that JAAS marks with reload=true has changed. The
// versions are taken before the reading, so a change during it is noticed next time.
func (r *Realm) followFiles() {
	watched := r.current.Load().logins.watched
	if len(watched) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var versions strings.Builder
	for _, path := range watched {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&versions, path, info.ModTime().UnixNano(), info.Size())
		}
	}
	if versions.String() == r.versions {
		return
	}
	r.versions = versions.String()
	if err := r.reloadLocked(r.settings); err != nil {
		r.logger.WithError(err).Warn("the login files changed but cannot be read; the old users stay")
	}
}

// Open reports whether clients are admitted with no login being checked.
func (r *Realm) Open() bool { return r.current.Load().logins.open }

// HasPermissions reports whether a login may do only what is granted to it.
func (r *Realm) HasPermissions() bool { return r.current.Load().permissions != nil }

// Login identifies a client. secure is the outcome of its handshake under
// [ServerTLS], or nil without TLS; remote is its host:port. A correct login returns at once. Any
// other returns ErrLogin after a wait, which the end of ctx cuts short.
func (r *Realm) Login(ctx context.Context, user, password string, secure *tls.ConnectionState, remote string) (*Principal, error) {
	start := time.Now()
	r.followFiles()
	p := r.current.Load()
	c := &claim{user: user, password: password, hasPassword: password != "", overTLS: secure != nil}
	if secure != nil && len(secure.PeerCertificates) > 0 {
		c.certificate = secure.PeerCertificates[0]
	}
	if identity, ok := p.logins.identify(c); ok {
		return newPrincipal(r, p, c.settled(), identity), nil
	}
	r.failures.Warn(r.logger, "a login failed", logrus.Fields{"address": remote}) // without the name, like ErrLogin
	if p.logins.lacksCertificate(c) {
		r.failures.Warn(r.logger, "a TLS client showed no certificate; give it one, or set security.jaas.tls_needs_certificate to false",
			logrus.Fields{"address": remote})
	}
	p.logins.disguiseFailure(c)
	// The wait counts from the start, so that it also hides how long the checks took.
	select {
	case <-time.After(r.throttle.fail(remote, p.slowing) - time.Since(start)):
	case <-ctx.Done():
	}
	return nil, ErrLogin
}
