package e2e

import (
	"crypto/tls"
	"fmt"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestReload(t *testing.T) {
	const (
		brokerKeys = "{key_store: ../auth/testdata/broker.jks, key_store_password: storepass, key_password: keypass}"
		annsKeys   = "{key_store: ../auth/testdata/client.p12, key_store_password: storepass}"
		badKeys    = "{key_store: ../auth/testdata/client.p12, key_store_password: hunter2}"
		listeners  = "listeners: [{address: '127.0.0.1:0'}, {name: secure, address: '127.0.0.1:0', tls: true}]\ntls: "
	)
	settings := func(keys, user, queue string) string {
		return listeners + keys + fmt.Sprintf(`
security:
  failed_logins: {delay: 1ms}
  users: [{name: ann, password: ann-hunter2}, {name: %s, password: %[1]s-hunter2}]
  permissions: {destinations: [{queue: %s, write: "*", admin: "*"}]}`, user, queue)
	}
	g := startGuarded(t, guardedSettings(t, settings(brokerKeys, "bob", "old")))
	ann, bob := g.as("ann", ""), g.as("bob", "")
	wantState := func(subject, user, stranger, granted, refused string) {
		t.Helper()
		secure, err := tls.Dial("tcp", g.server.Addr("secure").String(), &tls.Config{InsecureSkipVerify: true})
		g.ok(err)
		defer secure.Close()
		if got := secure.ConnectionState().PeerCertificates[0].Subject.CommonName; got != subject {
			t.Errorf("the certificate is that of %s, want %s", got, subject)
		}
		g.as(user, "")
		_, err = g.dial(client.Options{User: stranger, Password: stranger + "-hunter2"})
		g.throws("SecurityException", err)
		g.ok(g.send(ann, openwire.Queue(granted)))
		g.throws("SecurityException", g.send(ann, openwire.Queue(refused)))
	}

	for what, bad := range map[string]string{
		"a key store that does not open": settings(badKeys, "cy", "new"),
		"a user listed twice":            settings(annsKeys, "ann", "new"),
		"no login at all":                listeners + annsKeys,
	} {
		if g.server.Reload(guardedSettings(t, bad)) == nil {
			t.Errorf("%s was taken", what)
		}
		wantState("localhost", "bob", "cy", "old", "new")
	}

	g.ok(g.server.Reload(guardedSettings(t, settings(annsKeys, "cy", "new")+"\nname: renamed")))
	wantState("ann", "cy", "bob", "new", "old")
	g.throws("SecurityException", g.send(bob, openwire.Queue("new")))
	if !g.logged(`only at a restart" settings=name`) {
		t.Error("the log does not say that the name needs a restart")
	}
}

func TestReloadGivesABridgeNewKeys(t *testing.T) {
	hub := startGuarded(t, guardedSettings(t, `
name: hub
tls: {key_store: ../auth/testdata/broker.jks, key_store_password: storepass, key_password: keypass}
listeners: [{address: "127.0.0.1:0"}, {name: secure, address: "127.0.0.1:0", tls: true}]`))
	trusting := func(file string) string {
		return fmt.Sprintf(`
tls: {trust_store: ../auth/testdata/%s}
network: [{to: "static:(ssl://%s?verifyHostName=false)?maxReconnectDelay=10&initialReconnectDelay=10", static: ["queue://q"]}]`,
			file, hub.server.Addr("secure"))
	}
	spoke := startGuarded(t, guardedSettings(t, trusting("ca.pem")))
	spoke.ok(spoke.send(spoke.as("ann", ""), openwire.Queue("q")))
	spoke.ok(spoke.server.Reload(guardedSettings(t, trusting("broker.pem"))))
	hub.receive(hub.consumer(hub.as("ann", ""), openwire.Queue("q"), client.ConsumerOptions{}))
}
