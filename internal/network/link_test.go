package network_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestUnreachablePeerIsLoggedOnceForEachChange(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.start("a", bridgeTo("b"))
		pass(time.Hour)
		a.wantLogged(1, "")
		if s := a.network.Status()[0]; s.Connected || s.Error != "connection refused" || s.URL != "tcp://b:1" {
			t.Fatalf("the status is %+v", s)
		}
		b := w.start("b")
		redial()
		a.wantLogged(1, "the bridge is up")
		if s := b.network.Status(); len(s) != 1 || !s[0].Inbound || s[0].PeerName != "a" {
			t.Fatalf("the peer's status is %+v", s)
		}
		b.stop()
		pass(time.Hour)
		a.wantLogged(1, "the bridge is down")
		a.wantLogged(4, "")
	})
}

func TestRedialBacksOffAndGivesUpIfAsked(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.start("a", "network: [{to: 'static:(tcp://b:1)?initialReconnectDelay=1000&maxReconnectDelay=4000&maxReconnectAttempts=5'}]")
		pass(10 * time.Second) // the pauses are 1, 2, 4 and 4 seconds, and up to a tenth more
		a.wantLogged(0, "maxReconnectAttempts")
		pass(3 * time.Second)
		a.wantLogged(1, "maxReconnectAttempts")
	})
}

func TestListBridgesToWhicheverPeerAnswers(t *testing.T) {
	for _, list := range []string{"masterslave:(tcp://b:1,tcp://c:1)", "static:(failover:(tcp://b:1,tcp://c:1)?randomize=false)"} {
		inWorld(t, func(w *world) {
			b, c := w.start("b"), w.start("c")
			first, second := b.user().consume(orders), c.user().consume(orders)
			a := w.start("a", "network: [{to: '"+list+"'}]")
			a.user().send(orders, "m1 m2")
			first.want("m1 m2")
			b.stop()
			redial()
			a.user().send(orders, "m3")
			second.want("m3")
		})
	}
}

func TestIdleBridgeStaysUpAndASilentOneIsDropped(t *testing.T) {
	inEachForm(t, nil, nil, func(w *world, a, b *node) {
		in := b.user().consume(orders)
		pass(10 * time.Minute)
		a.wantLogged(0, "down")
		b.wantLogged(0, "down")
		w.mute("b", "a")
		w.mute("a", "b")
		a.user().send(orders, "m1")
		pass(2 * time.Minute)
		in.want("m1")
	})
}

func TestBridgesThatCannotWorkAreRefusedByName(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.start("a", bridgeTo("a"))
		w.start("b", "id: one")
		c := w.start("c", "id: one", bridgeTo("b"))
		w.start("d", "id: one")
		e := w.start("e", bridgeTo("b d"))
		f := w.start("f", bridgeTo("b b"))
		pass(time.Hour)
		a.wantLogged(1, `leads from broker "a" to itself`)
		c.wantLogged(1, `brokers "c" and "b" both have the id "one"`)
		e.wantLogged(1, `both have the id "one"`)
		f.wantLogged(1, `already a bridge named "NC" with a broker named "b"`)
	})
}

const logins = "security: {users: [{name: bridge, password: s3cret}, {name: bob, password: pw}]}"

func TestBridgesLogInAndKeepTheirPasswordsToThemselves(t *testing.T) {
	for _, foreign := range []bool{false, true} {
		for _, form := range []string{duplex, "duplex: false"} {
			inWorld(t, func(w *world) {
				w.foreign = foreign
				bob := client.Options{User: "bob", Password: "pw"}
				b := w.start("b", logins)
				watcher := b.connect(bob).consume(openwire.Topic("ActiveMQ.Advisory.>"))
				in := b.connect(bob).consume(orders)
				a := w.start("a", logins, bridgeTo("b", form, "user: bridge", "password: s3cret"))
				wrong := w.start("c", bridgeTo("b", form, "user: bridge", "password: s3cret-not"))
				wrong.user().send(orders, "stray")
				a.connect(bob).send(orders, "m1")
				pass(10 * time.Minute)
				in.want("m1")
				wrong.wantLogged(1, "")
				wrong.wantLogged(1, "user name or password")

				for _, n := range []*node{a, b, wrong} {
					n.wantLogged(0, "s3cret")
				}
				for _, m := range watcher.take() {
					if shown := fmt.Sprintf("%+v", m.DataStructure); strings.Contains(shown, "s3cret") {
						t.Fatalf("%s shows %s", m.Destination, shown)
					}
				}
			})
		}
	}
}

func TestDuplexPeerGetsOnlyWhatItsLoginMayRead(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.start("b", "security:",
			"  users: [{name: bridge, password: pw}]",
			"  permissions: {bridges: '*', destinations: [{queue: '>', write: ['*'], admin: ['*']}, {queue: orders, read: ['*']}, {topic: '>', read: ['*']}]}")
		a := w.start("a", bridgeTo("b", duplex, "remote_user: bridge", "remote_password: pw"))
		in, bob := a.user().consume(openwire.Queue("secret,orders")), b.connect(client.Options{User: "bridge", Password: "pw"})
		bob.send(openwire.Queue("secret"), "s1")
		bob.send(orders, "m1")
		in.want("m1")
		b.wantLogged(1, "not authorized to read from: queue://secret")
	})
}

func TestBridgeAdvisories(t *testing.T) {
	topic := openwire.Topic("ActiveMQ.Advisory.NetworkBridge")
	inWorld(t, func(w *world) {
		want := func(in *inbox, line string) {
			t.Helper()
			var got []string
			for _, m := range in.take() {
				p, _ := m.Properties()
				got = append(got, fmt.Sprint(m.DataStructure.(*openwire.BrokerInfo).BrokerName, " ", p["started"], " ", p["createdByDuplex"]))
			}
			if !slices.Equal(got, []string{line}) {
				t.Fatalf("the advisories are %q, not %q", got, line)
			}
		}
		early := w.start("b").user().consume(topic)
		late := w.start("a", bridgeTo("b", duplex)).user().consume(topic)
		want(early, "a true true")
		want(late, "b true false")
		w.sever("a", "b")
		settle()
		want(early, "a false <nil>")
		want(late, "b false <nil>")
	})
}

func TestBrowsersAreAnnouncedToClientsButNotToBridges(t *testing.T) {
	inEachForm(t, nil, nil, func(w *world, a, b *node) {
		bob := b.user()
		browse := func() {
			for _, err := range bob.Browse(ctx, orders, "") {
				w.check(err)
			}
			settle()
		}
		browse()
		for _, conn := range b.broker.Connections() {
			for _, consumer := range conn.Consumers() {
				if sent := consumer.Stats().Dispatched; sent > 0 {
					w.t.Fatalf("%s was sent %d advisories", conn.Info().ClientID, sent)
				}
			}
		}
		watcher := bob.consume(openwire.Topic("ActiveMQ.Advisory.Consumer.Queue.orders"))
		if browse(); len(watcher.take()) != 2 || len(a.broker.Destinations(orders)) > 0 {
			w.t.Fatal("a client must hear of a browser, and a peer must not")
		}
	})
}

func TestAdvisoriesFlowBeyondThePrefetch(t *testing.T) {
	inEachForm(t, []string{"advisory_prefetch: 4"}, nil, func(_ *world, a, b *node) {
		bob := b.user()
		for i := range 20 {
			bob.consume(openwire.Queue(fmt.Sprint("q", i)))
		}
		a.wantDemands(20)
	})
}

func TestClientsAreToldOfOtherBrokers(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.start("b", "allow_without_login: true", `security: {trusted_bridges: "*"}`,
			"listeners: [{address: 'b:1', cluster_clients: {update: true, update_on_remove: true, rebalance: true, filter: ['a|c']}}]")
		var (
			mu   sync.Mutex
			told []string
		)
		join := func() {
			u := b.connect(client.Options{OnCommand: func(c openwire.Command) {
				if control, ok := c.(*openwire.ConnectionControl); ok && control.RebalanceConnection {
					mu.Lock()
					defer mu.Unlock()
					told = append(told, strings.NewReplacer("tcp://", "", ":1", "").Replace(control.ConnectedBrokers))
				}
			}})
			// Only a manageable client is told, which this one becomes by logging in again.
			_, err := u.Request(ctx, &openwire.RemoveInfo{ObjectID: u.ID()})
			w.check(err)
			_, err = u.Request(ctx, &openwire.ConnectionInfo{ConnectionID: u.ID(), ClientID: string(u.ID()), Manageable: true})
			w.check(err)
		}
		want := func(lists ...string) {
			t.Helper()
			settle()
			mu.Lock()
			defer mu.Unlock()
			if slices.Sort(told); !slices.Equal(told, lists) {
				t.Fatalf("the clients were told %q, not %q", told, lists)
			}
			told = nil
		}
		join()
		join()
		want("b", "b")
		a := w.start("a", bridgeTo("b"))
		want("a,b", "b,a")
		w.start("another", bridgeTo("b", duplex))
		want()
		a.stop()
		want("b", "b")
	})
}

func TestRedialReplacesAConnectionThatThePeerTakesForAlive(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b", duplex))
		w.eachCable((*cable).abandon)
		pass(2 * time.Second)
		b.wantLogged(0, "refusing")
		in := a.user().consume(orders)
		b.user().send(orders, "m1")
		in.want("m1")
	})
}

func TestPeerCannotDrawOnEveryTemporaryQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		b, a := w.start("b"), w.start("a", bridgeTo("b", duplex))
		work := a.broker.NewDeferred()
		rogue, err := a.broker.Connect(work, broker.ConnectOptions{
			Info:   &openwire.ConnectionInfo{ConnectionID: "rogue", ClientID: "rogue"},
			Outbox: broker.NewOutbox(func() {}, func(error) {}), Bridge: true,
		})
		w.check(err)
		for i, kind := range []openwire.DestinationKind{openwire.KindTempQueue, openwire.KindTempTopic, openwire.KindQueue} {
			_, err = rogue.AddConsumer(&openwire.ConsumerInfo{
				ConsumerID:  openwire.ConsumerID{ConnectionID: "rogue", SessionID: 1, Value: int64(i)},
				Destination: openwire.Destination{Kind: kind, Name: ">"},
			}, nil)
			w.check(err)
		}
		work.Flush()
		settle()
		b.wantDemands(1)
	})
}
