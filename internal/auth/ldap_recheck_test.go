package auth

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/internal/auth/directory/slapdtest"
	"github.com/amqd/amqd/internal/config"
)

func TestConnectedUsersFollowTheDirectoryAndOutlastIt(t *testing.T) {
	t.Parallel()
	for name, users := range map[string]*config.LDAPUsers{
		"search":      {Base: slapdtest.People, Filter: "(uid={user})"},
		"direct bind": {DN: "uid={user}," + slapdtest.People},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := slapdtest.Start(t, "")
			relay := server.Relay()
			settings := ldapSettings(server, func(s *config.LDAP) { s.Servers[0], s.Users = relay.URL, users })
			r := newRealm(settings)
			var changes atomic.Int32
			r.OnDirectoryChange(func(string) { changes.Add(1) })
			ann := wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
			bob := wantLogin(t, r, "bob", "bob-secret", "bob[everybody senders staff]")
			cy := wantLogin(t, r, "cy", "cy-secret", "cy[]")
			server.Replace("cn=admins,"+slapdtest.Groups, "member", "uid=cy,"+slapdtest.People)
			server.Replace("uid=cy,"+slapdtest.People, "userPassword", "new-secret")
			server.Delete("uid=bob," + slapdtest.People)

			relay.Set(slapdtest.Down)
			r.recheckUsers(t.Context())
			if !ann.InGroup("admins") || !bob.InGroup("senders") || changes.Load() != 0 {
				t.Error("an outage has cost a user its rights")
			}

			relay.Set(slapdtest.Up)
			follow(t, r)
			wantError(t, r.Reload(settings), "")
			eventually(t, "the change is reported", func() bool { return changes.Load() == 1 })
			wantError(t, bob.Admitted(), "no longer valid")
			wantError(t, ann.Admitted(), "")
			if ann.InGroup("admins") || !cy.InGroup("admins") {
				t.Error("the group has its old members")
			}
		})
	}
}

func TestARemovedUserCannotComeBackFromTheCache(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	r := newRealm(ldapSettings(server, func(s *config.LDAP) { s.CacheTime = new(time.Hour) }))
	cy := wantLogin(t, r, "cy", "cy-secret", "cy[]")
	server.Delete("uid=cy," + slapdtest.People)
	r.recheckUsers(t.Context())
	wantLogin(t, r, "cy", "cy-secret", "refused")
	wantError(t, cy.Admitted(), "no longer valid")
}

func TestWithoutAnAccountNobodyIsTakenForRemoved(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	r := newRealm(ldapSettings(server, func(s *config.LDAP) {
		s.Users, s.BindDN, s.BindPassword = &config.LDAPUsers{DN: "uid={user}," + slapdtest.People}, "", ""
	}))
	ann := wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	r.recheckUsers(t.Context())
	if !ann.InGroup("admins") {
		t.Error("ann has lost what only she may read")
	}
}

func TestEachUserIsRecheckedEveryMinuteWhereItLoggedIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := config.Security{RequireLogin: true}
		own, other := &fakeDirectory{servers: "own"}, &fakeDirectory{servers: "other"}
		r := newRealm(settings)
		reloadWith(r, settings, ldapSource{own})
		r.current.Load().logins.directories = []directoryLogins{other, own}
		first, second := wantLogin(t, r, "dora", "dora's", "dora[staff]"), wantLogin(t, r, "dora", "dora's", "dora[staff]")
		follow(t, r)
		pass := func() {
			time.Sleep(recheckEvery + pollEvery)
			synctest.Wait()
		}
		pass()
		wantError(t, first.Admitted(), "")
		if a, b := own.rechecks.Load(), other.rechecks.Load(); a != 1 || b != 0 {
			t.Errorf("the directories were asked again %d and %d times, want the first once", a, b)
		}
		own.removed.Store(true)
		pass()
		wantError(t, first.Admitted(), "no longer valid")
		wantError(t, second.Admitted(), "no longer valid")
	})
}

func TestUsersWithoutAConnectionAreForgotten(t *testing.T) {
	settings := config.Security{RequireLogin: true}
	r := newRealm(settings)
	reloadWith(r, settings, ldapSource{new(fakeDirectory)})
	wantLogin(t, r, "dora", "dora's", "dora[staff]")
	eventually(t, "she is forgotten", func() bool {
		runtime.GC()
		return len(r.directoryUsers.inUse()) == 0
	})
}

func TestAReferralIsNoRemoval(t *testing.T) {
	t.Parallel()
	settingsFor := func(server *slapdtest.Server) config.Security {
		return ldapSettings(server, func(s *config.LDAP) { s.Users = &config.LDAPUsers{DN: "uid={user}," + slapdtest.People} })
	}
	const entry = "dn: uid=dora," + slapdtest.People + "\nuid: dora\nobjectClass: extensibleObject\n"
	own := slapdtest.Start(t, entry+"objectClass: account\nuserPassword: dora-secret\n")
	referring := slapdtest.Start(t, entry+"objectClass: referral\nref: "+own.URL()+"/uid=dora,"+slapdtest.People+"\n")
	r := newRealm(settingsFor(own))
	dora := wantLogin(t, r, "dora", "dora-secret", "dora[]")
	wantError(t, r.Reload(settingsFor(referring)), "")
	r.recheckUsers(t.Context())
	wantError(t, dora.Admitted(), "")
}
