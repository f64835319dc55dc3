package e2e

import (
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestReloadSwitchesNoGuardOff(t *testing.T) {
	const whole = `
listeners: [{address: "127.0.0.1:0"}, {name: secure, address: "127.0.0.1:0", tls: true}]
tls:
  key_store: ../auth/testdata/client.p12
  key_store_password: storepass
  trust_store: ../auth/testdata/ca.pem
  client_auth: need
security:
  users: [{name: ann, password: ann-hunter2}]
  permissions: true`
	g := startGuarded(t, guardedSettings(t, whole))
	for line, want := range map[string]string{
		"permissions:": "no permissions", "client_auth:": "client certificate on listener secure",
	} {
		err := g.server.Reload(guardedSettings(t, strings.Replace(whole, line, "#", 1)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("without %s got %v, want %q", line, err, want)
		}
	}
	untrusting := guardedSettings(t, whole)
	untrusting.TLS.TrustStore = ""
	if err := g.server.Reload(untrusting); err == nil || !strings.Contains(err.Error(), "no trust store") {
		t.Errorf("without a trust store got %v", err)
	}
	g.throws("SecurityException", g.send(g.as("ann", ""), openwire.Queue("q")))
	g.ok(g.server.Reload(guardedSettings(t, whole)))
}

func TestReloadStopsConsumersThatHaveLostTheirRight(t *testing.T) {
	v := startVault(t)
	eve, sue, sender := v.as("eve", ""), v.as("sue", ""), v.as("eve", "")
	v.receive(v.consumer(eve, openwire.Queue("open.other,fixed.q"), client.ConsumerOptions{Ack: client.ClientAck}))
	kept := v.consumer(sue, openwire.Topic("open.t"), client.ConsumerOptions{})
	v.ok(v.server.Reload(guardedSettings(t, strings.Replace(accessSettings, `"fixed.>", read: users,`, `"fixed.>",`, 1))))
	select {
	case <-eve.Done():
	case <-v.ctx.Done():
		t.Fatal("the consumer goes on")
	}
	if err := eve.Err(); !strings.Contains(err.Error(), "not authorized to read from: queue://fixed.q") {
		t.Errorf("the client was told %v", err)
	}
	v.ok(v.send(sender, openwire.Topic("open.t")))
	v.receive(kept)
	v.receive(v.consumer(v.root, openwire.Queue("fixed.q"), client.ConsumerOptions{})) // what it held is back
}
