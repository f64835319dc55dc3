package replica

import (
	"io"
	"strings"
	"testing"
)

func TestOnlyAMemberMayRelay(t *testing.T) {
	inGroup(t, "abc", func(t *testing.T, g *testGroup) {
		id := g.form()
		g.settle()
		leader, follower, third := g.nodes[id], g.nodes[g.others(id)[0]], g.others(id)[1]
		route := follower.Route()
		if route.Leader != id {
			t.Fatalf("the route is %+v", route)
		}
		wantRefusal := func(err error, want string) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		_, err := follower.DialRelay(t.Context(), route.Address)
		wantRefusal(err, "no HTTP port")

		listener := leader.ListenRelay()
		defer listener.Close()
		dialled, err := follower.DialRelay(t.Context(), route.Address)
		g.check(err)
		accepted, err := listener.Accept()
		g.check(err)
		defer accepted.Close()
		go func() {
			_, _ = io.WriteString(dialled, "GET")
			dialled.Close()
		}()
		if text, _ := io.ReadAll(accepted); string(text) != "GET" {
			t.Errorf("the leader read %q", text)
		}

		// Anybody who reaches the port can learn the group and the ids.
		for from, want := range map[string]string{third: "does not confirm", "stranger": "no member"} {
			opts := follower.opts
			opts.ID = from
			_, err := newNetwork(opts, listener).call(t.Context(), route.Address,
				request{Op: opRelay, Group: leader.Status().Group, Ticket: "guessed"})
			wantRefusal(err, want)
		}
	})
}
