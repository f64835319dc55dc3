package e2e

import (
	"crypto/tls"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// Refusals for want of a right are TestEveryWayNeedsItsRight's concern.

var settingsWithHTTP = strings.Replace(accessSettings, "protocol: stomp}", `protocol: stomp}, {address: "127.0.0.1:0", protocol: http}`, 1)

func TestChangesAndReadsAreAuditedByDefault(t *testing.T) {
	v := seedVault(startGuarded(t, guardedSettings(t, settingsWithHTTP)))
	ask := func(route, body string) {
		_, err := v.request("root", route, body)
		v.ok(err)
	}
	// The harness fails a test whose log holds this word.
	v.ok(v.root.Send(v.ctx, openwire.Queue("secret.q"), client.NewText("hunter2")))
	ask("POST /api/v1/queues/secret.q/messages", `{"text": "hunter2", "properties": {"pin": "hunter2"}}`)
	ask("GET /api/v1/queues/secret.q/messages", "")
	ask("POST /api/jolokia", `{"type": "exec", "mbean": "org.apache.activemq:type=Broker,brokerName=localhost", "operation": "browseQueue", "arguments": ["open.q"]}`)
	ask("GET /api/v1/queues/secret.q/explanation", "")
	ask("DELETE /api/v1/queues/fixed.q", "")
	v.ok(v.root.DeleteDestination(v.ctx, openwire.Queue("secret.q")))
	v.ok(v.as("root", "owner").Unsubscribe(v.ctx, "kept"))
	v.scheduleSecret()
	v.ok(sendingWith(scheduler, "AMQ_SCHEDULER_ACTION", "REMOVEALL")(v, v.root))
	v.ok(v.server.Reload(guardedSettings(t, settingsWithHTTP)))

	for _, want := range []logrus.Fields{
		{"protocol": "openwire", "action": "create", "object": "queue://secret.q"},
		{"protocol": "openwire", "action": "subscribe", "object": "subscription://owner:kept"},
		{"protocol": "openwire", "action": "delete", "object": "queue://secret.q", "messages": 3},
		{"protocol": "openwire", "action": "unsubscribe", "object": "subscription://owner:kept", "messages": 1},
		{"protocol": "openwire", "action": "unschedule", "messages": 1},
		{"protocol": "http", "action": "send", "object": "queue://secret.q"},
		{"protocol": "http", "action": "browse", "object": "queue://secret.q", "messages": 3, "audit": "read"},
		{"protocol": "jolokia", "action": "browse", "object": "queue://open.q", "messages": 1},
		{"protocol": "http", "action": "explain", "object": "queue://secret.q"},
		{"protocol": "http", "action": "delete", "object": "queue://fixed.q", "messages": 1},
	} {
		want["user"], want["outcome"] = "root", "done"
		if address, _ := v.auditLine(want)["address"].(string); !strings.HasPrefix(address, "127.0.0.1:") {
			t.Errorf("no line with an address has %v", want)
		}
	}
	v.audited(logrus.Fields{"action": "reload", "outcome": "done"})
	for _, unwanted := range []logrus.Fields{{"action": "login"}, {"object": v.temporary}, {"action": "delete", "user": ""}} {
		if line := v.auditLine(unwanted); line != nil {
			t.Errorf("the trail has %v", line)
		}
	}
}

func TestLoginsAreAuditedByNameOnlyIfItIsAUsers(t *testing.T) {
	v := seedVault(startGuarded(t, guardedSettings(t, settingsWithHTTP+"audit: {logins: true}")))
	v.ok(v.dialSTOMP("stomp").logIn())
	_, err := v.request("sue", "GET /api/v1/queues", "")
	if err == nil {
		t.Error("sue may look")
	}
	for _, user := range []string{"eve", "hunter2"} {
		_, err = v.dial(client.Options{User: user, Password: "hunter2"})
		v.throws("SecurityException", err)
	}
	for _, want := range []logrus.Fields{
		{"action": "login", "outcome": "done", "user": "root", "protocol": "openwire"},
		{"action": "login", "outcome": "done", "user": "eve", "protocol": "stomp"},
		{"action": "login", "outcome": "done", "user": "sue", "protocol": "http"},
		{"action": "request", "outcome": "refused", "user": "sue", "object": "/api/v1/queues"},
		{"action": "login", "outcome": "refused", "user": "eve"},
		{"action": "login", "outcome": "refused", "user": ""},
	} {
		v.audited(want)
	}
}

func TestTheArgumentsInAJolokiaPathAreNotAudited(t *testing.T) {
	v := seedVault(startGuarded(t, guardedSettings(t, settingsWithHTTP+"audit: {logins: true}")))
	const route = "GET /api/jolokia/exec/org.apache.activemq:type=Broker,brokerName=localhost,destinationType=Queue,destinationName=open.q" +
		"/sendTextMessage(java.lang.String)/hunter2" // the harness fails a test whose log holds this word
	for _, user := range []string{"stranger", "sue"} {
		if _, err := v.request(user, route, ""); err == nil {
			t.Errorf("%s may send", user)
		}
	}
	for _, want := range []logrus.Fields{{"action": "login", "outcome": "refused"}, {"action": "login", "outcome": "done"}, {"action": "request"}} {
		want["object"] = "/api/jolokia"
		v.audited(want)
	}
}

func TestARefusedCertificateIsAudited(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, mutualTLS))
	for listener, protocol := range map[string]string{"secure": "openwire", "https": "http"} {
		conn, err := tls.Dial("tcp", g.server.Addr(listener).String(), &tls.Config{InsecureSkipVerify: true})
		g.ok(err)
		_, _ = io.Copy(io.Discard, conn) // until the broker hangs up
		g.audited(logrus.Fields{"action": "connect", "outcome": "refused", "protocol": protocol, "address": conn.LocalAddr()})
		_ = conn.Close()
	}
}

func TestTheAuditFileTakesTheTrail(t *testing.T) {
	settings := guardedSettings(t, accessSettings)
	settings.Audit.File, settings.Audit.Limit = filepath.Join(t.TempDir(), "audit.json"), 2
	g := startGuarded(t, settings)
	eve := g.as("eve", "")
	for range 7 {
		g.throws("SecurityException", g.send(eve, openwire.Queue("secret.q")))
	}
	g.ok(g.server.Close())
	text, err := os.ReadFile(settings.Audit.File)
	g.ok(err)
	refusals, counted := strings.Count(string(text), `"object":"queue://secret.q"`), strings.Contains(string(text), `"omitted":5`)
	if refusals != 2 || !counted || g.auditLine(nil) != nil {
		t.Errorf("the file holds %s, and the log %v", text, g.auditLine(nil))
	}
}

func TestSettingsThatCannotBeReadAreAudited(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, accessSettings))
	err := g.server.ReloadFrom(func() (amqd.Config, error) { return amqd.LoadConfig(filepath.Join(t.TempDir(), "missing.yaml")) })
	if line := g.auditLine(logrus.Fields{"action": "reload", "outcome": "failed"}); err == nil || line == nil {
		t.Errorf("got %v, and the line %v", err, line)
	}
}
