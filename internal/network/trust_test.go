package network_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const (
	twoUsers   = "users: [{name: link, password: p, groups: brokers}, {name: app, password: p, groups: apps}]"
	advisories = `{topic: "ActiveMQ.Advisory.>", read: "*"}`
	// guardedOrders is as an activemq.xml has it: any login may bring a bridge.
	guardedOrders = "security: {" + twoUsers + `, permissions: {bridges: "*", destinations: [{queue: ">", read: brokers, write: brokers, admin: brokers}, ` + advisories + "]}}"
)

func as(user string) string { return "user: " + user + ", password: p" }

func (n *node) logIn(name string) user { return n.connect(client.Options{User: name, Password: "p"}) }

// toldOf returns what gives the brokers of which a failover client of n has last been told.
func (n *node) toldOf() func() string {
	var (
		mu   sync.Mutex
		told string
	)
	u := n.connect(client.Options{User: "app", Password: "p", OnCommand: func(c openwire.Command) {
		if control, ok := c.(*openwire.ConnectionControl); ok {
			mu.Lock()
			defer mu.Unlock()
			told = strings.NewReplacer("tcp://", "", ":1", "").Replace(control.ConnectedBrokers)
		}
	}})
	// Only a manageable client is told, which this one becomes by logging in again.
	_, err := u.Request(ctx, &openwire.RemoveInfo{ObjectID: u.ID()})
	n.w.check(err)
	_, err = u.Request(ctx, &openwire.ConnectionInfo{ConnectionID: u.ID(), ClientID: string(u.ID()), UserName: "app", Password: "p", Manageable: true})
	n.w.check(err)
	return func() string {
		settle()
		mu.Lock()
		defer mu.Unlock()
		return told
	}
}

func TestClientsAreToldOnlyOfDialledAndTrustedBrokers(t *testing.T) {
	const grants = "destinations: [" + advisories + "]"
	for more, want := range map[string]string{
		"":                         "hub,dialled",
		"trusted_bridges: brokers": "hub,dialled,friend",
		`permissions: {bridges: "*", ` + grants + "}":            "hub,dialled",
		`permissions: {bridges: ["*", brokers], ` + grants + "}": "hub,dialled,friend",
	} {
		for _, form := range []string{"duplex: false", duplex} {
			inWorld(t, func(w *world) {
				w.start("dialled")
				hub := w.start("hub", "listeners: [{address: 'hub:1', cluster_clients: {update: true}}]",
					"security: {"+twoUsers+", "+more+"}", bridgeTo("dialled", as("app")))
				told := hub.toldOf()
				w.start("friend", bridgeTo("hub", form, as("link")))
				w.start("stranger", bridgeTo("hub", form, as("app"))).wantLogged(1, "the bridge is up")
				if got := told(); got != want {
					t.Errorf("with %q and %s, clients are told of %s, want %s", more, form, got, want)
				}
				hub.wantLogged(1, "security.trusted_bridges")

				untrusting := hub.config.Security
				untrusting.TrustedBridges, untrusting.Permissions = nil, nil
				w.check(hub.realm.Reload(untrusting))
				hub.network.Reauthorize()
				if got := told(); got != "hub,dialled" {
					t.Errorf("after the trust is gone, clients are told of %s", got)
				}
			})
		}
	}
}

func TestABrokerWithoutLoginsAdvertisesOnlyThoseThatItDials(t *testing.T) {
	for _, form := range []string{"duplex: false", duplex} {
		inWorld(t, func(w *world) {
			w.start("dialled")
			hub := w.start("hub", "allow_without_login: true", "listeners: [{address: 'hub:1', cluster_clients: {update: true}}]", bridgeTo("dialled"))
			told := hub.toldOf()
			w.start("stranger", bridgeTo("hub", form)).wantLogged(1, "the bridge is up")
			if got := told(); got != "hub,dialled" {
				t.Errorf("with %s, clients are told of %s", form, got)
			}
			hub.wantLogged(1, "security.trusted_bridges")
		})
	}
}

// guardedInDoubt has a bridge from west break while east waits to hear of two orders.
func guardedInDoubt(w *world) (east *node) {
	east = w.startOnDisk("east", guardedOrders)
	west := w.startOnDisk("west", bridgeTo("east", duplex, as("link"), "static: [queue://orders]"))
	w.mute("east", "west")
	east.logIn("link").send(orders, "a b")
	west.crash()
	settle()
	return east
}

func TestMessagesInDoubtWaitForALoginThatMayReadThem(t *testing.T) {
	for _, restart := range []bool{false, true} {
		inWorld(t, func(w *world) {
			east := guardedInDoubt(w)
			if restart {
				east.stop()
				east.start()
			}
			impostor := w.start("west", bridgeTo("east", duplex, as("app")))
			redial()
			impostor.wantLogged(1, "the bridge is up")
			impostor.wantDepth(orders, 0)
			impostor.stop()
			settle()
			w.start("west", bridgeTo("east", duplex, as("link"))).wantDepth(orders, 2)
			east.wantDepth(orders, 0)
		})
	}
}

func TestAnImpostorCannotKeepMessagesInDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		east := guardedInDoubt(w)
		w.start("west", bridgeTo("east", duplex, as("app")))
		local := east.logIn("link").consume(orders)
		local.want("")
		pass(time.Hour + time.Minute)
		if got := textsOf(local.take()); got != "a b" && got != "b a" { // each returns by its own timer
			t.Errorf("after an hour the queue gives %q", got)
		}
	})
}

func TestABridgeThatMayOnlyWriteStillHearsSelectors(t *testing.T) {
	inWorld(t, func(w *world) {
		hub := w.start("hub", "security: {"+twoUsers+`, permissions: {bridges: brokers, destinations: [{queue: orders, read: apps, write: brokers, admin: "*"}, `+advisories+"]}}")
		spoke := w.start("spoke", bridgeTo("hub", as("link")))
		wanted := hub.logIn("app").only("a", orders)
		spoke.user().send(orders, "a1 b1")
		wanted.want("a1")
		spoke.wantDepth(orders, 1)
	})
}

func TestAnUntrustedBridgeGetsNoRepliesMeantForAnother(t *testing.T) {
	inWorld(t, func(w *world) {
		hub := w.start("hub", guardedOrders)
		requester := w.start("west", bridgeTo("hub", duplex, as("link"))).user()
		replies, err := requester.TempQueue(ctx)
		w.check(err)
		inbox := requester.consume(replies)
		// A client chooses its own connection id, and with it the names of its temporary queues.
		thief := w.start("north", bridgeTo("hub", duplex, as("app"))).user()
		_, err = thief.Request(ctx, &openwire.RemoveInfo{ObjectID: thief.ID()})
		w.check(err)
		for _, command := range []openwire.Command{
			&openwire.ConnectionInfo{ConnectionID: requester.ID(), ClientID: "thief"},
			&openwire.DestinationInfo{ConnectionID: requester.ID(), Destination: replies},
			&openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: requester.ID(), SessionID: 9, Value: 9}, Destination: replies, PrefetchSize: 9, Priority: 9},
		} {
			_, err = thief.Request(ctx, command)
			w.check(err)
		}
		settle()
		hub.logIn("link").send(replies, "a b c d")
		inbox.want("a b c d")
	})
}
