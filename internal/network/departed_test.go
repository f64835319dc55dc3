package network_test

import (
	"testing"
	"time"
)

func TestABridgeWhoseDiallingPeerHasGoneShowsAsDown(t *testing.T) {
	for _, settings := range []string{"network: [{to: 'tcp://b:1', duplex: false}]", "network: [{to: 'tcp://b:1', duplex: true}]"} {
		inWorld(t, func(w *world) {
			b := w.start("b")
			want := func(connected bool) {
				w.t.Helper()
				if s := b.network.Status(); len(s) != 1 || s[0].Connected != connected || s[0].PeerName != "a" || !s[0].Inbound {
					w.t.Fatalf("with %s, the status is %+v", settings, s)
				}
			}
			for range 2 {
				a := w.start("a", settings)
				redial()
				want(true)
				a.stop()
				pass(50 * time.Minute)
				want(false)
			}
			pass(11 * time.Minute)
			if s := b.network.Status(); len(s) != 0 {
				w.t.Fatalf("an hour later, the status is %+v", s)
			}
		})
	}
}
