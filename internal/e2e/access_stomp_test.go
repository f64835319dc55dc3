package e2e

import (
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestSTOMPTakesNoFrameBeforeALogin(t *testing.T) {
	v := startVault(t)
	for _, frame := range []string{
		"SEND\ndestination:/queue/open.q", "SUBSCRIBE\nid:s\ndestination:/queue/open.q", "UNSUBSCRIBE\nid:kept\nactivemq.subscriptionName:kept",
	} {
		if v.dialSTOMP("stomp").do(frame) == nil {
			t.Errorf("%q was taken", frame)
		}
	}
	v.wantUntouched()
}

func TestSTOMPUserIDIsTheLogin(t *testing.T) {
	v := startVault(t)
	c := v.dialSTOMP("stomp")
	v.ok(c.logIn())
	v.ok(c.do("SEND\ndestination:/queue/open.forged\nJMSXUserID:root"))
	got := v.receive(v.consumer(v.root, openwire.Queue("open.forged"), client.ConsumerOptions{}))
	if _, kept := got.Lookup("JMSXUserID"); kept || got.UserID.String != "eve" {
		t.Errorf("got the user id %q, and the forged property: %v", got.UserID.String, kept)
	}
}
