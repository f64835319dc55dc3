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
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
)

// ErrLogin is the one answer to every failed login. It leaves out even the name,
// since people type passwords there.
var ErrLogin = errors.New("user name or password is invalid")

// A Realm is a broker's users and permissions. It is safe for concurrent use.
type Realm struct {
	logger  logrus.FieldLogger
	current atomic.Pointer[ruleSet]
	delays  loginDelays

	onFileChange func(error)

	// mu orders reloads, and guards the fields below.
	mu       sync.Mutex
	settings config.Security
	versions string // of the watched files, when they were last read
}

// A ruleSet is one immutable reading of the settings and the files that they name.
type ruleSet struct {
	logins         *logins
	permissions    permissions // nil allows everything
	bridges        []string    // the groups that may act as one, under permissions
	trustedBridges []string
	delays         config.FailedLogins
	populateUserID bool
}

func newRuleSet(settings config.Security) (*ruleSet, error) {
	logins, loginsErr := newLogins(settings)
	permissions, permissionsErr := newPermissions(settings.Permissions)
	delays, delaysErr := withDefaultDelays(settings.FailedLogins)
	err := errors.Join(loginsErr, permissionsErr, delaysErr)
	if logins.open && permissions != nil {
		err = errors.Join(err, inSetting("permissions", errors.New("permissions are set but nobody can log in; add users, anonymous access or JAAS")))
	}
	p := &ruleSet{logins: logins, permissions: permissions, delays: delays, populateUserID: settings.PopulateUserID}
	p.trustedBridges = trimmed(config.TrustedBridgeGroups(settings))
	if settings.Permissions != nil {
		p.bridges = trimmed(settings.Permissions.Bridges)
	}
	return p, err
}

// NewRealm reads the files that settings name, and reports every problem.
func NewRealm(settings config.Security, logger logrus.FieldLogger) (*Realm, error) {
	r := &Realm{logger: logger}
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
	// The files to watch are known only from a reading, and their versions must be older than the one that counts.
	p, err := newRuleSet(settings)
	if err != nil {
		return err
	}
	versions := fileVersions(p.logins.watched)
	if err := r.reloadLocked(settings); err != nil {
		return err
	}
	r.versions = versions
	return nil
}

func (r *Realm) reloadLocked(settings config.Security) error {
	p, err := newRuleSet(settings)
	if err == nil {
		r.settings = settings
		r.current.Store(p)
	}
	return err
}

// Open reports whether clients are admitted with no login being checked.
func (r *Realm) Open() bool { return r.current.Load().logins.open }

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
	failure := new(loginError)
	if p.logins.lacksCertificate(c) {
		failure.hint = "a TLS client showed no certificate; give it one, or set security.jaas.tls_needs_certificate to false"
	}
	if c.namesUser {
		failure.user = user
	}
	p.logins.disguiseFailure(c)
	// The wait counts from the start, so that it also hides how long the checks took.
	select {
	case <-time.After(r.delays.noteFailure(remote, p.delays) - time.Since(start)):
	case <-ctx.Done():
	}
	return nil, failure
}
