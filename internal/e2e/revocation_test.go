package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const mutualTLS = `
name: hub
listeners:
  - {address: "127.0.0.1:0"}
  - {name: secure, address: "127.0.0.1:0", tls: true}
  - {name: https, address: "127.0.0.1:0", tls: true, protocol: http}
tls:
  key_store: ../auth/testdata/broker.jks
  key_store_password: storepass
  key_password: keypass
  trust_store: ../auth/testdata/ca.pem
  client_auth: need
`

func (g *guarded) wantClosed(conn *client.Conn) {
	g.Helper()
	select {
	case <-conn.Done():
	case <-g.ctx.Done():
		g.Fatal("the connection is still open")
	}
}

func TestARevokedCertificateEndsItsConnections(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, mutualTLS))
	pair, err := tls.LoadX509KeyPair("../auth/testdata/client.pem", "../auth/testdata/client-key.pem")
	g.ok(err)
	settings := &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{pair}} // the broker's check is under test
	ann, err := client.Dial(g.ctx, g.server.Addr("secure").String(), client.Options{TLS: settings})
	g.ok(err)
	defer ann.Close()
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: settings}}
	look := func() error {
		response, err := web.Get("https://" + g.server.Addr("https").String() + "/api/v1/queues")
		if err == nil {
			_, _ = io.Copy(io.Discard, response.Body) // so that the connection is kept
			err = response.Body.Close()
		}
		return err
	}
	g.ok(look())
	bystander := g.as("bob", "")

	g.ok(g.server.Reload(guardedSettings(t, mutualTLS)))
	g.ok(ann.Flush(g.ctx))
	g.ok(g.server.Reload(guardedSettings(t, mutualTLS+"  crl: ../auth/testdata/revoked.pem")))
	g.wantClosed(ann)
	if look() == nil {
		t.Error("the HTTP connection goes on")
	}
	g.ok(bystander.Flush(g.ctx))
	g.audited(logrus.Fields{"action": "stay connected", "protocol": "openwire"})
}

func TestABridgeEndsWhenItsPeerIsNoLongerTrusted(t *testing.T) {
	hub := startGuarded(t, guardedSettings(t, strings.Replace(mutualTLS, "client_auth: need", "", 1)))
	trusting := func(file string) amqd.Config {
		return guardedSettings(t, fmt.Sprintf("tls: {trust_store: ../auth/testdata/%s}\nnetwork: [{to: 'ssl://%s?verifyHostName=false'}]", file, hub.server.Addr("secure")))
	}
	spoke := startGuarded(t, trusting("broker.pem"))
	spoke.until(func() bool { return spoke.logged("the bridge is up") })
	spoke.ok(spoke.server.Reload(trusting("ca.pem")))
	spoke.until(func() bool { return spoke.logged("the bridge is down") })
}

func TestABridgeEndsWhenItsLoginMayNoLongerBridge(t *testing.T) {
	for _, duplex := range []bool{false, true} {
		v := seedVault(startGuarded(t, guardedSettings(t, accessSettings+"    bridges: users")))
		peer, err := v.dialAsBroker("eve", "", duplex)
		v.ok(err)
		v.ok(peer.ask(forwarded(openwire.Queue("open.q"))))
		v.ok(v.server.Reload(guardedSettings(t, accessSettings)))
		if peer.ask(forwarded(openwire.Queue("open.other"))) == nil {
			t.Errorf("duplex %v: the bridge goes on", duplex)
		}
	}
}

func TestARemovedUserDoesNotLiveOnAsTheGuest(t *testing.T) {
	dir := t.TempDir()
	settings := func(groups string) amqd.Config {
		file := writeJAAS(t, dir, groups)
		text, err := os.ReadFile(file)
		if err == nil {
			withGuest := strings.NewReplacer("required", "sufficient", "};", "org.apache.activemq.jaas.GuestLoginModule sufficient;\n};")
			err = os.WriteFile(file, []byte(withGuest.Replace(string(text))), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		return guardedSettings(t, fmt.Sprintf("security: {jaas: {file: %q}}", file))
	}
	g := startGuarded(t, settings("users"))
	eve, guest := g.as("eve", ""), g.as("stranger", "")
	g.ok(g.server.Reload(settings(removed)))
	g.wantClosed(eve)
	g.ok(guest.Flush(g.ctx))
}

func TestAStandbyTakesOverWithTheReloadedSettings(t *testing.T) {
	data := t.TempDir()
	settings := func(admin string) amqd.Config {
		c := guardedSettings(t, fmt.Sprintf(`
listeners: [{address: "127.0.0.1:0"}, {address: "127.0.0.1:0", protocol: http}]
security: {failed_logins: {delay: 1ms}, users: [{name: %s, password: %[1]s-hunter2, groups: admins}]}`, admin))
		c.Memory, c.Data = false, data
		return c
	}
	active, standby := startGuarded(t, settings("old")), startGuarded(t, settings("old"))
	standby.ok(standby.server.Reload(settings("new")))
	active.ok(active.server.Close())
	<-standby.server.Ready()
	for user, want := range map[string]bool{"old": false, "new": true} {
		_, overHTTP := standby.request(user, "PUT /api/v1/queues/q", "")
		_, overOpenWire := standby.dial(client.Options{User: user, Password: user + "-hunter2"})
		if (overHTTP == nil) != want || (overOpenWire == nil) != want {
			t.Errorf("%s gets %v over HTTP, and %v over OpenWire", user, overHTTP, overOpenWire)
		}
	}
}

func TestAGuardThatAReloadAddedIsKept(t *testing.T) {
	const plain = `
listeners: [{address: "127.0.0.1:0"}, {name: secure, address: "127.0.0.1:0", tls: true}, {address: "127.0.0.1:0", protocol: http}]
network: [{to: "ssl://127.0.0.1:1", tls: {}}]
tls: {key_store: ../auth/testdata/client.p12, key_store_password: storepass}
`
	const (
		users   = "users: [{name: ann, password: ann-hunter2}]"
		trusted = "storepass, trust_store: ../auth/testdata/ca.pem"
	)
	withKeys := func(more string) string { return strings.Replace(plain, "storepass", more, 1) }
	for want, steps := range map[string][2]string{
		"no login at all":             {plain + "http: {" + users + "}", plain},
		"no realm of the HTTP port":   {plain + "http: {broker_logins: false, " + users + "}", plain + "http: {" + users + "}"},
		"no populate_user_id":         {plain + "security: {populate_user_id: true}", plain},
		"no permissions on temporary": {plain + "security: {" + users + ", permissions: {temporary: {read: a}}}", plain + "security: {" + users + ", permissions: true}"},
		"no client certificate on":    {withKeys(trusted + ", client_auth: need"), withKeys(trusted)},
		"no revocation list on":       {withKeys(trusted + ", crl: ../auth/testdata/revoked.pem"), withKeys(trusted)},
		"no trust store on bridge NC": {strings.Replace(plain, "tls: {}", "tls: {trust_store: ../auth/testdata/ca.pem}", 1), plain},
		"no TLS on listener secure":   {plain, strings.Replace(plain, ", tls: true", "", 1)},
	} {
		g := startGuarded(t, guardedSettings(t, plain))
		g.ok(g.server.Reload(guardedSettings(t, steps[0])))
		if err := g.server.Reload(guardedSettings(t, steps[1])); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		g.audited(logrus.Fields{"action": "reload", "outcome": "failed"})
	}
}

func TestARequestUnderWayLosesItsRights(t *testing.T) {
	v := seedVault(startGuarded(t, guardedSettings(t, strings.Replace(settingsWithHTTP, "groups: users}", "groups: admins}", 1))))
	const body = `{"text": "m"}`
	socket := v.socket("http")
	request, err := http.NewRequest(http.MethodPost, "/", nil)
	v.ok(err)
	request.SetBasicAuth("eve", "eve-hunter2")
	_, err = fmt.Fprintf(socket, "POST /api/v1/queues/secret.q/messages HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n",
		request.Header.Get("Authorization"), len(body))
	v.ok(err)
	answers := bufio.NewReader(socket)
	wantStatus := func(want int) {
		t.Helper()
		response, err := http.ReadResponse(answers, nil)
		if v.ok(err); response.StatusCode != want {
			t.Fatalf("got %s, want %d", response.Status, want)
		}
	}
	wantStatus(http.StatusContinue) // she has been admitted
	v.ok(v.server.Reload(guardedSettings(t, settingsWithHTTP)))
	_, err = io.WriteString(socket, body)
	v.ok(err)
	wantStatus(http.StatusForbidden)
	v.wantUntouched()
}

func TestLoginFilesAreFollowedWithoutALogin(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	g := startGuarded(t, guardedSettings(t, fmt.Sprintf("security: {jaas: {file: %q}}", writeJAAS(t, dir, "users"))))
	eve := g.as("eve", "")
	g.ok(os.WriteFile(filepath.Join(dir, "users"), nil, 0o600))
	g.wantClosed(eve)
	g.audited(logrus.Fields{"action": "reload", "object": "login files"})
}

func TestStartRefusesAnAuthorityOfBothNodesAndClients(t *testing.T) {
	settings := guardedSettings(t, mutualTLS)
	settings.Memory, settings.Data = false, t.TempDir()
	settings.Replication = &amqd.Replication{TLS: settings.TLS}
	server, err := amqd.Start(t.Context(), settings)
	if err == nil {
		_ = server.Close()
	}
	if err == nil || !strings.Contains(err.Error(), "also vouches for clients") {
		t.Errorf("got %v", err)
	}
}
