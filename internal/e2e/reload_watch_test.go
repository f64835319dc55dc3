package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire/client"
)

// startFromFile starts a broker that can read its file again.
func startFromFile(t *testing.T, file string) *guarded {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	logger, log := logtest.NewNullLogger()
	g := &guarded{T: t, ctx: ctx, log: log}
	read := func() (amqd.Config, error) { return amqd.LoadConfig(file) }
	settings, err := read()
	g.ok(err)
	g.server, err = amqd.Start(ctx, settings, amqd.WithLogger(logger), amqd.WithSource(read))
	g.ok(err)
	t.Cleanup(func() { g.ok(g.server.Close()) })
	return g
}

func TestWatchFollowsAMountedFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	put := func(listener string) {
		mount(t, dir, map[string]string{"amqd.yaml": "memory: true\nwatch: {period: 10ms}\nlisteners:\n  - {address: '127.0.0.1:0'}\n" + listener + "\n..."})
	}
	put("")
	g := startFromFile(t, filepath.Join(dir, "amqd.yaml"))
	conn := g.at("openwire")
	put("  - {nick: one, address: '127.0.0.1:0'}")
	g.until(func() bool { return g.logged("amqd.yaml:5: ") })
	put("  - {name: one, address: '127.0.0.1:0'}") // of the same size
	g.until(func() bool { return g.server.Addr("one") != nil })

	mount(t, dir, map[string]string{"amqd.yaml": ""})
	g.until(func() bool { return g.logged("amqd.yaml:2: watch was in force") })
	g.at("one")
	if err := g.server.ReloadFrom(func() (amqd.Config, error) { return amqd.LoadConfig(filepath.Join(dir, "amqd.yaml")) }); err == nil || !strings.Contains(err.Error(), "amqd.yaml: has been emptied") {
		t.Errorf("asked to reload an empty file, it says %v", err)
	}
	put("")
	g.until(func() bool { return g.server.Addr("one") == nil })
	g.ok(conn.Flush(g.ctx))
}

func TestRuntimeConfigurationPluginWatchesPropertyFilesToo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	xml := fmt.Sprintf(`<beans>
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"><property name="locations" value="file:%s/users.properties"/></bean>
  <broker persistent="false">
    <plugins>
      <runtimeConfigurationPlugin checkPeriod="10"/>
      <simpleAuthenticationPlugin><users><authenticationUser username="${who}" password="${who}-hunter2" groups="users"/></users></simpleAuthenticationPlugin>
    </plugins>
    <transportConnectors><transportConnector name="openwire" uri="tcp://127.0.0.1:0"/></transportConnectors>
  </broker>
</beans>`, dir)
	mount(t, dir, map[string]string{"activemq.xml": xml, "users.properties": "who=ann"})
	g := startFromFile(t, filepath.Join(dir, "activemq.xml"))
	ann := g.as("ann", "")
	mount(t, dir, map[string]string{"activemq.xml": xml, "users.properties": "who=bo"})
	g.until(func() bool { return g.logged("users.properties: may be half written") })
	g.as("ann", "")
	mount(t, dir, map[string]string{"activemq.xml": strings.Replace(xml, "${who}", "cy", 1) + "\n", "users.properties": "who=ann"})
	g.wantClosed(ann)
	mount(t, dir, map[string]string{"activemq.xml": xml, "users.properties": "who=bob\r\n...\r\n"})
	g.until(func() bool { return g.admits("bob", "bob-hunter2") })
}

func (g *guarded) admits(user, password string) bool {
	conn, err := g.dial(client.Options{User: user, Password: password})
	return err == nil && conn.Flush(g.ctx) == nil
}

func TestWatchTakesNoAccessFromAFileThatMayBeHalfWritten(t *testing.T) {
	t.Parallel()
	const start = "memory: true\nwatch: {period: 10ms}\nlisteners:\n  - address: 127.0.0.1:0\n"
	const users = "security:\n  users:\n    - name: ann\n      password: ann-hunter2\n"
	for name, half := range map[string]string{
		"a password that is cut short":       start + strings.TrimSuffix(users, "nn-hunter2\n"),
		"a listener before its TLS":          users + start + "  - name: secure\n    address: 127.0.0.1:0\n",
		"guests before their permissions":    start + users + "  anonymous: {}\n",
		"a user before the admins are named": start + users + "    - {name: bob, password: bob-hunter2, groups: admins}\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			put := func(text string) { mount(t, dir, map[string]string{"amqd.yaml": text}) }
			put(start + users)
			g := startFromFile(t, filepath.Join(dir, "amqd.yaml"))
			put(half)
			g.until(func() bool { return g.logged("amqd.yaml: may be half written") || g.logged("reloaded users") })
			if g.logged("reloaded users") {
				t.Fatal("it was applied")
			}
			put(start + users + "limits: {connections: 500}\n")
			g.until(func() bool { return g.logged("reloaded users") })
			put(start + users + "    - {name: cy, password: cy-hunter2}\n...\n")
			g.until(func() bool { return g.admits("cy", "cy-hunter2") })
		})
	}
}

func TestCertificatesReloadWhenTheirFilesChange(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	issue := func() (keys string, trust *tls.Config) {
		text, err := os.ReadFile(peerKeys(t).KeyStore)
		trust = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
		if err != nil || !trust.RootCAs.AppendCertsFromPEM(text) {
			t.Fatal("no certificate: ", err)
		}
		return string(text), trust
	}
	oldKeys, oldTrust := issue()
	newKeys, newTrust := issue()
	mount(t, dir, map[string]string{"tls.pem": oldKeys})
	g := startGuarded(t, guardedSettings(t, fmt.Sprintf("listeners: [{address: '127.0.0.1:0', tls: {key_store: %q}}]", filepath.Join(dir, "tls.pem"))))
	conn, err := g.dial(client.Options{TLS: oldTrust})
	g.ok(err)

	mount(t, dir, map[string]string{"tls.pem": strings.Repeat("?", len(oldKeys))})
	g.until(func() bool { return g.logged("the old ones stay") })
	_, err = g.dial(client.Options{TLS: oldTrust})
	g.ok(err)

	mount(t, dir, map[string]string{"tls.pem": newKeys + "\n\n\n\n"})
	g.until(func() bool { return g.logged("reloaded the certificates") })
	_, err = g.dial(client.Options{TLS: newTrust})
	g.ok(err)
	g.ok(conn.Flush(g.ctx))
}

func TestAReloadOverHTTPIsAnsweredThoughItClosesThatPort(t *testing.T) {
	t.Parallel()
	const start = `
memory: true
security: {users: [{name: root, password: root-hunter2, groups: admins}, {name: ann, password: ann-hunter2}]}
listen: {openwire: '127.0.0.1:0', http: '127.0.0.1:0'}`
	dir := t.TempDir()
	mount(t, dir, map[string]string{"amqd.yaml": start})
	g := startFromFile(t, filepath.Join(dir, "amqd.yaml"))
	mount(t, dir, map[string]string{"amqd.yaml": strings.Replace(start, ", http: '127.0.0.1:0'", "", 1) + "\nname: west"})
	if _, err := g.request("ann", "POST /api/v1/reload", ""); err == nil {
		t.Fatal("a user who is no admin reloaded")
	}
	answer, err := g.request("root", "POST /api/v1/reload", "")
	g.ok(err)
	if got := strings.Join(strings.Fields(answer), ""); got != `{"changed":["listen.http"],"need_restart":["name"]}` || g.server.Addr("http") != nil {
		t.Errorf("got %s, and the port %v", got, g.server.Addr("http"))
	}
}
