package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/auth/directory/slapdtest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const withDirectory = `
listeners:
  - {address: "127.0.0.1:0"}
  - {address: "127.0.0.1:0", protocol: stomp}
  - {address: "127.0.0.1:0", protocol: http}
security:
  ldap:
    servers: [%q]
    tls: {trust_store: %q}
    bind_dn: cn=broker,dc=example,dc=com
    bind_password: broker-secret
    timeout: 1h
    cache_time: 0s
    users: {base: "ou=people,dc=example,dc=com", filter: "(uid={user})"}
    groups: {base: "ou=groups,dc=example,dc=com"}
  permissions:
    ldap: {queue_base: "ou=Queue,ou=destinations,dc=example,dc=com", refresh: 1s}
`

func (g *guarded) httpStatus(user, password string) int {
	g.Helper()
	request, err := http.NewRequestWithContext(g.ctx, http.MethodGet, "http://"+g.server.Addr("http").String()+"/api/v1/queues", nil)
	g.ok(err)
	request.SetBasicAuth(user, password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	g.ok(err)
	defer response.Body.Close()
	return response.StatusCode
}

func (g *guarded) stompLogin(user, password string) error {
	socket, err := net.Dial("tcp", g.server.Addr("stomp").String())
	g.ok(err)
	defer socket.Close()
	return newSTOMPClient(socket).ask("CONNECT\naccept-version:1.2\nlogin:"+user+"\npasscode:"+password, "CONNECTED")
}

func TestADirectoryGuardsEveryPort(t *testing.T) {
	server := slapdtest.Start(t, "")
	relay := server.Relay()
	settingsFor := func(url string) string { return fmt.Sprintf(withDirectory, url, server.Certificate()) }
	g := startGuarded(t, guardedSettings(t, settingsFor(relay.URL)))
	as := func(user string) (*client.Conn, error) {
		return g.dial(client.Options{User: user, Password: user + "-secret"})
	}
	wantStatus := func(user, password string, want int) {
		t.Helper()
		if got := g.httpStatus(user, password); got != want {
			t.Errorf("%s with %q: got status %d, want %d", user, password, got, want)
		}
	}
	ann, err := as("ann")
	g.ok(err)
	bob, err := as("bob")
	g.ok(err)
	orders := openwire.Queue("orders.new")
	consumer := g.consumer(ann, orders, client.ConsumerOptions{})
	g.ok(g.stompLogin("bob", "bob-secret"))
	wantStatus("ann", "ann-secret", http.StatusOK)
	wantStatus("bob", "bob-secret", http.StatusForbidden)
	wantStatus("ann", "", http.StatusUnauthorized)

	relay.Set(slapdtest.Down)
	_, err = as("ann")
	for _, err := range []error{err, g.stompLogin("bob", "bob-secret")} {
		if !strings.Contains(fmt.Sprint(err), "the directory is unavailable") {
			t.Errorf("got %v, want the cause", err)
		}
	}
	wantStatus("ann", "ann-secret", http.StatusServiceUnavailable)
	if !g.logged(relay.URL + ": StartTLS") {
		t.Error("the log lacks the server's error")
	}

	relay.Set(slapdtest.Silent)
	g.until(func() bool { return relay.Unanswered() > 0 }) // a reading of the permissions hangs
	g.ok(g.send(bob, orders))
	g.receive(consumer)

	g.ok(g.server.Reload(guardedSettings(t, settingsFor(server.TLSURL()))))
	wantStatus("ann", "ann-secret", http.StatusOK)
	g.ok(ann.Flush(g.ctx))

	server.Replace("cn=Read,cn=orders.$,ou=Queue,"+slapdtest.Destinations, "member", "cn=senders,"+slapdtest.Groups)
	g.wantClosed(ann)
	g.audited(logrus.Fields{"object": "permissions in the directory"})
	g.ok(g.send(bob, orders))
	g.receive(g.consumer(bob, orders, client.ConsumerOptions{}))

	server.Delete("uid=bob," + slapdtest.People)
	g.ok(g.server.Reload(guardedSettings(t, settingsFor(server.TLSURL()))))
	g.wantClosed(bob)
	g.audited(logrus.Fields{"object": "users in the directory"})
	if g.logged("-secret") {
		t.Error("a password is in the log")
	}
}
