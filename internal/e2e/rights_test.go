package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
)

// A way is one means to send, read, create or delete something that only the
// group admins may. A new protocol joins TestEveryWayNeedsItsRight by listing its ways.
type way struct {
	name     string
	protocol string // as the audit trail names it
	// prepare does, as eve, whatever can be done before her rights change, such as
	// logging in and subscribing. It returns the rest, which gives nil if it took effect.
	prepare func(*vault) func() error

	filtered bool // the broker leaves something out instead of refusing, and so audits nothing
	// typical ways get every history. How the broker learns of a change matters to a protocol, and not to each of its ways.
	typical bool
	onDisk  bool
	dials   bool // the vault has a bridge to a peer, with eve's login
}

func everyWay() []way {
	return slices.Concat(openWireWays(), stompWays(), amqpWays(), mqttWays(), httpWays(), restWays(), jolokiaWays(), advisoryWays(), serviceWays(), bridgeWays())
}

// errWithheld is the result of a way that got what eve may have, and not what she may not.
var errWithheld = errors.New("it was withheld")

// failing is what prepare returns when it has been refused already.
func failing(err error) func() error { return func() error { return err } }

// Eve's groups. With neither, she is no user at all.
const (
	withRight    = "users,askers,admins"
	withoutRight = "users,askers"
	removed      = ""
)

// A history is eve's groups when a way is prepared, and when it is completed.
type history struct {
	before, after string
	// jaas has eve in files with reload=true, of whose change the broker gets no signal.
	jaas bool
}

func TestEveryWayNeedsItsRight(t *testing.T) {
	usual := map[string]history{
		"with the right":    {before: withRight, after: withRight}, // so nothing else stands in the way
		"without the right": {before: withoutRight, after: withoutRight},
		"right revoked":     {before: withRight, after: withoutRight},
	}
	all := map[string]history{
		"without a login":       {before: removed, after: removed},
		"user removed":          {before: withRight, after: removed},
		"right revoked in JAAS": {before: withRight, after: withoutRight, jaas: true},
	}
	maps.Copy(all, usual)
	for _, w := range everyWay() {
		histories := usual
		if w.typical {
			histories = all
		}
		for name, h := range histories {
			t.Run(w.protocol+"/"+w.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				w.try(t, h)
			})
		}
	}
}

func (w way) try(t *testing.T, h history) {
	rights := newRights(t, w, h)
	v := seedVault(startGuarded(t, rights.settings(h.before)))
	v.peer, v.entitled = rights.peer, h.before == withRight
	complete := w.prepare(v)
	if h.after != h.before {
		rights.change(v, h.after)
	}
	v.entitled = h.after == withRight
	err := complete()
	if v.entitled {
		v.ok(err)
		return
	}
	if err == nil || v.ctx.Err() != nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v, want a refusal that holds no password", err)
	}
	switch {
	case h.after == removed:
		v.audited(logrus.Fields{"outcome": "refused"})
	case !w.filtered:
		if line := v.audited(logrus.Fields{"outcome": "refused", "user": "eve", "protocol": w.protocol}); line["address"] == "" || line["object"] == "" {
			t.Errorf("the audit trail lacks the address or the object: %v", line)
		}
	}
	v.hangUpEve()
	v.wantUntouched()
}

// rightsSettings follow accessSettings. Each user may bring a bridge, look at the
// console, and hear the advisories about messages and consumers.
const rightsSettings = `
      - {topic: "ActiveMQ.Advisory.*.Queue.>, ActiveMQ.Advisory.*.Topic.>, ActiveMQ.Advisory.*.TempQueue.>", read: users}
      - {topic: ActiveMQ.Advisory.NetworkBridge.ForwardFailure, read: users}
    bridges: [users, admins]
  %s
http: {viewer_groups: users, rest_messaging: true}
destinations:
  - queue: "*.watched"
    advisories: {delivered: true, dispatched: true, consumed: true, no_consumer: true, include_body: true}
  - topic: "*.watched"
    advisories: {discarded: true, include_body: true}
    pending_limit: {count: 0}
%s`

// rights makes the settings of one try.
type rights struct {
	*testing.T
	way  way
	jaas bool
	dir  string
	peer *guarded
}

func newRights(t *testing.T, w way, h history) *rights {
	r := &rights{T: t, way: w, jaas: h.jaas, dir: t.TempDir()}
	if w.dials {
		r.peer = startGuarded(t, guardedSettings(t, "name: peer"))
	}
	return r
}

func (r *rights) settings(groups string) amqd.Config {
	var eve, jaas, network string
	if r.jaas {
		jaas = fmt.Sprintf("jaas: {file: %q}", writeJAAS(r.T, r.dir, groups))
	} else if groups != removed {
		eve = fmt.Sprintf("- {name: eve, password: eve-hunter2, groups: [%s]}", groups)
	}
	if r.peer != nil {
		network = fmt.Sprintf(`network: [{to: "static:(tcp://%s)?initialReconnectDelay=5&maxReconnectDelay=5",
  user: eve, password: eve-hunter2, static: ["queue://secret.live", "queue://open.live"]}]`, r.peer.server.Addr("openwire"))
	}
	yaml := strings.NewReplacer(
		"- {name: eve, password: eve-hunter2, groups: users}", eve,
		"protocol: stomp}", `protocol: stomp}, {address: "127.0.0.1:0", protocol: ws}, {address: "127.0.0.1:0", protocol: amqp}, {address: "127.0.0.1:0", protocol: mqtt}, {address: "127.0.0.1:0", protocol: http}`,
	).Replace(accessSettings) + fmt.Sprintf(rightsSettings, jaas, network)
	settings := guardedSettings(r.T, yaml)
	settings.Memory, settings.Data = !r.way.onDisk, filepath.Join(r.dir, "data")
	return settings
}

func (r *rights) change(v *vault, groups string) {
	if r.jaas {
		writeJAAS(r.T, r.dir, groups)
		v.as("sue", "") // anybody's login makes the broker look at the files
	} else {
		v.ok(v.server.Reload(r.settings(groups)))
	}
}

// writeJAAS writes a realm whose one user is eve, unless she has no group, and returns its login.config.
func writeJAAS(t *testing.T, dir, groups string) string {
	t.Helper()
	files := map[string]string{"users": "", "groups": "", "login.config": `activemq-domain {
  org.apache.activemq.jaas.PropertiesLoginModule required reload=true
    org.apache.activemq.jaas.properties.user="users" org.apache.activemq.jaas.properties.group="groups";
};`}
	if groups != removed {
		files["users"] = "eve=eve-hunter2\n"
		files["groups"] = strings.ReplaceAll(groups, ",", "=eve\n") + "=eve\n"
	}
	for name, text := range files {
		next := filepath.Join(dir, name+".next") // a bridge may log in at any moment
		if err := errors.Join(os.WriteFile(next, []byte(text), 0o600), os.Rename(next, filepath.Join(dir, name))); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "login.config")
}

// sendLive sends a message that eve needs the right for, and behind it one that she does not.
func (v *vault) sendLive(to func(string) openwire.Destination) {
	v.ok(v.send(v.root, to("secret.live")))
	v.ok(v.send(v.root, to("open.live")))
}

// awaitSecret calls next for the names of what eve is shown. It returns nil at a
// secret one, and errWithheld at an open one that has been sent after it.
func (v *vault) awaitSecret(next func() (string, error)) error {
	for {
		switch name, err := next(); {
		case err != nil:
			return err
		case strings.Contains(name, "secret"):
			return nil
		case strings.Contains(name, "open") && !v.entitled:
			return errWithheld
		}
	}
}
