package auth

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/config"
)

// retryAfter is the wait after a directory's permissions could not be read.
const retryAfter = 3 * time.Second

// errNoGrantsYet refuses a login, because a failover client tries that again, and not a refused subscription.
var errNoGrantsYet = errors.New("the permissions have not been read from the directory yet")

// directoryGrants is a directory of permissions, and what it last said.
type directoryGrants struct {
	settings *config.LDAPPermissions // nil if there is no such directory
	reader   *directory.Permissions
	grants   *directory.Grants // nil until they have been read
}

func (d directoryGrants) isUnread() bool { return d.settings != nil && d.grants == nil }

func (d directoryGrants) hasSettingsOf(other directoryGrants) bool {
	return reflect.DeepEqual(d.settings, other.settings)
}

// keepTemporaryGuarded gives next a grant to nobody if it has lost the last entry for temporary
// destinations. Otherwise revoking that, or hiding it from the broker, would open them to every login.
func (d directoryGrants) keepTemporaryGuarded(next *directory.Grants) {
	if d.grants != nil && len(d.grants.Temporary) > 0 && len(next.Temporary) == 0 {
		next.Temporary = []config.Grant{{}}
		next.Skipped = append(next.Skipped, "the entries for temporary destinations are gone; a restart would let every login use those")
	}
}

// OnDirectoryChange has f called whenever the realm has found other permissions or users in
// a directory, and applied them. Set it before Follow.
func (r *Realm) OnDirectoryChange(f func(what string)) { r.onDirectoryChange = f }

// readNewDirectory returns nil unless next names its directory of permissions otherwise than the rules in force.
// Without those grants, connected clients would lose their rights until the next reading.
func (r *Realm) readNewDirectory(next *ruleSet) (*directory.Grants, error) {
	current := r.current.Load()
	if next.directory.settings == nil || current != nil && current.directory.hasSettingsOf(next.directory) {
		return nil, nil
	}
	grants, err := next.directory.reader.Read(context.Background())
	switch {
	case err == nil:
		if current != nil {
			current.directory.keepTemporaryGuarded(grants)
		}
		r.logGrants(grants)
		return grants, nil
	case current == nil: // a broker must be able to start before its directory does
		r.warnOfUnread(err)
		return nil, nil
	default:
		return nil, fmt.Errorf("read the permissions in the directory: %w", err)
	}
}

// followDirectory reads the permissions again when they are due, until ctx ends.
func (r *Realm) followDirectory(ctx context.Context) {
	ticks := time.Tick(pollEvery)
	last, failed := time.Now(), false
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		d := r.current.Load().directory
		if d.settings == nil {
			continue
		}
		wait := *d.settings.Refresh
		if failed || d.isUnread() {
			wait = retryAfter
		}
		reloaded := r.directoryIsDue.Swap(false)
		if !reloaded && (wait == 0 || time.Since(last) < wait) {
			continue
		}
		failed = !r.refreshGrants(ctx, d)
		last = time.Now()
	}
}

// refreshGrants gives way to a reload, which may have replaced a server that does not answer.
func (r *Realm) refreshGrants(ctx context.Context, d directoryGrants) (succeeded bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.stopReading.Store(&cancel)
	grants, err := d.reader.Read(ctx)
	if err == nil {
		r.applyGrants(d, grants)
	} else if ctx.Err() == nil {
		r.warnOfUnread(err)
	}
	return err == nil
}

func (r *Realm) applyGrants(from directoryGrants, grants *directory.Grants) {
	r.mu.Lock()
	current := r.current.Load()
	current.directory.keepTemporaryGuarded(grants)
	changed := current.directory.hasSettingsOf(from) && !reflect.DeepEqual(current.directory.grants, grants)
	if changed {
		r.current.Store(current.withGrants(r.settings, grants))
	}
	r.mu.Unlock()
	if !changed {
		return
	}
	r.logGrants(grants)
	if r.onDirectoryChange != nil {
		r.onDirectoryChange("permissions in the directory")
	}
}

// withGrants returns a copy of rules that has a directory's grants beside those of the settings.
func (rules ruleSet) withGrants(settings config.Security, grants *directory.Grants) *ruleSet {
	if grants != nil {
		rules.directory.grants = grants
		rules.permissions, _ = newPermissions(settings.Permissions, *grants) // newRuleSet has reported the settings' problems
	}
	return &rules
}

func (r *Realm) warnOfUnread(err error) {
	text := "the permissions cannot be read from the directory; those last read stay"
	if current := r.current.Load(); current == nil || current.directory.isUnread() {
		text = "the permissions cannot be read from the directory; logins are refused until they can"
	}
	r.unreadGrants.Warn(r.logger, text, logrus.Fields{logrus.ErrorKey: err})
}

func (r *Realm) logGrants(grants *directory.Grants) {
	const mostShown = 10
	skipped := append([]string(nil), grants.Skipped...)
	for _, entry := range grants.Destinations {
		if _, err := destinationsOf(entry); err != nil {
			skipped = append(skipped, err.Error())
		}
	}
	r.logger.WithField("grants", len(grants.Destinations)+len(grants.Temporary)).Info("read the permissions in the directory")
	if len(skipped) > 0 {
		r.logger.WithFields(logrus.Fields{"count": len(skipped), "entries": strings.Join(skipped[:min(len(skipped), mostShown)], "; ")}).
			Warn("some entries in the directory grant nothing")
	}
}
