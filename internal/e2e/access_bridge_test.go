package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestBridgeOverMutualTLSHasItsLoginsRights(t *testing.T) {
	// Only a bridge in a named group is believed about a message's sender.
	for _, c := range []struct {
		duplex          bool
		bridges, userID string
	}{{false, `"*"`, "eve"}, {true, `"*"`, "eve"}, {false, "brokers", "root"}, {true, "brokers", "root"}} {
		duplex := c.duplex
		hub := startGuarded(t, guardedSettings(t, `
name: hub
tls:
  key_store: ../auth/testdata/broker.jks
  key_store_password: storepass
  key_password: keypass
  trust_store: ../auth/testdata/ca.pem
listeners: [{address: "127.0.0.1:0"}, {name: secure, address: "127.0.0.1:0", tls: {client_auth: need}}]
security:
  populate_user_id: true
  users: [{name: root, password: root-hunter2, groups: admins}, {name: eve, password: eve-hunter2, groups: brokers}]
  permissions:
    bridges: `+c.bridges+`
    destinations:
      - {queue: ">", read: admins, write: admins, admin: admins}
      - {queue: open, write: "*", admin: "*"}
      - {topic: "ActiveMQ.Advisory.>", read: "*"}`))
		spoke := startGuarded(t, guardedSettings(t, fmt.Sprintf(`
name: spoke
tls: {key_store: ../auth/testdata/client.pem, key_file: ../auth/testdata/client-key.pem, trust_store: ../auth/testdata/broker.pem}
network: [{to: "ssl://%s", duplex: %v, user: eve, password: eve-hunter2, static: ["queue://secret", "queue://open"]}]`,
			strings.Replace(hub.server.Addr("secure").String(), "127.0.0.1", "localhost", 1), duplex)))

		sender, root := spoke.as("ann", ""), hub.as("root", "")
		forged := client.NewText("m")
		forged.UserID = openwire.NewString("root")
		spoke.ok(spoke.send(sender, openwire.Queue("secret")))
		spoke.ok(sender.Send(spoke.ctx, openwire.Queue("open"), forged))

		if got := hub.receive(hub.consumer(root, openwire.Queue("open"), client.ConsumerOptions{})).UserID.String; got != c.userID {
			t.Errorf("%+v: the user id is %q", c, got)
		}
		spoke.receive(spoke.consumer(sender, openwire.Queue("secret"), client.ConsumerOptions{})) // refused, and not lost
		if n := hub.depth(root, "secret"); n != 0 {
			t.Errorf("duplex %v: %d messages crossed without the right", duplex, n)
		}
	}
}

func TestOnlyTheBridgesGroupsMayBringABridge(t *testing.T) {
	for _, duplex := range []bool{false, true} {
		hub := startGuarded(t, guardedSettings(t, accessSettings))
		spoke := startGuarded(t, guardedSettings(t, fmt.Sprintf(`
name: spoke
network: [{to: "tcp://%s", duplex: %v, user: root, password: root-hunter2}]`, hub.server.Addr("openwire"), duplex)))
		for !spoke.logged("user root is not authorized to act as a bridge") {
			spoke.ok(spoke.ctx.Err())
			if spoke.logged("the bridge is up") {
				t.Fatalf("duplex %v: a login with every other right has brought a bridge", duplex)
			}
			time.Sleep(time.Millisecond)
		}
	}
}
