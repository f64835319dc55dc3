package auth

import (
	"fmt"
	"testing"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

func annWith(permissions *config.Permissions) *Principal {
	return login(newRealm(config.Security{Users: inlineUsers(), Permissions: permissions}), "ann", "ann's")
}

// rightsOn spells the rights that p has by their first letters.
func rightsOn(p *Principal, destination string) (rights string) {
	for _, right := range []policy.Right{policy.Read, policy.Write, policy.Admin} {
		if p.Allow(right, must(openwire.ParseDestination(destination, openwire.KindQueue))) == nil {
			rights += right.String()[:1]
		}
	}
	return rights
}

func TestPermissions(t *testing.T) {
	users, admins, others := []string{"users"}, []string{"admins"}, []string{"others"}
	ann := annWith(&config.Permissions{Destinations: []config.Permission{
		{Queue: ">", Grant: config.Grant{Read: others, Write: others, Admin: others}},
		{Queue: "orders.>", Grant: config.Grant{Read: users}},
		{Queue: "orders.*", Grant: config.Grant{Write: admins}},
		{Queue: "orders.eu, audit, split", Grant: config.Grant{Admin: users}},
		{Queue: "split.*.>", Grant: config.Grant{Admin: admins}},
		{Topic: "ActiveMQ.Advisory.>", Grant: config.Grant{Read: []string{"*"}}},
	}})
	for destination, want := range map[string]string{
		"orders.eu": "rwa", "orders.us": "rw", "orders": "r", "orders.eu.x": "r", "audit": "a", "other": "",
		"topic://orders.eu": "", "topic://ActiveMQ.Advisory.Queue": "r", "ActiveMQ.Advisory.Queue": "",
		"orders.*": "rw", "orders.>": "r", "orders.*.>": "r", "*.eu": "", "*": "", ">": "", "split.>": "a", "audit.>": "",
		"orders.eu,orders.us": "rw", "orders.eu,other": "", "orders.eu,topic://orders.eu": "",
		"temp-queue://ID:c:1": "rwa", "temp-queue://ID:c:1,queue://other": "",
	} {
		if got := rightsOn(ann, destination); got != want {
			t.Errorf("%s: rights %q, want %q", destination, got, want)
		}
	}
	wantError(t, ann.Allow(policy.Write, openwire.Queue("audit")), "user ann is not authorized to write to: queue://audit")
}

func TestUsersAndGroupsAreToldApart(t *testing.T) {
	grant := config.Grant{Read: []string{"ann"}, Write: []string{"admins"}, Admin: []string{"*"}}
	for byUser, want := range map[bool]string{true: "ra", false: "wa"} {
		grant.ByUser = byUser
		ann := annWith(&config.Permissions{Destinations: []config.Permission{{Queue: "q", Grant: grant}}, Temporary: &grant})
		for _, destination := range []string{"q", "temp-queue://ID:c:1"} {
			if got := rightsOn(ann, destination); got != want {
				t.Errorf("by user %v, %s: rights %q, want %q", byUser, destination, got, want)
			}
		}
	}
}

func TestTemporaryGrant(t *testing.T) {
	all := []string{"*"}
	ann := annWith(&config.Permissions{
		Destinations: []config.Permission{{Topic: ">", Grant: config.Grant{Read: all, Write: all, Admin: all}}},
		Temporary:    &config.Grant{Write: []string{"users"}, Admin: []string{"others"}},
	})
	if got := rightsOn(ann, "temp-topic://ID:c:1"); got != "w" {
		t.Errorf("rights %q, want w", got)
	}
}

// sendAmongManyEntries is the check that each send makes.
func sendAmongManyEntries(t testing.TB) func() {
	permissions := new(config.Permissions)
	for i := range 1000 {
		permissions.Destinations = append(permissions.Destinations,
			config.Permission{Queue: fmt.Sprintf("tenant%d.>", i), Grant: config.Grant{Write: []string{"users"}}})
	}
	ann := annWith(permissions)
	return func() {
		if err := ann.Allow(policy.Write, openwire.Queue("tenant500.orders")); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAllowDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, sendAmongManyEntries(t)); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkAllow(b *testing.B) {
	for send := sendAmongManyEntries(b); b.Loop(); {
		send()
	}
}
