package mqtt_test

import (
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

const logins = `
security:
  users:
    - {name: root, password: secret, groups: admins}
    - {name: ann, password: secret, groups: "users, staff"}
    - {name: eve, password: secret, groups: users}
  permissions:
    destinations:
      - {topic: ">", read: admins, write: admins, admin: admins}
      - {topic: "open.>", read: users, write: users, admin: users}
      - {topic: "staff.>", read: staff, write: staff, admin: staff}`

// setAnnsGroups reloads the logins.
func (r *rig) setAnnsGroups(groups string) {
	check(r.t, r.realm.Reload(load(r.t, strings.Replace(logins, "users, staff", groups, 1), "").Security))
}

func TestSessionBelongsToItsUser(t *testing.T) {
	run(t, logins, "", func(r *rig) {
		ann := r.connect("c", as("ann"), stored).subscribe("open/a", 1)
		r.dial("c", as("eve"), stored).want(packet.Connack, packet.InvalidClientID)
		ann.leave()
		r.connect("pub", as("root")).publish("open/a", "m", 1)
		r.crash()
		r.dial("c", as("eve"), stored).want(packet.Connack, packet.NotAuthorized)
		r.dial("c", as("eve"), v311).want(packet.Connack, packet.NotAuthorized)
		ann = r.connect("c", as("ann"), stored)
		ann.consume("open/a m 1")
		ann.leave()

		r.connect("c", as("root")).leave()
		r.connect("c", as("eve"), stored).wantPresent(false)
	})
}

func TestFilterNeedsTheRightToAllThatItMatches(t *testing.T) {
	run(t, logins, "", func(r *rig) {
		r.connect("ann", as("ann")).retain("staff/a", "secret", 1)
		eve := r.connect("eve", as("eve"), stored)
		for _, filter := range []string{"staff/a", "#", "+/a", "$share/g/staff/a", "$queue/q"} {
			if got := eve.trySubscribe(filter, 1); got != packet.NotAuthorized {
				r.t.Errorf("%s gets %#x", filter, got)
			}
		}
		eve.subscribe("open/#", 1)
		eve.write(packet.Packet{Type: packet.Publish, ID: 1, QoS: 1, Retain: true, Topic: "staff/a"})
		eve.want(packet.Puback, packet.NotAuthorized)
		r.connect("root", as("root")).subscribe("#", 0).receive("staff/a secret 0 retained")
		if kept := len(r.broker.Records("eve")) + len(r.broker.Records("")); kept != 2 {
			r.t.Errorf("there are %d records, where eve has a session with one subscription", kept)
		}
	})
}

func TestStoredSubscriptionWaitsWhileItsRightIsRevoked(t *testing.T) {
	run(t, logins, "", func(r *rig) {
		r.connect("c", as("ann"), stored).subscribe("staff/a", 1).leave()
		r.connect("pub", as("root")).publish("staff/a", "m", 1)
		r.setAnnsGroups("users")
		ann := r.connect("c", as("ann"), stored)
		ann.wantNothing()
		r.wantLogged("refused an MQTT client's stored subscription")
		r.setAnnsGroups("users, staff")
		ann.subscribe("staff/a", 1).consume("staff/a m 1")
	})
}

func TestWillNeedsTheRightWhenItIsGivenAndWhenItIsDue(t *testing.T) {
	run(t, logins, "", func(r *rig) {
		watcher := r.connect("watcher", as("root")).subscribe("#", 0)
		r.dial("eve", as("eve"), withWill("staff/a", 0)).want(packet.Connack, packet.NotAuthorized)
		online := r.connect("online", as("ann"), withWill("staff/online", 0))
		r.connect("away", as("ann"), stored, withWill("staff/away", 10)).drop()
		r.connect("allowed", as("ann"), stored, withWill("open/allowed", 20)).drop()
		r.setAnnsGroups("users")
		online.drop()
		time.Sleep(20 * time.Second)
		watcher.receive("open/allowed gone 0")
		r.wantLogged("could not publish an MQTT client's will")
	})
}
