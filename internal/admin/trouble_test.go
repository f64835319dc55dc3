package admin_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const troubleRules = `
memory: false
destinations:
  - {queue: orders, slow_consumer: {threshold: 50/s, check_period: 100ms}}
  - {queue: small, store_limit: 1KiB, fail_if_no_space: true}
`

// startSite is newSite for settings that a test uses again.
func startSite(tb testing.TB, config amqd.Config) *site {
	tb.Helper()
	logger, log := logtest.NewNullLogger()
	s := &site{TB: tb, ctx: tb.Context(), log: log, web: &http.Client{Transport: new(http.Transport), Timeout: waitTimeout}}
	var err error
	s.server, err = amqd.Start(context.Background(), config, amqd.WithLogger(logger))
	s.ok(err)
	tb.Cleanup(func() { s.ok(s.server.Close()) })
	s.until("the HTTP port is open", func() bool { return s.server.Addr("http") != nil })
	s.url = "http://" + s.server.Addr("http").String()
	return s
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never true: %s", what)
		}
	}
}

// freeAddresses returns some that were free a moment ago.
func freeAddresses(tb testing.TB, count int) (addresses []string) {
	tb.Helper()
	for range count {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			tb.Fatal(err)
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

// startTrio starts a group whose nodes are a, b and c.
func startTrio(tb testing.TB, yaml ...string) (nodes []*site) {
	peers := freeAddresses(tb, 3)
	for _, id := range []string{"a", "b", "c"} {
		nodes = append(nodes, startSite(tb, settings(tb, fmt.Sprintf(
			"memory: false\nreplication: {id: %s, election_timeout: 3s, peers: {a: %q, b: %q, c: %q}}\n%s",
			id, peers[0], peers[1], peers[2], strings.Join(yaml, "\n")))))
	}
	return nodes
}

func serving(nodes []*site) (leader *site) {
	nodes[0].Helper()
	nodes[0].until("a node serves", func() bool {
		for _, leader = range nodes {
			if status, _ := leader.do("GET /readyz", ""); status == http.StatusOK {
				return true
			}
		}
		return false
	})
	return leader
}

func (s *site) trouble() []trouble.Entry {
	s.Helper()
	return decode[api.Page[trouble.Entry]](s, s.want("GET /api/v1/trouble?limit=10000", "", http.StatusOK)).Items
}

// awaitTrouble returns the entry that reads as "kind destination reason client count".
func (s *site) awaitTrouble(want string) (found trouble.Entry) {
	s.Helper()
	s.until("the record has "+want, func() bool {
		return slices.ContainsFunc(s.trouble(), func(e trouble.Entry) bool {
			found = e
			return strings.Join(strings.Fields(fmt.Sprintln(e.Kind, e.Destination, e.Reason, e.ClientID, e.Count)), " ") == want
		})
	})
	return found
}

// expire sends messages that live for a second.
func (s *site) expire(conn *client.Conn, to openwire.Destination, count int) {
	s.Helper()
	for range count {
		m := client.NewText("stale")
		m.Expiration = time.Now().Add(time.Second).UnixMilli()
		s.ok(conn.SendAsync(s.ctx, to, m))
	}
}

// overfill sends to the queue small until it is refused.
func (s *site) overfill(conn *client.Conn) {
	s.Helper()
	s.ok(conn.Send(s.ctx, openwire.Queue("small"), client.NewBytes(make([]byte, 2000))))
	if err := conn.Send(s.ctx, openwire.Queue("small"), client.NewText("too much")); err == nil {
		s.Fatal("a full queue took a message")
	}
}

func TestTroubleNamesItsClientAndOutlivesRoutineAndARestart(t *testing.T) {
	t.Parallel()
	north := newSite(t, "name: north")
	config := settings(t, troubleRules+"name: south\nnetwork: [{to: 'tcp://"+north.server.Addr("openwire").String()+"'}]")
	s := startSite(t, config)
	s.eventually("/api/v1/bridges", `"connected":true`)
	shop, billing := s.dial("shop"), s.dial("billing-7")
	s.stock(shop, openwire.Queue("orders"), 100)
	for episodes := 1; episodes <= 3; episodes++ {
		consumer := s.consume(billing, openwire.Queue("orders"), client.ConsumerOptions{Prefetch: 2})
		s.until("billing-7 is slow", func() bool {
			return slices.ContainsFunc(s.trouble(), func(e trouble.Entry) bool { return e.Kind == trouble.SlowConsumer && e.Ended.IsZero() })
		})
		s.eventually("/metrics", `amqd_destination_slow_consumers{destination="orders",type="queue",reason="rate"} 1`)
		s.ok(consumer.Close(s.ctx))
		s.eventually("/api/v1/trouble?search=SlowConsumer", `"ended"`)
	}
	s.stock(shop, openwire.Queue("invoices"), 1)
	s.reject(billing, "invoices", "a secret of the message")
	s.ok(s.consume(billing, openwire.Topic("news"), client.ConsumerOptions{Durable: "digest"}).Close(s.ctx))
	s.expire(shop, openwire.Topic("news"), 1)
	s.expire(shop, openwire.Queue("quotes"), 1000)
	s.overfill(shop)
	s.ok(shop.Close())
	s.ok(north.server.Close())

	check := func(s *site) {
		for _, want := range []string{
			"SlowConsumer queue://orders rate billing-7 3", "MessageDLQd queue://invoices rejected billing-7 1", "Expired topic://news billing-7 1",
			"Expired queue://quotes shop 1000", "MessageDLQd queue://quotes expired shop 1000", "FULL queue://small store shop 1", "BridgeDown north 1",
		} {
			if e := s.awaitTrouble(want); strings.Contains(e.Text, "secret") || e.Address == "" && e.Destination != "topic://news" {
				t.Errorf("got %+v", e)
			}
		}
		s.want("GET /api/v1/trouble?destination=small", "", http.StatusOK, `"total":1`)
		s.want("GET /api/v1/advisories", "", http.StatusOK, `"kind":"FULL"`)
		s.want("GET "+orders+"/explanation", "", http.StatusOK, "billing-7 has been slow three times in the last hour")
	}
	check(s)
	for range 300 {
		s.ok(s.dial("").Close())
	}
	check(s)
	s.want("GET /metrics", "", http.StatusOK,
		`amqd_destination_slow_episodes_total{destination="orders",type="queue",reason="rate"} 3`,
		`amqd_destination_dead_letters_total{destination="quotes",type="queue",reason="expired"} 1000`,
		`amqd_destination_full_total{destination="small",type="queue",reason="store"} 1`)
	s.want("DELETE /api/v1/queues/small", "", http.StatusNoContent)
	if text := s.want("GET /metrics", "", http.StatusOK); strings.Contains(text, `"small"`) {
		t.Error("a deleted queue still has a series")
	}
	s.ok(s.server.Close())
	check(startSite(t, config))
}

func TestBridgeThatComesBackEndsItsTroubleAtBothEnds(t *testing.T) {
	t.Parallel()
	for _, duplex := range []bool{false, true} {
		north := newSite(t, "name: north")
		south := newSite(t, fmt.Sprintf("name: south\nnetwork: [{to: 'tcp://%s', duplex: %v}]", north.server.Addr("openwire"), duplex))
		south.eventually("/api/v1/bridges", `"connected":true`)
		north.eventually("/api/v1/bridges", `"connected":true`)
		bridge := decode[api.Page[struct{ ID string }]](north, north.want("GET /api/v1/connections", "", http.StatusOK)).Items[0]
		north.want("DELETE /api/v1/connections/"+bridge.ID, "", http.StatusNoContent)
		for s, peer := range map[*site]string{north: "south", south: "north"} {
			s.until("the outage has ended", func() bool { return !s.awaitTrouble("BridgeDown " + peer + " 1").Ended.IsZero() })
		}
	}
}

func TestTroubleOutlivesAChangeOfLeader(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	first := serving(nodes)
	conn := first.dial("billing-7")
	first.stock(conn, openwire.Queue("orders"), 1)
	first.reject(conn, "orders", "no such customer")
	first.awaitTrouble("MessageDLQd queue://orders rejected billing-7 1")
	first.ok(first.server.Close())

	gone := slices.Index(nodes, first)
	second := serving(slices.Delete(slices.Clone(nodes), gone, gone+1))
	second.awaitTrouble("MessageDLQd queue://orders rejected billing-7 1")
	second.want("GET /api/v1/trouble?search=LeaderChanged", "", http.StatusOK,
		fmt.Sprintf("node %c leads the group; the last to lead was node %c", 'a'+slices.Index(nodes, second), 'a'+gone))
}
