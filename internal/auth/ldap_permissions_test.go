package auth

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/auth/directory/slapdtest"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

const (
	queueBase     = "ou=Queue," + slapdtest.Destinations
	ordersReaders = "cn=Read,cn=orders.$," + queueBase
)

// withLDAPPermissions logs in at the server, and reads the permissions at url.
func withLDAPPermissions(server *slapdtest.Server, url string, refresh time.Duration) config.Security {
	settings := ldapSettings(server, nil)
	settings.Permissions = &config.Permissions{LDAP: &config.LDAPPermissions{
		LDAPConnection: config.LDAPConnection{Servers: []string{url}, BindDN: slapdtest.BindDN, BindPassword: slapdtest.BindPassword},
		QueueBase:      queueBase, TopicBase: "ou=Topic," + slapdtest.Destinations, TempBase: "ou=Temp," + slapdtest.Destinations,
		Refresh: &refresh,
	}}
	return settings
}

func follow(t *testing.T, r *Realm) {
	var following sync.WaitGroup
	following.Go(func() { r.Follow(t.Context()) })
	t.Cleanup(following.Wait)
}

func logText(hook *logtest.Hook) string {
	var text strings.Builder
	for _, entry := range hook.AllEntries() {
		text.WriteString(must(entry.String()))
	}
	return text.String()
}

func TestPermissionsInADirectory(t *testing.T) {
	t.Parallel()
	var ldif strings.Builder
	add := func(dn, name, member string) {
		fmt.Fprintf(&ldif, "dn: cn=%s,%s\nobjectClass: groupOfNames\ncn: %[1]s\nmember: %[3]s\n\n", name, dn, member)
	}
	admins := "cn=admins," + slapdtest.Groups
	for i := range 1000 { // more than the server gives without paging
		add(queueBase, fmt.Sprint("q", i), admins)
		add(fmt.Sprintf("cn=q%d,%s", i, queueBase), "Read", admins)
	}
	add(queueBase, "Write", admins) // at the wrong depth
	add("cn=q0,"+queueBase, "Write", slapdtest.People)
	server := slapdtest.Start(t, ldif.String())
	settings := withLDAPPermissions(server, server.URL(), 0)
	settings.Permissions.LDAP.LDAPConnection = config.LDAPConnection{} // that of the logins
	settings.Permissions.Destinations = []config.Permission{{Queue: "news", Grant: config.Grant{Read: []string{"admins"}}}}
	logger, logged := logtest.NewNullLogger()
	r := must(NewRealm(settings, logger))
	users := []*Principal{
		wantLogin(t, r, "ann", "ann-secret", "ann[admins]"),
		wantLogin(t, r, "bob", "bob-secret", "bob[everybody senders staff]"),
		wantLogin(t, r, "CY", "cy-secret", "cy[]"),
	}
	const temporary = "temp-queue://ID:a:1"
	wantRights := func(want map[string]string) {
		t.Helper()
		for d, rights := range want {
			if got := rightsOn(users[0], d) + "/" + rightsOn(users[1], d) + "/" + rightsOn(users[2], d); got != rights {
				t.Errorf("%s: ann, bob and cy have %s, want %s", d, got, rights)
			}
		}
	}
	wantRights(map[string]string{
		"queue://orders.new": "rwa/wa/", "topic://orders.new": "//",
		"queue://news": "r/rwa/", "queue://private.cy": "//rwa",
		"queue://q0": "r//", "queue://q999": "r//", "queue://Queue": "//",
		"topic://ActiveMQ.Advisory.TempQueue": "ra/ra/ra", temporary: "rwa//",
	})
	for _, want := range []string{"is a member that does not exist", "is not at depth 2", "must be either a groupOfNames or a person"} {
		if !strings.Contains(logText(logged), want) {
			t.Errorf("the log lacks %q:\n%s", want, logText(logged))
		}
	}

	const legacy = "ou=legacy," + slapdtest.Suffix
	settings.Permissions = &config.Permissions{LDAP: &config.LDAPPermissions{
		QueueBase: "ou=Queue," + legacy, TopicBase: "ou=Topic," + legacy, TempBase: "ou=Absent," + legacy, LegacyGroups: true,
	}}
	wantError(t, r.Reload(settings), "")
	underLegacy := map[string]string{
		"queue://news": "rwa/wa/", "topic://ActiveMQ.Advisory.TempQueue": "ra/ra/ra", temporary: "//",
	}
	wantRights(underLegacy)
	if got := rightsOn(wantLogin(t, newRealm(settings), "cy", "cy-secret", "cy[]"), temporary); got != "rwa" {
		t.Errorf("after a start without entries for temporary destinations, cy has %q on them", got)
	}

	settings.Permissions = &config.Permissions{LDAP: &config.LDAPPermissions{QueueBase: "ou=Misspelt," + legacy}}
	wantError(t, r.Reload(settings), "none of the bases of permissions exists")
	wantRights(underLegacy)
}

func TestPermissionsFollowTheDirectoryAndOutlastIt(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	relay := server.Relay()
	relay.Set(slapdtest.Down)
	settings := withLDAPPermissions(server, relay.URL, time.Second)
	logger, logged := logtest.NewNullLogger()
	r := must(NewRealm(settings, logger))
	var changes atomic.Int32
	r.OnDirectoryChange(func(string) { changes.Add(1) })
	follow(t, r)
	wantLogin(t, r, "ann", "ann-secret", "unavailable: have not been read")
	if !strings.Contains(logText(logged), relay.URL) {
		t.Errorf("the log does not name the server:\n%s", logText(logged))
	}

	relay.Set(slapdtest.Up)
	eventually(t, "the permissions are read", func() bool { return changes.Load() == 1 })
	ann, orders := wantLogin(t, r, "ann", "ann-secret", "ann[admins]"), "queue://orders.new"
	server.Replace(ordersReaders, "member", "cn=senders,"+slapdtest.Groups)
	eventually(t, "the change is found", func() bool { return changes.Load() == 2 })
	asked := relay.Accepted()
	eventually(t, "a reading finds no change", func() bool { return relay.Accepted() >= asked+2 })

	relay.Set(slapdtest.Down)
	asked = relay.Accepted()
	wantError(t, r.Reload(settings), "")
	eventually(t, "a reading fails", func() bool { return relay.Accepted() > asked })
	if got := rightsOn(ann, orders); got != "wa" || changes.Load() != 2 {
		t.Errorf("ann has %s after %d changes, want wa after 2", got, changes.Load())
	}
}

func TestAReloadReadsPermissionsThatAreNotRefreshed(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	settings := withLDAPPermissions(server, server.URL(), 0)
	r := newRealm(settings)
	follow(t, r)
	ann := wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	server.Replace(ordersReaders, "member", "cn=senders,"+slapdtest.Groups)
	wantError(t, ann.Allow(policy.Read, openwire.Queue("orders.new")), "")
	wantError(t, r.Reload(settings), "")
	eventually(t, "ann loses her right", func() bool { return rightsOn(ann, "queue://orders.new") == "wa" })
}

func TestDeletingTheLastTemporaryGrantOpensNothing(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	r := newRealm(withLDAPPermissions(server, server.URL(), time.Second))
	follow(t, r)
	ann := wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	for _, right := range []string{"Read", "Write", "Admin"} {
		server.Delete("cn=" + right + ",ou=Temp," + slapdtest.Destinations)
	}
	eventually(t, "ann loses her rights", func() bool { return rightsOn(ann, "temp-queue://ID:a:1") == "" })
}
