// Package auth decides who a client is and what it may do.
//
// A Realm puts each login to its Sources, and gives it a Principal, which guards its connection.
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

	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/throttle"
)

// ErrLogin is the one answer to every wrong login. It leaves out even the name,
// since people type passwords there.
var ErrLogin = errors.New("user name or password is invalid")

// ErrUnavailable is the answer to a login that a [Source] could not check. It says nothing of the
// password, and leaves out the details, which only the operator is told.
var ErrUnavailable = errors.New("logins cannot be checked while the directory is unavailable; try again later")

var errNoCertificate = errors.New("a TLS client showed no certificate; give it one, or set security.jaas.tls_needs_certificate to false")

// A Realm is a broker's users and permissions. It is safe for concurrent use.
type Realm struct {
	logger  logrus.FieldLogger
	current atomic.Pointer[ruleSet]
	delays  loginDelays

	outages, unreadGrants throttle.Log
	directoryIsDue        atomic.Bool                        // a reload wants the permissions read again
	stopReading           atomic.Pointer[context.CancelFunc] // of the latest reading of them

	directoryUsers directoryUsers
	usersAreDue    atomic.Bool // a reload wants them rechecked
	uncheckedUsers throttle.Log

	onFileChange      func(error)
	onDirectoryChange func(what string)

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
	directory      directoryGrants
	warnings       []error
}

func newRuleSet(settings config.Security) (*ruleSet, error) {
	directories := newDirectories(settings)
	logins, loginsErr := newLogins(settings, directories)
	permissions, permissionsErr := newPermissions(settings.Permissions, directory.Grants{})
	delays, delaysErr := withDefaultDelays(settings.FailedLogins)
	err := errors.Join(loginsErr, permissionsErr, delaysErr)
	if logins.open && permissions != nil {
		noUsers := errors.New("permissions are set but nobody can log in; add users, anonymous access, JAAS or LDAP")
		err = errors.Join(err, inSetting("permissions", noUsers))
	}
	p := &ruleSet{logins: logins, permissions: permissions, delays: delays, populateUserID: settings.PopulateUserID}
	p.trustedBridges = trimmed(config.TrustedBridgeGroups(settings))
	if settings.Permissions != nil {
		p.bridges = trimmed(settings.Permissions.Bridges)
	}
	p.directory.settings = config.LDAPPermissionSettings(settings)
	if p.directory.settings != nil {
		var directoryErr error
		p.directory.reader, directoryErr = directories.permissions(*p.directory.settings)
		err = errors.Join(err, directoryErr)
	}
	p.warnings = directories.warnings
	logins.watched = append(logins.watched, directories.keyFiles...)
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

// Reload replaces the users and permissions, for connected clients too: see [Principal]. After an
// error nothing has changed. It waits for a directory of permissions whose settings are new.
func (r *Realm) Reload(settings config.Security) error {
	// The settings are read twice. The first reading only tells which files to watch. Their versions
	// are taken before the second, so that a change during it is noticed later.
	p, err := newRuleSet(settings)
	if err != nil {
		return err
	}
	grants, err := r.readNewDirectory(p) // before the lock, which logins take
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	versions := fileVersions(p.logins.watched)
	isStart := r.current.Load() == nil
	if err := r.reloadLocked(settings, grants); err != nil {
		return err
	}
	r.versions = versions
	r.usersAreDue.Store(!isStart)
	r.directoryIsDue.Store(grants == nil && !isStart)
	if stop := r.stopReading.Load(); stop != nil && grants != nil {
		(*stop)()
	}
	return nil
}

// reloadLocked keeps the directory's grants if it is given none.
func (r *Realm) reloadLocked(settings config.Security, grants *directory.Grants) error {
	p, err := newRuleSet(settings)
	if err != nil {
		return err
	}
	if old := r.current.Load(); grants == nil && old != nil && old.directory.hasSettingsOf(p.directory) {
		grants = old.directory.grants
	}
	r.settings = settings
	r.current.Store(p.withGrants(settings, grants))
	return nil
}

// Open reports whether clients are admitted with no login being checked.
func (r *Realm) Open() bool { return r.current.Load().logins.open }

// TakesCertificate reports whether Login would go by the certificate of a client with that handshake.
func (r *Realm) TakesCertificate(secure *tls.ConnectionState) bool {
	return secure != nil && len(secure.PeerCertificates) > 0 && len(r.current.Load().logins.byCertificate) > 0
}

// Login identifies a client. secure is the outcome of its handshake under
// [ServerTLS], or nil without TLS; remote is its host:port. A correct login is not delayed. A wrong
// one returns ErrLogin after a wait, which the end of ctx cuts short. If a source cannot tell which
// it is, the error is ErrUnavailable, and the next login asks that source again.
func (r *Realm) Login(ctx context.Context, user, password string, secure *tls.ConnectionState, remote string) (*Principal, error) {
	start := time.Now()
	r.followFiles()
	rules := r.current.Load()
	c := Credentials{User: user, Password: password, OverTLS: secure != nil, checks: &passwordChecks{hadPassword: password != ""}}
	if secure != nil && len(secure.PeerCertificates) > 0 {
		c.Certificate = secure.PeerCertificates[0]
	}
	if rules.directory.isUnread() {
		return nil, &loginError{answer: ErrUnavailable, cause: errNoGrantsYet}
	}
	identity, err := rules.logins.authenticate(ctx, c)
	if err == nil {
		for key, answer := range c.checks.answers {
			c.checks.answers[key] = r.directoryUsers.share(answer)
		}
		return newPrincipal(r, rules, c, identity), nil
	}

	failure := &loginError{answer: ErrLogin, cause: c.checks.cause}
	if c.checks.userExists {
		failure.user = user
	}
	if taken, ok := errors.AsType[*nameTakenError](err); ok {
		failure.user, failure.cause = taken.name, taken
	}
	if rules.logins.lacksCertificate(c) {
		failure.cause = errNoCertificate
	}
	if !errors.Is(err, ErrLogin) {
		failure.answer = ErrUnavailable
		failure.cause = err
		if ctx.Err() == nil {
			r.outages.Warn(r.logger, "a source of logins does not answer", logrus.Fields{logrus.ErrorKey: err})
		}
		// An outage is not the client's fault. But a wrong password for a user of an earlier
		// source still counts, or that one could be guessed at full speed meanwhile.
		if !c.checks.userExists {
			return nil, failure
		}
	}
	rules.logins.disguiseFailure(c)
	delay := r.delays.noteFailure(remote, rules.delays)
	select {
	case <-time.After(delay - time.Since(start)): // counted from the start, to hide how long the checks took
	case <-ctx.Done():
	}
	return nil, failure
}
